"""Reads knowledge structures in the formats of kstIO and `knowledgespaces`."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from ..data.names import check_distinct, names_of, quoted
from ..data.structure import Structure
from ..errors import DataError, ModelError
from . import _cells, _json, _kstio, _matrix
from ._cells import ROW, key
from ._delimited import head_of
from ._table import Dialect, Table, is_text
from .opening import FilePath, naming, path_of, read_text

type Kind = Literal["states", "basis", "relation", "clauses", "prerequisites"]


def check_kind(kind: str) -> None:
    """Refuses what is no kind of description of a structure."""
    if not isinstance(kind, str) or kind not in get_args(Kind.__value__):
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
        may_be_links = len(digits) == len(names) and not digits.all(axis=1).any()
        if kind == "states" and (may_be_links or digits.any(axis=1).all()):
            raise DataError(
                "the empty or the full state is absent, so these rows may be a basis or a "
                'relation; pass kind="states", "basis" or "relation"'
            )
    if (is_odd := digits > (2 if kind == "basis" else 1)).any():
        row, column = np.argwhere(is_odd)[0].tolist()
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
    return Structure.from_states(_json.matrix(sets, items) > 0, items)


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


def _label_column(frame: pl.DataFrame, columns: list[str]) -> str | None:
    """The column that names or numbers the rows, if one does."""
    for name in filter(None, columns):
        is_first = name == columns[0] and not _cells.is_plain_answer(str(frame[name].first()))
        if (is_first or key(name) == "item") and set(map(str, frame[name])) <= set(columns):
            return name
    leading = [name for name in columns[:2] if key(name) in ("", "item")]
    return leading[-1] if leading[:1] == columns[:1] else None


def _from_labelled(
    frame: pl.DataFrame, label: str, names: list[str], kind: str | None
) -> Structure | None:
    """A relation or a surmise function, unless the rows are merely numbered."""
    spelled = {key(name): name for name in names} | {name: name for name in names}
    labels = [spelled.get(n) or spelled.get(key(n), n) for n in _matrix.labels(frame, label)]
    strangers = sorted(set(labels) - set(names))
    if not label and kind != "clauses" and len(strangers) == len(set(labels)):
        return None
    if strangers:
        raise DataError(
            f"the rows name {quoted(strangers)}, which no column does. Open a Q-matrix "
            'with read_qmatrix; for numbered rows, pass kind="states" or "basis"'
        )
    digits = _matrix.digits(frame, names)
    if kind is None and key(label) == "item":
        if not digits[np.arange(len(labels)), list(map(names.index, labels))].all():
            raise DataError('a row lacks its own item; pass kind="relation" or "clauses"')
        kind = "clauses"
    if absent := sorted(set(names) - set(labels)):
        raise DataError(f"there is no row for {quoted(absent)}")
    if kind == "clauses":
        return _from_clauses(digits, labels, names)
    check_distinct(labels)
    return _from_relation(digits, labels, names)


def _from_table(table: Table, items: list[str] | None, kind: str | None) -> Structure:
    if kind == "prerequisites" or (kind is None and table.find("prerequisite")):
        return _from_pairs(table, items)
    columns = table.columns
    if all(numbering := [table.find("state_size"), table.find("state_id")]):
        kind, columns = _agreed("states", kind), [n for n in columns if n not in ("", *numbering)]
        frame, label = table.read(columns), None
    else:
        label = _label_column(frame := table.read(columns), columns)
        label = columns[0] if label is None and kind == "clauses" else label
    names = [name for name in columns if name not in ("", label)]
    if label is not None and kind not in ("states", "basis"):
        structure = _from_labelled(frame, label, names, kind)
        if structure is not None:
            return structure
    most = 2 if kind in (None, "basis") else 1
    return _from_matrix(_matrix.digits(frame, names, most), frame[ROW], names, kind)


def _from_clauses(digits: _kstio.Digits, labels: list[str], names: list[str]) -> Structure:
    clauses: dict[str, list[list[str]]] = {}
    for label, row in zip(labels, digits, strict=True):
        clauses.setdefault(label, []).append([names[at] for at in np.flatnonzero(row)])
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
    check_kind("states" if kind is None else kind)
    file, names = path_of(path), None if items is None else names_of(items)
    dialect = Dialect(encoding, separator, sheet)
    dialect.check([file])
    with naming(file):
        if file.suffix.lower() == ".json":
            structure = _from_json(_json.read(file, encoding), kind)
        elif is_text(file) and _kstio.is_kstio(head_of(file, encoding)):
            structure = _from_kstio(read_text(file, encoding), names, kind)
        else:
            structure = _from_table(Table(file, dialect), names, kind)
        if names is not None and (odd := set(names) ^ set(structure.items)):
            raise DataError(f"the file's items and items= differ in {quoted(sorted(odd))}")
    return structure
