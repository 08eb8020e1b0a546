"""The Bayesian Interchange Format."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..runtime import Floats
from ._tokens import Parts, Tokens


def _variable(parts: Parts) -> None:
    tokens, levels = parts.tokens, []
    name = tokens.name()
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.accept("property"):
            tokens.skip_statement()
            continue
        tokens.expect("type", "discrete", "[")
        size = tokens.take()
        tokens.expect("]", "{")
        levels = tokens.names("}")
        tokens.accept(";")
        if size != str(len(levels)):
            tokens.fail(f"{name!r} announces {size:.20} states, but lists {len(levels)}")
    parts.declare(name, levels)


def _row(parts: Parts, name: str) -> tuple[int, ...]:
    tokens, parents = parts.tokens, parts.parents[name]
    tokens.expect("(")
    labels = tokens.names(")")
    if len(labels) != len(parents):
        tokens.fail(f"a row of {name!r} needs a state for each of {parents}, got {labels}")
    for parent, label in zip(parents, labels, strict=True):
        if label not in parts.levels[parent]:
            tokens.fail(f"{label!r} is not a state of {parent!r}")
    return tuple(parts.levels[one].index(label) for one, label in zip(parents, labels, strict=True))


def _probability(parts: Parts) -> None:
    tokens = parts.tokens
    name, shape = parts.family()
    table, default = np.full(shape, np.nan), np.full(shape[-1], np.nan)
    while not tokens.accept("}"):
        if tokens.accept("property"):
            tokens.skip_statement()
        elif tokens.accept("default"):
            default = tokens.probabilities(shape[-1], name)
        else:
            is_whole = tokens.accept("table")
            place = table[() if is_whole else _row(parts, name)]
            if not np.isnan(place).all():
                tokens.fail(f"a row of {name!r} is given twice")
            # In a whole table the node's own states vary slowest.
            values = tokens.probabilities(math.prod(place.shape), name)
            place[...] = values.reshape(shape[-1], -1).T.reshape(place.shape)
    parts.fill(name, np.where(np.isnan(table), default, table))


def parse(text: str) -> Parts:
    """The variables and tables of a BIF text."""
    tokens = Tokens(text, r"//[^\n]*|/\*.*?(?:\*/|\Z)", r'(?:[^\s,"{}()\[\];|/]|/(?![/*]))++')
    parts = Parts(tokens)
    while tokens.next:
        if tokens.accept("network"):
            while tokens.next != "{":
                tokens.name()
            tokens.skip_block()
        elif tokens.accept("variable"):
            _variable(parts)
        elif tokens.accept("probability"):
            _probability(parts)
        else:
            tokens.fail(f"expected network, variable or probability, got {tokens.take()!r:.60}")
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
