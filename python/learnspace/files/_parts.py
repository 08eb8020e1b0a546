"""A network as a BIF or NET file gives it, checked as it is put together."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from ..data.names import quoted
from ..errors import DataError
from ..runtime import Floats
from .opening import MAX_COLUMNS, UNDECODED, check_size

MAX_ROWS = 4096
MAX_NUMBERS = 1 << 23
#: A text in quotes, in which a backslash escapes the next character.
QUOTED = r'"(?:[^"\\]|\\.)*+"'
_GROUPING = str.maketrans("()[],", "     ")


def unquoted(name: str) -> str:
    """A name without the quotes that it may have."""
    name = name.strip()
    return re.sub(r'\\(["\\])', r"\1", name[1:-1]) if name[:1] == '"' == name[-1] else name


def words(text: str) -> list[str]:
    """The names between spaces, commas and bars."""
    return list(map(unquoted, re.findall(rf'{QUOTED}|[^\s,|"]+', text)))


def without(text: str, remarks: str, quotes: str) -> str:
    """A text in which the `remarks` outside quotes are only their line breaks."""

    def kept(match: re.Match[str]) -> str:
        return match[1] or " " + "\n" * match[0].count("\n")

    return re.sub(f"({quotes})|{remarks}", kept, text, flags=re.DOTALL | re.IGNORECASE)


@dataclass
class Parts:
    """A table has an axis for each parent, and a last one for its node."""

    text: str
    levels: dict[str, list[str]] = field(default_factory=dict)
    parents: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, Floats] = field(default_factory=dict)
    #: The place in the text that is being read.
    place: int = 0
    _n_numbers: int = 0

    def fault(self, cause: str) -> DataError:
        """An error that names the line."""
        return DataError(f"line {self.text.count('\n', 0, self.place) + 1}: {cause}")

    def declare(self, name: str, levels: list[str]) -> None:
        """Adds a variable."""
        if any(UNDECODED in one for one in (name, *levels)):
            raise UnicodeError(f"in the name or the states of {name!r}")
        if name in self.levels:
            raise self.fault(f"{name!r} is declared twice")
        if not 1 <= len(set(levels)) == len(levels):
            raise self.fault(f"{name!r} needs distinct states, got {quoted(levels)}")
        self.levels[name] = levels
        check_size(len(self.levels), MAX_COLUMNS, "variables")

    def family(self, name: str, parents: list[str]) -> list[int]:
        """Adds a node's parents, and gives the shape of its table."""
        if unknown := [one for one in (name, *parents) if one not in self.levels]:
            raise self.fault(f"{quoted(unknown)} must be declared, as this table names it")
        if name in self.parents or len({name, *parents}) <= len(parents):
            raise self.fault(f"{name!r} has a second table, or its table names a variable twice")
        shape = [len(self.levels[one]) for one in (*parents, name)]
        check_size(math.prod(shape[:-1]), MAX_ROWS, f"rows in the table of {name!r}")
        check_size(len(parents), 32, f"parents of {name!r}")
        self._n_numbers += math.prod(shape)
        check_size(self._n_numbers, MAX_NUMBERS, "probabilities")
        self.parents[name] = parents
        return shape

    def numbers(self, text: str, n: int, name: str) -> list[float]:
        """Just `n` numbers that are not negative, however they are grouped."""
        try:
            values = list(map(float, text.translate(_GROUPING).split(maxsplit=n)))
        except ValueError:
            values = []
        if len(values) != n or min(values) < 0 or not math.isfinite(sum(values)):
            raise self.fault(f"expected {n} probabilities of {name!r}, got {text.strip()!r:.80}")
        return values

    def fill(self, name: str, table: Floats, are_weights: bool = False) -> None:
        """Adds a table, in which NaN marks a row that was not given."""
        sums = table.sum(axis=-1, keepdims=True)
        # Numbers that were rounded to two places miss 1 by up to 0.005 each.
        rounding = min(0.00505 * table.shape[-1], 0.05)
        if (odd := np.argwhere(~(sums > 0 if are_weights else abs(sums - 1) <= rounding))).size:
            given = zip(self.parents[name], odd[0], strict=False)
            row = ", ".join(self.levels[parent][at] for parent, at in given)
            total = sums[tuple(odd[0])]
            cause = "is not given" if np.isnan(total) else f"sums to {total:g}, not to 1"
            raise self.fault(f"the row ({row}) in the table of {name!r} {cause}")
        self.tables[name] = table / sums
