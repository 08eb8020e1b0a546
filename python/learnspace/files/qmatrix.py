"""Reads and writes Q-matrices."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from ..data.categories import read_skill_map
from ..data.frames import Frame
from ..data.names import check_distinct, names_of, quoted
from ..errors import DataError
from . import _json, _kstio, _matrix
from ._cells import is_plain_answer, key
from ._table import Dialect, Table
from .opening import FilePath, naming, path_of

#: The items of the rows, if the file names them, the skills, and the cells.
_Parts = tuple[list[str] | None, list[str], _kstio.Digits]
_LEVELS = (
    " in every cell beside the items' names. Levels of skills and categories of items need a "
    "Network written with nodes"
)


def _from_json(content: dict[str, Any]) -> _Parts:
    items, skills = (_json.names(content.get(name), f'"{name}"') for name in ("items", "skills"))
    mapping = _json.by_item(content.get("mapping"), '"mapping"', items)
    check_distinct(items)
    return (
        items,
        skills,
        _json.matrix(_json.lists([*mapping.values()], '"mapping"', skills), skills),
    )


def _from_warehouse(table: Table, skills: list[str]) -> _Parts:
    """Every answer's row repeats its item's skills."""
    item = table.column("item")
    columns = [item, *skills]
    batches = (
        batch.unique(columns, keep="first", maintain_order=True) for batch in table.batches(columns)
    )
    frame = pl.concat(batches).unique(columns, keep="first", maintain_order=True)
    items = _matrix.labels(frame, item)
    check_distinct(items)
    return items, skills, _matrix.digits(frame, skills)


def _from_table(table: Table) -> _Parts:
    columns = table.columns
    if table.find("resp") and (skills := [n for n in columns if re.fullmatch("qmatrix.+", key(n))]):
        return _from_warehouse(table, skills)
    frame = table.read(columns)

    def names_items(column: str) -> bool:
        cells = frame[column].cast(pl.String).drop_nulls()
        is_listing = not cells.str.contains(r"^\d+([.,]0*)?$").all() or cells.is_unique().all()
        return key(column) == "item" or (is_listing and not all(map(is_plain_answer, cells)))

    if label := table.find("item"):
        columns = [label, *(name for name in columns if name not in ("", label))]
    if columns[0] == "" and columns[1:] and names_items(columns[1]):
        columns = columns[1:]
    if columns[0] and not names_items(columns[0]):
        return None, columns, _matrix.digits(frame, columns, hint=_LEVELS)
    skills = columns[2:] if columns[1:] and key(columns[1]) == "strategy" else columns[1:]
    return _matrix.labels(frame, columns[0]), skills, _matrix.digits(frame, skills, hint=_LEVELS)


def _row_names(
    labels: list[str] | None, skills: list[str], items: list[str] | None, n: int
) -> list[str]:
    if items is None:
        if labels is None:
            raise DataError("no column names the items; pass items= with a name for each row")
        return labels
    if labels is not None and set(labels) == set(items):
        return labels
    if set(skills) == set(items):
        raise DataError("the items are in the columns; a Q-matrix has them in its rows")
    is_numbered = any(labels == [str(at + first) for at in range(n)] for first in (0, 1))
    if labels is not None and not is_numbered:
        raise DataError(f"the rows and items= differ in {quoted(sorted(set(labels) ^ set(items)))}")
    if len(items) != n:
        raise DataError(f"there are {n} rows, but items= has {len(items)} names")
    return items


def read_qmatrix(
    path: FilePath,
    items: Iterable[object] | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """A Q-matrix: a column `item`, then a 0/1 column for each skill.

    Args:
        path: A table with a row an item, a skill map of `knowledgespaces`, or a file of the Item
            Response Warehouse with `qmatrix` columns.
        items: A name for each row, if the rows have none or are only numbered. Otherwise the rows
            must name just these, which catches a transposed matrix.
        encoding: That of a text which is not UTF-8.
        separator: The character between cells, if the one found is wrong.
        sheet: The sheet to read, if several hold data.
    """
    file, dialect = path_of(path), Dialect(encoding, separator, sheet)
    dialect.check([file])
    with naming(file):
        if file.suffix.lower() == ".json":
            labels, skills, matrix = _from_json(_json.read(file, encoding))
        else:
            labels, skills, matrix = _from_table(Table(file, dialect))
        names = _row_names(labels, skills, None if items is None else names_of(items), len(matrix))
        check_distinct(["item", *skills])
        columns = dict(zip(skills, matrix.astype(np.int8).T, strict=True))
        frame = pl.DataFrame({"item": pl.Series(names, dtype=pl.String), **columns})
        read_skill_map(frame)
    return frame


def write_qmatrix(qmatrix: Frame, path: FilePath) -> None:
    """Writes a Q-matrix atomically, as CSV or as the `.json` skill map of `knowledgespaces`."""
    file, (skills, rows) = path_of(path), read_skill_map(qmatrix)
    if file.suffix.lower() == ".json":
        if several := [item for item, own in rows.items() if len(own) > 1]:
            raise DataError(f"a skill map has no place for the several rows of {quoted(several)}")
        mapping = {item: own[0] for item, own in rows.items()}
        return _json.write(file, {"items": list(rows), "skills": skills, "mapping": mapping})
    each = [(item, set(row)) for item, own in rows.items() for row in own]
    _matrix.write_csv(
        file,
        {"item": pl.Series([item for item, _ in each], dtype=pl.String)},
        skills,
        np.array([[skill in row for skill in skills] for _, row in each], np.uint8),
        lambda draft: read_skill_map(read_qmatrix(draft)) == (skills, rows),
    )
