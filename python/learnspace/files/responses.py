"""Reads answers from files."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from ..data.frames import Frame
from ..data.names import names_of, quoted
from ..data.responses import Categories, Responses, levels_of
from ..errors import DataError
from . import _cells, _kstio
from ._answers import Long, Request, Wide
from ._cells import ROW
from ._logs import LOGS, PLAIN, recognise
from ._table import Dialect, Table, head_of, is_text, paths_of
from ._text import FilePath, naming, read_text

FORMATS = ("wide", "long", "kstio", "pks", *LOGS)
ROLES = ("person", "weight", "group", "item", "correct", "order", "instance", "skill")
_ZEROS = ". A spreadsheet drops a pattern's leading zeros unless the column is text"


def _from_digits(
    digits: _kstio.Digits, rows: pl.Series, names: list[str], request: Request
) -> pl.DataFrame:
    coding, levels = request.wide_coding(), levels_of(names, request.categories)
    columns = (
        pl.Series(name, column).cast(pl.String)
        for name, column in zip(names, digits.T, strict=True)
    )
    return pl.DataFrame([coding.answers(column, rows, levels[column.name]) for column in columns])


def _read_kstio(path: Path, request: Request) -> pl.DataFrame:
    with naming(path):
        matrix = _kstio.parse(read_text(path, request.dialect.encoding))
        if matrix.kind not in (None, "data"):
            raise DataError(f"this file holds a {matrix.kind}, not answers; use read_structure")
        names = _kstio.item_names(matrix.digits.shape[1], request.items)
        return _from_digits(matrix.digits, matrix.lines, names, request)


def _read_patterns(path: Path, request: Request) -> pl.DataFrame:
    """The answers, and last their counts."""
    with naming(path):
        table = Table(path, request.dialect)
        count = table.column(request.roles["weight"]) if "weight" in request.roles else None
        is_pair = len(table.columns) - (table.columns[0] == "" and len(table.columns) > 2) == 2
        if not (is_pair or (count and table.find("pattern"))):
            raise DataError(
                f"expected patterns and their counts, got {quoted(table.columns)}. Among more "
                "columns, call one 'pattern' and name the counts with weight="
            )
        pattern = table.find("pattern") or next(n for n in table.columns[-2:] if n != count)
        count = count or next(name for name in reversed(table.columns) if name != pattern)
        frame = table.read()
        patterns, rows = frame[pattern], frame[ROW]
        if patterns.dtype != pl.String:
            raise DataError(f"the patterns are stored as {patterns.dtype}, not as text{_ZEROS}")
        is_odd = ~patterns.str.contains("^(0|1|NA)+$").fill_null(False)
        _cells.refuse(patterns, rows, is_odd, f"0, 1 or NA for each item{_ZEROS}")
        digits = _kstio.digits_of(patterns.str.replace_all("NA", "9"), rows, hint=_ZEROS)
        names = _kstio.item_names(digits.shape[1], request.items, "")
        answers = _from_digits(digits, rows, names, replace(request, missing=[9]))
        counts = _cells.weights(frame[count], rows, request.decimal, table.separator)
        return answers.with_columns(counts.alias(ROW))


def _is_patterns(table: Table) -> bool:
    """R's `write.csv` heads a named vector with "" and "x"."""
    named = [name for name in table.columns if name]
    return table.columns == ["", "x"] or (len(named) == 2 and table.find("pattern") is not None)


def open_answers(
    paths: list[Path], format: str | None, request: Request
) -> tuple[Frame, dict[str, Any]]:
    """Clean answers, and the arguments of `Responses` or, with `item`, of `Responses.from_long`."""
    if format not in (None, *FORMATS):
        raise DataError(f"format must be one of {quoted(FORMATS, 20)}, got {format!r}")
    first, options = paths[0], request.options()
    with naming(first):
        if format is None and is_text(first):
            format = "kstio" if _kstio.is_kstio(head_of(first, request.dialect.encoding)) else None
        if format != "kstio":
            table = Table(first, request.dialect)
            known = LOGS.get(format or "") or (None if format else recognise(table))
            if known or format == "long" or request.roles.keys() & set(ROLES[3:]):
                long = Long(table, paths[1:], request, known or PLAIN)
                return long.checked(), options | long.roles
            if format == "wide" or not (format == "pks" or _is_patterns(table)):
                wide = Wide(table, paths[1:], request)
                return wide, options | wide.roles | {"items": wide.items}
        if request.where is not None or request.roles.keys() - (
            {"weight"} if format != "kstio" else set()
        ):
            raise DataError("rows of digits have no columns to name or to choose rows by")
    frames = [
        (_read_kstio if format == "kstio" else _read_patterns)(path, request) for path in paths
    ]
    if odd := np.flatnonzero([frame.columns != frames[0].columns for frame in frames]).tolist():
        raise DataError(f"{paths[odd[0]]} and {first} differ in their number of items")
    frame = pl.concat(frames, how="vertical_relaxed")
    return frame, options | {"weight": ROW if ROW in frame else None}


def request_of(items: Iterable[object] | None, options: Mapping[str, Any]) -> Request:
    """Sorts the keyword arguments of `read_responses`, other than `format` and `threads`."""
    given = {name: value for name, value in options.items() if value is not None}
    roles = {role: given.pop(role) for role in ROLES if role in given}
    missing = given.get("missing", ())
    is_several = isinstance(missing, Iterable) and not isinstance(missing, str)
    given["missing"] = list(missing) if is_several else [missing]
    saved = {n: given.pop(n) for n in ("encoding", "separator", "sheet", "pad_rows") if n in given}
    dialect = Dialect(**saved, missing=tuple(map(str, given["missing"])))
    if given.get("decimal", ".") not in (".", ","):
        raise DataError(f'decimal must be "." or ",", got {given["decimal"]!r}')
    if "where" in given and not isinstance(given["where"], pl.Expr):
        raise DataError(f'where must be like pl.col("wave") == "1", got {given["where"]!r}')
    return Request(None if items is None else names_of(items), roles, dialect=dialect, **given)


def _read(
    paths: list[Path],
    format: str | None,
    request: Request,
    threads: int | None,
    items: list[str] | None,
) -> Responses:
    with naming(paths[0] if len(paths) == 1 else None):
        source, options = open_answers(paths, format, replace(request, items=items))
        if "item" not in options:
            responses = Responses(source, **options, threads=threads)
        else:
            responses = Responses.from_long(source, **options, threads=threads)
            _cells.refuse_near_twins(responses.items if items is None else ())
    if items is None:
        responses._reread = partial(_read, paths, format, request, threads)
    return responses


def read_responses(
    path: FilePath | Iterable[FilePath],
    items: Iterable[object] | None = None,
    person: str | None = None,
    weight: str | None = None,
    *,
    item: str | None = None,
    correct: str | None = None,
    order: str | None = None,
    instance: str | None = None,
    skill: str | None = None,
    group: str | None = None,
    format: str | None = None,
    categories: Categories | None = None,
    codes: Mapping[Any, Any] | None = None,
    missing: Iterable[object] = (),
    dont_know: object = None,
    where: pl.Expr | None = None,
    drop_duplicates: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    pad_rows: bool = False,
    threads: int | None = None,
) -> Responses:
    """Answers from CSV, TSV, Parquet, Arrow, Excel, kstIO or pks files, wide or long.

    The columns are those of `Responses` and `Responses.from_long`. They are found whatever their
    letter case, and under their usual names need not be given. A large wide file is reduced to
    patterns batch by batch.

    Args:
        path: A file, a glob, or a list of either.
        items: The columns that are items, the names of a row's digits, or a log's items.
        format: `"wide"`, `"long"`, `"kstio"`, `"pks"`, `"irw"`, `"cognitive_tutor"`, `"datashop"`
            or `"assistments"` with 2009, 2012, 2015 or 2017. By default the header decides.
        codes: What further cells mean, as in `{2: 1, "omitted": 0}`.
        missing: Further cells that mean no answer, as in `[9, -1, "#N/A"]`.
        where: Which rows to use, as in `pl.col("original") == "1"`. CSV and Excel hold text.
        drop_duplicates: Whether copies of a row in an ordered log count once, with a warning.
            By default they are an error, except in ASSISTments 2009.
        decimal: The decimal mark, for weights or orders such as 1,234.
        date_format: The format of the order column, for dates such as 01/02/2024.
        encoding: That of a text which is not UTF-8.
        separator: The character between cells, if the one found is wrong.
        sheet: The sheet to read, if several hold data.
        pad_rows: Whether a text's row with fewer cells than the header ends in missing answers.
            By default it is an error, because a lost cell moves answers to other items.
    """
    options = dict(locals())
    for name in ("path", "items", "format", "threads"):
        del options[name]
    request = request_of(items, options)
    return _read(paths_of(path), format, request, threads, request.items)
