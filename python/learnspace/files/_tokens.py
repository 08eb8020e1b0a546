"""What the readers of BIF and Hugin NET share: a stream of tokens, and a network's parts."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from ..data.names import quoted
from ..errors import DataError
from ..runtime import Floats
from ._text import MAX_COLUMNS, check_size

MAX_LEVELS = 127
MAX_ROWS = 4096
MAX_NUMBERS = 1 << 23
MAX_NESTING = 32
#: How far from 1 a row may sum because its numbers were rounded.
ROUNDING = 0.0101
_MARKS = frozenset("{}()[];|=")


class Tokens:
    """Words, quoted texts and marks. Commas and comments only separate them."""

    def __init__(self, text: str, comment: str, word: str) -> None:
        self._text, self._start = text, 0
        pattern = rf'(?:[\s,]+|{comment})|("[^"\n]*"|{word}|\S)'
        self._matches: Iterator[re.Match[str]] = re.finditer(pattern, text, re.DOTALL)
        self._following: re.Match[str] | None = None
        self._advance()

    def _advance(self) -> None:
        self._following = next((match for match in self._matches if match[1]), None)

    @property
    def next(self) -> str:
        """The token that `take` would give, in lower case, or "" at the end."""
        return self._following[1].lower() if self._following else ""

    def fail(self, cause: str) -> NoReturn:
        """Raises an error that names the line of the last token taken."""
        line = self._text.count("\n", 0, self._start) + 1
        raise DataError(f"line {line}: {cause}")

    def take(self) -> str:
        """The next token."""
        if self._following is None:
            self.fail("the file ends in the middle of a block; is it cut short?")
        token, self._start = self._following[1], self._following.start()
        self._advance()
        return token

    def accept(self, token: str) -> bool:
        """Takes the next token if it is this one."""
        return self.next == token and bool(self.take())

    def expect(self, *tokens: str) -> None:
        """Takes just these tokens."""
        for token in tokens:
            if (found := self.take()).lower() != token:
                self.fail(f"expected {token!r}, got {found!r:.60}")

    def name(self) -> str:
        """A word, or a text without its quotes."""
        token = self.take()
        if token in _MARKS or token == '"':
            self.fail(f"expected a name, got {token!r}")
        return token.strip('"')

    def names(self, end: str) -> list[str]:
        """The names up to `end`, which is taken too."""
        names: list[str] = []
        while not self.accept(end):
            names.append(self.name())
            check_size(len(names), MAX_LEVELS, "levels or parents of one variable")
        return names

    def statement(self) -> Iterator[str]:
        """The tokens up to a semicolon, without the parentheses that group them."""
        depth = 0
        while (token := self.take()) != ";":
            depth += (token == "(") - (token == ")")
            check_size(depth, MAX_NESTING, "levels of parentheses")
            if token in ("{", "}") or depth < 0:
                self.fail(f"expected ';', got {token!r}")
            if token not in ("(", ")"):
                yield token
        if depth:
            self.fail("a parenthesis is left open")

    def skip_statement(self) -> None:
        """Passes over a property or an attribute."""
        for _ in self.statement():
            pass

    def skip_block(self) -> None:
        """Passes over the statements in braces."""
        self.expect("{")
        while not self.accept("}"):
            self.skip_statement()

    def probabilities(self, n: int, name: str) -> Floats:
        """Just `n` numbers up to a semicolon."""
        values, count = np.empty(n), 0
        for count, token in enumerate(self.statement(), 1):
            try:
                value = float(token)
            except ValueError:
                value = math.nan
            if not 0 <= value <= 1:
                self.fail(f"expected a probability of {name!r}, from 0 to 1, got {token!r:.60}")
            if count > n:
                self.fail(f"expected {n} probabilities of {name!r}, got more")
            values[count - 1] = value
        if count < n:
            self.fail(f"expected {n} probabilities of {name!r}, got {count}")
        return values


@dataclass
class Parts:
    """A network as a file gives it. A table has an axis a parent, and a last for its node."""

    tokens: Tokens
    levels: dict[str, list[str]] = field(default_factory=dict)
    parents: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, Floats] = field(default_factory=dict)
    _numbers: int = 0

    def declare(self, name: str, levels: list[str]) -> None:
        """Adds a variable."""
        if name in self.levels:
            self.tokens.fail(f"{name!r} is declared twice")
        if not 2 <= len(set(levels)) == len(levels):
            self.tokens.fail(f"{name!r} needs two or more distinct states, got {levels}")
        self.levels[name] = levels
        check_size(len(self.levels), MAX_COLUMNS, "variables")

    def family(self) -> tuple[str, list[int]]:
        """Reads `( X | A B ) {`, and gives the node and the shape of its table."""
        tokens = self.tokens
        tokens.expect("(")
        name = tokens.name()
        tokens.accept("|")
        parents = tokens.names(")")
        if unknown := [one for one in (name, *parents) if one not in self.levels]:
            tokens.fail(f"{quoted(unknown)} must be declared before this table")
        if name in self.parents or len({name, *parents}) <= len(parents):
            tokens.fail(f"{name!r} has a second table, or its table names a variable twice")
        shape = [len(self.levels[one]) for one in (*parents, name)]
        check_size(math.prod(shape[:-1]), MAX_ROWS, f"rows in the table of {name!r}")
        self._numbers += math.prod(shape)
        check_size(self._numbers, MAX_NUMBERS, "probabilities")
        self.parents[name] = parents
        tokens.expect("{")
        return name, shape

    def fill(self, name: str, table: Floats) -> None:
        """Adds a table, in which NaN marks a row that was not given."""
        sums = table.sum(axis=-1, keepdims=True)
        if (odd := np.argwhere(~(np.abs(sums - 1) <= ROUNDING))).size:
            given = zip(self.parents[name], odd[0], strict=False)
            row = ", ".join(self.levels[parent][at] for parent, at in given)
            total = sums[tuple(odd[0])]
            fault = "is not given" if np.isnan(total) else f"sums to {total:g}, not to 1"
            self.tokens.fail(f"the row ({row}) in the table of {name!r} {fault}")
        self.tables[name] = table / sums
