"""Writes knowledge structures for kstIO and `knowledgespaces`."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from ..data.names import quoted
from ..data.structure import Structure
from ..errors import ModelError
from ..models.storage import write_text
from . import _json, _kstio, _matrix
from .opening import FilePath, check_choice, check_type, path_of
from .structures import Kind, check_kind, read_structure

#: The kinds that each format holds.
_KINDS = {
    "csv": ("states", "basis", "relation", "clauses", "prerequisites"),
    "kstio_csv": ("states", "basis", "relation", "clauses"),
    "json": ("states", "relation", "clauses"),
    "srbt": ("states", "basis", "relation"),
    "kst": ("states", "basis"),
    "matrix": ("states", "basis", "relation"),
}


def _rows(structure: Structure, sets: Iterable[frozenset[str]]) -> _kstio.Digits:
    return np.array([[item in one for item in structure.items] for one in sets], np.uint8)


def _atoms(structure: Structure, kind: str) -> dict[str, list[frozenset[str]]]:
    """The surmise function, if a description of this kind loses nothing."""
    if not structure.is_knowledge_space:
        raise ModelError(f'only a knowledge space can be written as {kind!r}; use kind="states"')
    atoms = structure.surmise_function()
    several = [item for item, own in atoms.items() if len(own) > 1]
    if several and kind in ("relation", "prerequisites"):
        raise ModelError(
            f"{quoted(several)} can be reached in several ways, which {kind!r} cannot say; use "
            'kind="clauses"'
        )
    return atoms


def _digits(structure: Structure, kind: str, marked: bool) -> tuple[list[str], _kstio.Digits]:
    """The rows' labels, if they have any, and the rows."""
    if kind == "states":
        return [], structure.states().astype(np.uint8)
    atoms = _atoms(structure, kind)
    if kind == "basis":
        base = structure.base()
        minimal = (frozenset(item for item in one if one in atoms[item]) for one in base)
        rows = _rows(structure, base)
        return [], 2 * rows - _rows(structure, minimal) if marked else rows
    rows = _rows(structure, (atom for own in atoms.values() for atom in own))
    labels = [item for item, own in atoms.items() for _ in own]
    return labels, rows.T if kind == "relation" else rows


def _as_json(structure: Structure, kind: str) -> dict[str, Any]:
    items = structure.items
    if kind == "states":
        return {
            "domain": items,
            "states": [list(compress(items, row)) for row in structure.states().tolist()],
        }
    atoms = _atoms(structure, kind)
    if kind == "relation":
        return {"items": items, "relations": structure.surmise_relation().rows()}
    return {
        "domain": items,
        "clauses": {item: list(map(sorted, own)) for item, own in atoms.items()},
    }


def _write_csv(structure: Structure, path: Path, kind: Kind, plain: bool) -> None:
    def reads_back(draft: Path) -> bool:
        return set(read_structure(draft, kind=kind).items) == set(structure.items)

    if kind == "prerequisites":
        _atoms(structure, kind)
        links = structure.prerequisites()
        alone = pl.DataFrame({"item": structure.items}).join(
            links, on="item", how="anti", maintain_order="left"
        )
        pairs = pl.concat([alone, links], how="diagonal").select(links.columns)
        return _matrix.write_csv(path, pairs.to_dict(), [], np.empty((0, 0), np.uint8), reads_back)
    labels, rows = _digits(structure, kind, marked=False)
    leading = {}
    if kind == "clauses" or (kind == "relation" and not plain):
        leading = {"Item" if kind == "clauses" else "": pl.Series(labels)}
    elif kind == "states" and not plain:
        numbers = pl.Series(np.arange(len(rows)))
        leading = {"state_size": pl.Series(rows.sum(axis=1)), "state_id": numbers}
    _matrix.write_csv(path, leading, structure.items, rows, reads_back)


def write_structure(
    structure: Structure,
    path: FilePath,
    kind: Kind = "states",
    *,
    format: Literal["csv", "kstio_csv", "json", "srbt", "kst", "matrix"] | None = None,
    drop_names: bool = False,
) -> None:
    """Writes a structure atomically. What the kind or the format cannot hold is an error.

    Args:
        structure: The structure.
        path: The file.
        kind: How to describe the structure, as in `read_structure`.
        format: `"csv"` and `"json"` are those of `knowledgespaces`, and the others of kstIO. By
            default the one that the file's ending names, or else `"srbt"`.
        drop_names: Allows a format without names. Its digits follow `structure.items`.
    """
    check_kind(kind)
    if not isinstance(structure, Structure):
        raise ModelError(f"structure must be a Structure, got {type(structure).__name__}")
    check_choice("format", format, _KINDS)
    check_type("drop_names", drop_names, bool, "True or False")
    file, ending = path_of(path), path_of(path).suffix.lower()[1:]
    form = format or (ending if ending in _KINDS else "srbt")
    if kind not in _KINDS[form]:
        able = (name for name, kinds in _KINDS.items() if kind in kinds)
        raise ModelError(f"the format {form!r} cannot hold {kind!r}; these can: {quoted(able)}")
    if form == "json":
        return _json.write(file, _as_json(structure, kind))
    if form.endswith("csv"):
        return _write_csv(structure, file, kind, plain=form == "kstio_csv")
    if not drop_names and list(structure.items) != _kstio.item_names(len(structure.items), None):
        raise ModelError(
            f"the format {form!r} has no place for names; write .csv or .json, or pass "
            "drop_names=True"
        )
    title = kind if kind != "states" else "space" if structure.is_knowledge_space else "structure"
    write_text(file, _kstio.spell(_digits(structure, kind, form == "srbt")[1], form, title))
