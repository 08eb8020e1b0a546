"""Reads answers from files."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ..data.codebook import Categories, codebooks_of
from ..data.frames import Frame, joined
from ..data.names import names_of, quoted
from ..data.people import column_list
from ..data.responses import Responses
from ..errors import DataError
from . import _cells, _kstio
from ._answers import Files, Long, Request, Wide
from ._cells import ROW
from ._delimited import head_of
from ._logs import LOGS, PLAIN, recognise
from ._table import Dialect, Table, is_text
from .opening import FilePath, check_choice, check_type, naming, paths_of, read_text

FORMATS = ("wide", "long", "kstio", "pks", *LOGS)
_OF_PEOPLE = ("person", "weight", "group", "sampling_weight")
_OF_LOGS = ("item", "correct", "order", "instance", "skill", "time")
_LISTS = ("covariates", "replicate_weights", "keep")
_ZEROS = ". A spreadsheet drops a pattern's leading zeros unless the column is text"


def _from_digits(
    digits: _kstio.Digits, rows: pl.Series, names: list[str], request: Request
) -> pl.DataFrame:
    coding, books = request.wide_coding(), codebooks_of(request.categories).of(names)
    columns = (
        pl.Series(name, column).cast(pl.String)
        for name, column in zip(names, digits.T, strict=True)
    )
    return pl.DataFrame([coding.answers(column, rows, books[column.name]) for column in columns])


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
        frame = joined(table.batches([pattern, count]))
        patterns, rows = frame[pattern], frame[ROW]
        if patterns.dtype != pl.String:
            raise DataError(f"the patterns are stored as {patterns.dtype}, not as text{_ZEROS}")
        is_odd = ~patterns.str.contains("^(0|1|NA)+$").fill_null(False)
        _cells.refuse(patterns, rows, is_odd, f"0, 1 or NA for each item{_ZEROS}")
        digits = _kstio.digits_of(patterns.str.replace_all("NA", "9").to_list(), rows, hint=_ZEROS)
        names = _kstio.item_names(digits.shape[1], request.items, "")
        answers = _from_digits(digits, rows, names, replace(request, missing=[9]))
        counts = _cells.weights(frame[count], rows, request.decimal, table.separator)
        return answers.with_columns(counts.alias(ROW))


def _is_patterns(table: Table) -> bool:
    """R's `write.csv` heads a named vector with "" and "x"."""
    named = [name for name in table.columns if name]
    return table.columns == ["", "x"] or (len(named) == 2 and table.find("pattern") is not None)


def _refuse_unused(request: Request, used: Collection[str], what: str) -> None:
    optional = ("where", "drop_duplicates", "date_format")
    given = (name for name in optional if getattr(request, name) is not None)
    if unused := [name for name in (*request.roles, *request.lists, *given) if name not in used]:
        raise DataError(f"{unused[0]}= does not apply to {what}")


def open_answers(
    paths: list[Path], format: str | None, request: Request
) -> tuple[Frame, dict[str, Any]]:
    """Clean answers, and the arguments of `Responses` or, with `item`, of `Responses.from_long`."""
    check_choice("format", format, FORMATS)
    request.dialect.check(paths)
    first, options, known = paths[0], request.options(), LOGS.get(format or "")
    if known and request.dialect.encoding is None:
        request = replace(request, dialect=replace(request.dialect, encoding=known.encoding))
    with naming(first):
        if format is None and is_text(first):
            format = "kstio" if _kstio.is_kstio(head_of(first, request.dialect.encoding)) else None
        if format != "kstio":
            table = Table(first, request.dialect)
            known = known if format else recognise(table)
            if known or format == "long" or (not format and request.roles.keys() & set(_OF_LOGS)):
                long = Long(table, paths, request, known or PLAIN, format is not None)
                return long.checked(), options | long.roles | {"date_format": request.date_format}
            if format == "wide" or not (format == "pks" or _is_patterns(table)):
                _refuse_unused(request, (*_OF_PEOPLE, *_LISTS[:2], "where"), "a wide table")
                wide = Wide(table, paths, request)
                return wide, options | wide.roles | {"items": wide.items}
        _refuse_unused(request, () if format == "kstio" else ["weight"], "rows of digits")
    read = _read_kstio if format == "kstio" else _read_patterns
    frames = [read(path, request) for path in paths]
    for path, frame in zip(paths, frames, strict=True):
        if frame.columns != frames[0].columns:
            raise DataError(f"{path} and {first} differ in their number of items")
    return joined(frames), options | {"weight": ROW if ROW in frames[0] else None}


def request_of(items: Iterable[object] | None, options: Mapping[str, Any]) -> Request:
    """Sorts the keyword arguments of `read_responses`, other than `format` and `threads`."""
    given = {name: value for name, value in options.items() if value is not None}
    roles = {role: given.pop(role) for role in (*_OF_PEOPLE, *_OF_LOGS) if role in given}
    for role, name in roles.items():
        check_type(role, name, str, "a column's name")
    lists = {role: own for role in _LISTS if (own := column_list(role, given.pop(role, None)))}
    missing = given.get("missing", ())
    is_several = isinstance(missing, Iterable) and not isinstance(missing, str)
    given["missing"] = list(missing) if is_several else [missing]
    saved = {n: given.pop(n) for n in ("encoding", "separator", "sheet", "pad_rows") if n in given}
    dialect = Dialect(**saved, missing=tuple(map(str, given["missing"])))
    check_choice("decimal", given.get("decimal"), (".", ","))
    check_type("where", given.get("where"), pl.Expr, 'like pl.col("wave") == "1"')
    check_type("codes", given.get("codes"), Mapping, "like {2: 1}")
    check_type("categories", given.get("categories"), Mapping, 'like {"essay": 3}')
    check_type("date_format", given.get("date_format"), str, 'like "%d/%m/%Y"')
    check_type("drop_duplicates", given.get("drop_duplicates"), bool, "True or False")
    if unknown := given.keys() - Request.__dataclass_fields__:
        raise DataError(f"read_responses has no argument {quoted(sorted(unknown))}")
    names = None if items is None else names_of(items)
    return Request(names, roles, lists, dialect=dialect, **given)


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
    time: str | None = None,
    group: str | None = None,
    covariates: Iterable[str] = (),
    sampling_weight: str | None = None,
    replicate_weights: Iterable[str] = (),
    keep: Iterable[str] = (),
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
        date_format: The format of the order or time, for dates such as 01/02/2024.
        encoding: That of a text which is not UTF-8.
        separator: The character between cells, if the one found is wrong.
        sheet: The sheet to read, if several hold data.
        pad_rows: Whether a text's row with fewer cells than the header ends in missing answers.
            By default it is an error, because a lost cell moves answers to other items.
    """
    options = dict(locals())
    for name in ("path", "items", "format", "threads"):
        del options[name]
    request, paths = request_of(items, options), paths_of(path)
    with naming(paths[0] if len(paths) == 1 else None):
        source, options = open_answers(paths, format, request)
        make: Callable[..., Responses] = Responses.from_long if "item" in options else Responses
        try:
            responses = make(source, **options, threads=threads)
        except DataError as error:
            if error.rows and isinstance(source, Files):
                raise source.in_files(error) from None
            raise
        _cells.refuse_near_twins(responses.items if responses.is_log and items is None else ())
        if responses.log is not None:
            _cells.refuse_retyped_people(responses.log.people)
    responses.is_from_file = items is None
    return responses
