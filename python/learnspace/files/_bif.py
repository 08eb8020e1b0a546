"""The Bayesian Interchange Format, version 0.15.

The format allows any text between blocks, so blocks are searched for and the rest is passed over.
"""

import math
import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..data.names import quoted
from ..errors import DataError
from ..runtime import Floats
from ._parts import Parts, unquoted, without, words

_QUOTED = r'"[^"\n]*+"'
#: Comments, and properties, which hold anything up to a semicolon.
_REMARKS = (
    rf"//[^\n]*|/\*.*?(?:\*/|\Z)|(?<![^\s{{;}}])property\b(?!\s*[,{{}})|])(?:{_QUOTED}|[^;])*+;?"
)
_INSIDE = rf"((?:{_QUOTED}|[^{{}}])*+)"
_VARIABLE = re.compile(rf"\bvariable\b\s*+({_QUOTED}|[^{{}};\n]{{1,500}}+)\s*\{{", re.IGNORECASE)
_TYPE = re.compile(rf"\s*type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{{{_INSIDE}\}}", re.IGNORECASE)
_TABLE = re.compile(rf"\bprobability\s*\(([^{{}};]{{1,5000}})\)\s*\{{{_INSIDE}\}}", re.IGNORECASE)
_STATEMENT = re.compile(rf"(?=[^\s;])(?:{_QUOTED}|[^;])++")
#: Other programs write names with spaces, and intervals such as (0,5], without quotes.
_BETWEEN_COMMAS = re.compile(rf"{_QUOTED}|[(\[][^,]*+,[^,]*?[)\]\[](?=\s*(?:,|$))|[^\s,][^,]*+")


def _states(text: str, n: int) -> list[str]:
    """The `n` names in a list, with commas between them or else spaces."""
    found = words(text)
    return found if len(found) == n else list(map(unquoted, _BETWEEN_COMMAS.findall(text)))


def _variable(parts: Parts, head: re.Match[str]) -> None:
    name = unquoted(head[1])
    if not (kind := _TYPE.match(parts.text, head.end())):
        raise parts.fault(f"expected 'type discrete [ n ] {{ states }}' for {name!r}")
    levels = _states(kind[2], int(kind[1][:20]))
    if len(levels) != int(kind[1][:20]):
        raise parts.fault(f"{name!r} announces {kind[1]:.20} states, but lists {quoted(levels)}")
    parts.declare(name, levels)


def _row(parts: Parts, name: str, text: str) -> tuple[int, ...]:
    parents = parts.parents[name]
    labels = _states(text, len(parents))
    if len(labels) != len(parents):
        raise parts.fault(f"a row of {name!r} needs a state for each of {parents}, got {labels}")
    for parent, label in zip(parents, labels, strict=True):
        if label not in parts.levels[parent]:
            raise parts.fault(f"{label!r} is not a state of {parent!r}")
    return tuple(parts.levels[one].index(label) for one, label in zip(parents, labels, strict=True))


def _table(parts: Parts, block: re.Match[str]) -> None:
    family = [unquoted(one) for one in re.split("[|,]", block[1]) if one.strip()]
    name, *parents = (family if parts.levels.keys() >= set(family) else words(block[1])) or [""]
    shape = parts.family(name, parents)
    table, default = np.full(shape, np.nan), [math.nan]
    for statement in _STATEMENT.finditer(parts.text, *block.span(2)):
        parts.place, text = statement.start(), statement[0]
        if text[:7].lower() == "default":
            default = parts.numbers(text[7:], shape[-1], name)
            continue
        if text.startswith("("):
            labels, _, numbers = text[1:].rpartition(")")
            place = table[_row(parts, name, labels)]
        else:
            numbers, place = re.sub("^table", "", text, flags=re.IGNORECASE), table
        if not np.isnan(place).all():
            raise parts.fault(f"a row of {name!r} is given twice")
        # In a whole table the node's own states vary slowest.
        values = np.reshape(parts.numbers(numbers, place.size, name), (shape[-1], -1))
        place[...] = values.T.reshape(place.shape)
    parts.place = block.start()
    parts.fill(name, np.where(np.isnan(table), default, table))


def parse(text: str) -> Parts:
    """The variables and tables of a BIF text."""
    if text.lstrip().startswith("<"):
        raise DataError("this is XML, such as XMLBIF; save the network as plain BIF or as NET")
    parts = Parts(without(text, _REMARKS, _QUOTED))
    for pattern, read in [(_VARIABLE, _variable), (_TABLE, _table)]:
        for block in pattern.finditer(parts.text):
            parts.place = block.start()
            read(parts, block)
    return parts


def spell(
    levels: dict[str, tuple[str, ...]], families: dict[str, tuple[tuple[str, ...], Floats]]
) -> Iterator[str]:
    """The lines of a BIF text. Rows are labelled, so that no reader can mistake their order."""
    yield "network learnspace {\n}"
    for name, own in levels.items():
        yield f"variable {name} {{\n  type discrete [ {len(own)} ] {{ {', '.join(own)} }};\n}}"
    for name, (parents, table) in families.items():
        yield f"probability ( {name}{' | ' if parents else ''}{', '.join(parents)} ) {{"
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for labels, row in zip(product(*(levels[one] for one in parents)), rows, strict=True):
            start = f"({', '.join(labels)})" if parents else "table"
            yield f"  {start} {', '.join(map(decimal, row))};"
        yield "}"


def decimal(value: float) -> str:
    """A number with all its digits and no exponent, which not every reader takes."""
    return np.format_float_positional(value, trim="0")
