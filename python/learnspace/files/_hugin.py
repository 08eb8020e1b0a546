"""Hugin's NET format, as far as it describes discrete chance nodes."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..runtime import Floats
from ._bif import decimal
from ._parts import QUOTED, Parts, unquoted, without, words

_ATTRIBUTE = rf'\b(\w++)\s*=((?:{QUOTED}|[^;{{}}"])*+);?'
#: A block's head and body, or an attribute of a class.
_PIECE = re.compile(rf'([^{{}}=;"]++)\{{((?:{QUOTED}|[^{{}}"])*+)\}}|{_ATTRIBUTE}', re.DOTALL)
_CLASS = re.compile(r"\s*class\s+\w+\s*\{(.*)\}\s*", re.DOTALL)
_GAP = re.compile(r"[\s;]*")


def _attributes(body: str) -> dict[str, str]:
    """The values by name, without their outer parentheses."""
    found = re.findall(_ATTRIBUTE, body, re.DOTALL)
    return {name: value.strip().removeprefix("(").removesuffix(")") for name, value in found}


def _states(attributes: dict[str, str]) -> list[str]:
    """A numeric node's labels are mostly empty. Its values name its states, or their positions."""
    labels, values = (words(attributes.get(name, "")) for name in ("states", "state_values"))
    if any(labels):
        return [label or str(at) for at, label in enumerate(labels)]
    if attributes.get("subtype") == "interval":
        return [f"{low} - {high}" for low, high in pairwise(values)]
    if attributes.get("subtype") == "boolean":
        return ["false", "true"]
    return values or [str(at) for at in range(len(labels) or 1)]


def _potential(parts: Parts, family: str, body: str) -> None:
    """Rows are weights, and all alike if none are given."""
    node, _, parents = family.partition("|")
    name = unquoted(node)
    shape, data = parts.family(name, words(parents)), _attributes(body).get("data")
    if data is None and "data" in body:
        raise parts.fault(f"{name!r} has no data, and expressions are not read; generate its table")
    weights = np.ones(shape) if data is None else parts.numbers(data, math.prod(shape), name)
    parts.fill(name, np.reshape(weights, shape), are_weights=True)


def _blocks(parts: Parts, start: int, end: int) -> Iterator[tuple[str, str]]:
    """Each block's head and body."""
    while (gap := _GAP.match(parts.text, start, end)) and gap.end() < end:
        parts.place = gap.end()
        if not (piece := _PIECE.match(parts.text, parts.place, end)):
            got = parts.text[parts.place : parts.place + 60]
            raise parts.fault(f"expected a net, node or potential, got {got!r}; is it cut short?")
        start = piece.end()
        if piece[1]:
            yield piece[1].strip(), piece[2]


def parse(text: str) -> Parts:
    """The variables and tables of a NET text, which may be one class without instances."""
    parts = Parts(without(text, r"%[^\n]*", QUOTED))
    whole_class = _CLASS.fullmatch(parts.text)
    potentials = []
    for head, body in _blocks(
        parts, *(whole_class.span(1) if whole_class else (0, len(parts.text)))
    ):
        if node := re.fullmatch(r"(?:discrete\s+)?node\s+(.+)", head, re.IGNORECASE):
            parts.declare(node[1], _states(_attributes(body)))
        elif family := re.fullmatch(r"potential\s*\((.*)\)", head, re.IGNORECASE | re.DOTALL):
            potentials.append((parts.place, family[1], body))
        elif head.lower().split()[0] != "net":
            raise parts.fault(f"only discrete chance nodes can be read, unlike {head!r:.60}")
    for parts.place, members, body in potentials:
        _potential(parts, members, body)
    # The format lets a potential be left out. Only a class's last brace shows that none is lost.
    for name in parts.levels.keys() - parts.tables.keys() if whole_class else ():
        _potential(parts, name, "")
    return parts


def _nested(table: Floats) -> str:
    parts = map(decimal, table.tolist()) if table.ndim == 1 else map(_nested, table)
    return f"({' '.join(parts)})"


def spell(
    levels: dict[str, tuple[str, ...]], families: dict[str, tuple[tuple[str, ...], Floats]]
) -> Iterator[str]:
    """The lines of a NET text."""
    yield "net {\n}"
    for name, own in levels.items():
        states = " ".join(f'"{level}"' for level in own)
        yield f"node {name} {{\n  states = ({states});\n}}"
    for name, (parents, table) in families.items():
        yield f"potential ({name} |{''.join(f' {one}' for one in parents)}) {{"
        yield f"  data = {_nested(table)};\n}}"
