"""Hugin's NET format, as far as it describes discrete chance nodes."""

import math
from collections.abc import Iterator

import numpy as np

from ..runtime import Floats
from ._bif import decimal
from ._tokens import Parts, Tokens


def _finds(tokens: Tokens, attribute: str) -> Iterator[None]:
    """Stops at the value of `attribute` on the way to the end of a block."""
    while not tokens.accept("}"):
        if tokens.accept(attribute):
            tokens.expect("=")
            yield
        else:
            tokens.skip_statement()


def _node(parts: Parts) -> None:
    tokens, levels = parts.tokens, []
    name = tokens.name()
    tokens.expect("{")
    for _ in _finds(tokens, "states"):
        tokens.expect("(")
        levels = tokens.names(")")
        tokens.expect(";")
    parts.declare(name, levels)


def _potential(parts: Parts) -> None:
    name, shape = parts.family()
    table = np.full(shape, np.nan)
    for _ in _finds(parts.tokens, "data"):
        table = parts.tokens.probabilities(math.prod(shape), name).reshape(shape)
    parts.fill(name, table)


def parse(text: str) -> Parts:
    """The variables and tables of a NET text."""
    tokens = Tokens(text, r"%[^\n]*", r'[^\s,"{}()\[\];|=%]+')
    parts = Parts(tokens)
    while tokens.next:
        tokens.accept("discrete")
        if tokens.accept("net"):
            tokens.skip_block()
        elif tokens.accept("node"):
            _node(parts)
        elif tokens.accept("potential"):
            _potential(parts)
        else:
            tokens.fail(
                f"expected net, node or potential, got {tokens.take()!r:.60}; only discrete chance "
                "nodes can be read"
            )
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
