"""Reads knowledge structures in the formats of kstIO and `knowledgespaces`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from ..data.names import check_distinct, names_of, quoted
from ..data.structure import Structure
from ..errors import DataError, ModelError
from . import _cells, _json, _kstio, _matrix
from ._cells import ROW, key
from ._table import Dialect, Table, head_of, is_text
from ._text import FilePath, check_size, naming, read_text

type Kind = Literal["states", "basis", "relation", "clauses", "prerequisites"]


def check_kind(kind: str) -> None:
    """Refuses what is no kind of description of a structure."""
    if kind not in get_args(Kind.__value__):
        raise ModelError(f"kind must be one of {quoted(get_args(Kind.__value__))}, got {kind!r}")


def _agreed(found: str, asked: str | None) -> str:
    if asked not in (None, found):
        raise DataError(f"this file holds {found!r}, not {asked!r}")
    return found


def _from_matrix(
    digits: _kstio.Digits, rows: pl.Series, names: list[str], kind: str | None
) -> Structure:
    if kind is None:
        kind = "basis" if (digits == 2).any() else "states"
        if kind == "states" and digits.any(axis=1).all():
            raise DataError(
                "no row is the empty state, so these rows may be a basis or a relation; pass "
                'kind="states", "basis" or "relation"'
            )
    if (odd := np.argwhere(digits > (2 if kind == "basis" else 1))).size:
        row, column = odd[0].tolist()
        raise DataError(
            f"row {rows[row]} holds {digits[row, column]} for {names[column]!r}; expected 0 or 1"
        )
    if kind == "states":
        return Structure.from_states(digits > 0, names)
    if kind == "basis":
        return Structure.from_base(digits > 0, names)
    if kind != "relation":
        raise DataError(f"{kind!r} need columns that name the items, and this file has none")
    if len(digits) != len(names):
        raise DataError(f"a relation on {len(names)} items needs as many rows, got {len(digits)}")
    return _from_relation(digits, names, names)


def _from_relation(digits: _kstio.Digits, labels: list[str], names: list[str]) -> Structure:
    pairs = [(labels[row], names[column]) for row, column in np.argwhere(digits).tolist()]
    return _from_order(pairs, names)


def _from_order(pairs: Iterable[Any], items: list[str]) -> Structure:
    """A relation may hold an item with itself, and items that are learned together."""
    links = [pair for pair in pairs if len(pair) != 2 or pair[0] != pair[1]]
    return Structure.from_prerequisites(links, items, learned_together=True)


def _from_kstio(text: str, items: list[str] | None, kind: str | None) -> Structure:
    matrix = _kstio.parse(text)
    if matrix.kind == "data":
        raise DataError("this file holds answers, not a structure; use read_responses")
    if matrix.kind is not None:
        kind = _agreed("states" if matrix.kind in ("space", "structure") else matrix.kind, kind)
    names = _kstio.item_names(matrix.digits.shape[1], items)
    return _from_matrix(matrix.digits, matrix.lines, names, kind)


def _from_json(content: dict[str, Any], kind: str | None) -> Structure:
    found = [name for name in ("states", "relations", "clauses") if name in content]
    if len(found) != 1:
        raise DataError(
            f'expected one of the keys "states", "relations" and "clauses", got {quoted(content)}. '
            "Open a skill map with read_qmatrix, and a saved model with load"
        )
    name, of_items = found[0], "items" if found == ["relations"] else "domain"
    _agreed(name.replace("relations", "relation"), kind)
    items = _json.names(content.get(of_items), f'"{of_items}"')
    if name == "clauses":
        given = _json.by_item(content[name], '"clauses"', items).items()
        return Structure.from_clauses(
            {item: _json.lists(own, f"the clauses of {item!r}", items) for item, own in given},
            items,
        )
    sets = _json.lists(content[name], f'"{name}"', items)
    if name == "relations":
        return _from_order(sets, items)
    check_size(len(sets) * len(items), _json.MAX_CELLS, "states times items")
    return Structure.from_states(map(set, sets), items)


def _from_pairs(table: Table, items: list[str] | None) -> Structure:
    first, second = table.column("prerequisite"), table.column("item")
    frame = pl.concat(table.batches([first, second]))
    before = _cells.names(frame[first], frame[ROW], required=False).cast(pl.String)
    _cells.refuse_errors(before, frame[ROW])
    # R writes NA for the prerequisite of an item that has none.
    after = _matrix.labels(frame, second)
    before = before if "NA" in after else before.replace("NA", None)
    pairs = list(zip(before, after, strict=True))
    named = dict.fromkeys(name for pair in pairs for name in pair if name is not None)
    if items is None:
        _cells.refuse_near_twins(named)
    return Structure.from_prerequisites(
        [pair for pair in pairs if pair[0] is not None], named if items is None else items
    )


def _from_table(table: Table, items: list[str] | None, kind: str | None) -> Structure:
    if kind == "prerequisites" or (kind is None and table.find("prerequisite")):
        return _from_pairs(table, items)
    frame, columns = table.read(), table.columns
    if columns[0] == "" and columns[1:] and key(columns[1]) == "item":
        columns = columns[1:]
    elif (label := table.find("item")) and frame[label].cast(pl.String).is_in(columns).all():
        columns = [label, *(name for name in columns if name not in ("", label))]
    if all(numbering := [table.find("state_size"), table.find("state_id")]):
        kind = _agreed("states", kind)
        columns = [name for name in columns if name not in ("", *numbering)]
    elif key(columns[0]) in ("", "item") or kind == "clauses":
        (label, *columns), spelled = columns, {key(name): name for name in columns[1:]}
        labels = [
            one if one in columns else spelled.get(key(one), one)
            for one in _matrix.labels(frame, label)
        ]
        strangers = sorted(set(labels) - set(columns))
        if (label or kind == "clauses" or len(strangers) < len(set(labels))) and kind not in (
            "states",
            "basis",
        ):
            if strangers:
                raise DataError(
                    f"the rows name {quoted(strangers)}, which no column does. Open a Q-matrix "
                    'with read_qmatrix; for numbered rows, pass kind="states" or "basis"'
                )
            digits = _matrix.digits(frame, columns)
            if (kind or ("clauses" if label else "relation")) == "clauses":
                return _from_clauses(digits, labels, columns)
            check_distinct(labels)
            if absent := sorted(set(columns) - set(labels)):
                raise DataError(f"the relation has no row for {quoted(absent)}")
            return _from_relation(digits, labels, columns)
    most = 2 if kind in (None, "basis") else 1
    return _from_matrix(_matrix.digits(frame, columns, most), frame[ROW], columns, kind)


def _from_clauses(digits: _kstio.Digits, labels: list[str], names: list[str]) -> Structure:
    clauses: dict[str, list[list[str]]] = {}
    for label, row in zip(labels, digits, strict=True):
        clauses.setdefault(label, []).append([names[at] for at in np.flatnonzero(row)])
    if absent := [name for name in names if name not in clauses]:
        raise DataError(f"the surmise function has no row for {quoted(absent)}")
    return Structure.from_clauses(clauses, names)


def read_structure(
    path: FilePath,
    items: Iterable[object] | None = None,
    *,
    kind: Kind | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Structure:
    """A structure from a kstIO file, the CSV or JSON of `knowledgespaces`, or any table.

    In a relation, the row or the first of a pair is the prerequisite.

    Args:
        path: The file.
        items: The names of a kstIO file's digits, or all the items of a table of prerequisites.
            Any other file must name just these.
        kind: What the rows are, if the file does not show it: `"states"`, a `"basis"`, a
            `"relation"`, the `"clauses"` of a surmise function, or pairs of `"prerequisites"`.
        encoding: That of a text which is not UTF-8.
        separator: The character between cells, if the one found is wrong.
        sheet: The sheet to read, if several hold data.
    """
    check_kind(kind or "states")
    file, names = Path(path), None if items is None else names_of(items)
    with naming(file):
        if file.suffix.lower() == ".json":
            structure = _from_json(_json.read(file, encoding), kind)
        elif is_text(file) and _kstio.is_kstio(head_of(file, encoding)):
            structure = _from_kstio(read_text(file, encoding), names, kind)
        else:
            structure = _from_table(Table(file, Dialect(encoding, separator, sheet)), names, kind)
        if names is not None and (odd := set(names) ^ set(structure.items)):
            raise DataError(f"the file's items and items= differ in {quoted(sorted(odd))}")
    return structure
