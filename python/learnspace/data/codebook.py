"""What a cell means. Each item has one codebook, which every path asks."""

import enum
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError, ModelError
from .frames import BATCH_CELLS, refuse_first, text_of, without_nan
from .names import by_name, check_distinct, folded, name_of, names_of

#: Categories of answer: positions among an item's levels, then "don't know", and -1 for none.
type Codes = NDArray[np.int8]
#: For each item with more than two categories, their number or their names.
type Categories = Mapping[str, int | Sequence[str]]

BINARY = ("0", "1")
MAX_CATEGORIES = 127
#: What files hold in place of no answer, a right one and a wrong one.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "n.a.", "nan", "null", "none", "missing", ".", "-")
RIGHT = ("true", "t", "yes", "y", "correct", "right")
WRONG = ("false", "f", "no", "n", "incorrect", "wrong")
#: The names of levels that say which end of a list is the good one.
_GOOD = {*RIGHT, "mastered", "master", "mastery", "known", "knows", "learned", "learnt", "pass"}
_GOOD |= {"passed", "success", "solved", "good", "high", "proficient", "present"}
_BAD = {*WRONG, "fail", "failed", "failure", "bad", "poor", "low", "absent"}
_BAD |= {no + good for no in ("not", "non", "no", "un") for good in _GOOD}
#: Up to this many rows, the calls on a column cost more than its values do.
_SHORT = 20_000
_PLAIN = frozenset(
    {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64}
    | {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)


class NonAnswer(enum.Enum):
    """What a learner can do besides answering."""

    SKIPPED = -1
    DONT_KNOW = -2


SKIPPED = NonAnswer.SKIPPED
"""The learner passed over the question, which is no evidence."""
DONT_KNOW = NonAnswer.DONT_KNOW
"""The learner said that they do not know, which speaks against mastery."""


def spelling(value: object) -> str:
    """A cell in lower case, and a whole number without its decimals."""
    text = folded(str(value)).strip()
    whole = re.fullmatch(r"([+-]?\d{1,18}|(?=[.,]0))([.,]0+)?(e\+?0+)?", text)
    return str(int(whole[1] or 0)) if whole else text


def _merit(level: str) -> int:
    word = re.sub(r"[\s_-]", "", folded(level))
    return (word in _GOOD) - (word in _BAD)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The levels of an item or a skill, and the values that stand for them.

    A text names a level. A number does too if the levels are numbers, and otherwise counts from
    the worst level. `True` is the best level and `False` the worst. `codebook_of` makes these, so
    that equal codebooks are nearly always one object.

    Attributes:
        levels: The levels' names.
        has_dont_know: Whether "don't know" is one more category, with the next number.
        ordered: Whether the levels are listed from the worst up. If not, their names may tell.
    """

    levels: tuple[str, ...]
    has_dont_know: bool
    ordered: bool
    RIGHT_OR_WRONG: ClassVar[Codebook]

    def __reduce__(self) -> tuple[object, ...]:
        return codebook_of, (self.levels, self.has_dont_know, self.ordered)

    @property
    def size(self) -> int:
        """The number of categories."""
        return len(self.levels) + self.has_dont_know

    @cached_property
    def _is_numbered(self) -> bool:
        return all(re.fullmatch("-?[0-9]{1,15}", level) for level in self.levels)

    @cached_property
    def is_best_first(self) -> bool:
        """Whether the names say that the levels run downwards, as in "correct", "incorrect"."""
        if self.ordered:
            return False
        if self._is_numbered:
            return [*map(int, self.levels)] == sorted(map(int, self.levels), reverse=True)
        return _merit(self.levels[0]) > _merit(self.levels[-1])

    @cached_property
    def right(self) -> int | None:
        """The category of a fully right answer, unless it could be either of two mere names."""
        if self.is_best_first:
            return 0
        is_clear = self.ordered or self._is_numbered or len(self.levels) != 2
        return len(self.levels) - 1 if is_clear or any(map(_merit, self.levels)) else None

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """The number that stands for each category."""
        places = range(len(self.levels))[:: -1 if self.is_best_first else 1]
        numbers = tuple(map(int, self.levels) if self._is_numbered else places)
        return (*numbers, max(numbers) + 1) if self.has_dont_know else numbers

    @cached_property
    def is_plain(self) -> bool:
        """Whether each category's number is its position."""
        return self.numbers == tuple(range(self.size))

    @cached_property
    def _texts(self) -> dict[str, int]:
        numerals = {str(number): at for at, number in enumerate(self.numbers)}
        return numerals | {level: at for at, level in enumerate(self.levels)}

    @cached_property
    def _truths(self) -> dict[object, int]:
        if self.right is None:
            return {}
        return {True: self.right, False: len(self.levels) - 1 - self.right}

    def find(self, value: object) -> int | None:
        """One value's category, or `None` if it has no meaning here."""
        if isinstance(value, bool | np.bool_):
            return self._truths.get(bool(value))
        if isinstance(value, str):
            return self._texts.get(value)
        if isinstance(value, int | float | np.number) and value in self.numbers:
            return self.numbers.index(int(value))
        return len(self.levels) if value is DONT_KNOW and self.has_dont_know else None

    def category(self, value: object, item: str = "correct") -> int:
        """One value's category. `item` names its owner in an error."""
        if (found := self.find(value)) is None:
            truths = "True, False or " if self._truths else ""
            raise DataError(
                f"{value!r} is not a level of {item!r}; expected {truths}one of "
                f"{', '.join(self.levels)}"
            )
        return found

    def value(self, category: int) -> int:
        """The number that stands for a category, and that reads as it again."""
        return self.numbers[category]

    def values(self, codes: NDArray[np.integer]) -> NDArray[np.integer]:
        """`value` of each of some answers, none of which is missing."""
        return codes if self.is_plain else np.array(self.numbers)[codes]

    def spelled(self, text: str) -> str | None:
        """The level that a file's cell names, or `None` for no answer. Else a `KeyError`."""
        if text in self.levels:
            return text
        known: dict[str, str | None] = dict.fromkeys(MISSING)
        for truth, at in self._truths.items() if len(self.levels) == 2 else ():
            known |= dict.fromkeys(RIGHT if truth else WRONG, self.levels[at])
        known |= zip(map(str, self.numbers), self.levels, strict=False)
        known |= {spelling(level): level for level in self.levels}
        return known[spelling(text)]

    def _read_plain(self, columns: Sequence[pl.Series]) -> Codes | None:
        """A row for each column, by way of numpy, if all hold nothing but positions.

        Numpy's calls cost a tenth of polars'. But it holds gaps as floats, so long columns with
        gaps are quicker in polars.
        """
        kinds = {type(column.dtype) for column in columns}
        if not self.is_plain or not kinds <= _PLAIN:
            return None
        if pl.Boolean in kinds and (self.right != 1 or any(one.has_nulls() for one in columns)):
            return None
        is_long = len(columns[0]) > _SHORT
        if is_long and any(one.has_nulls() or one.dtype.is_float() for one in columns):
            return None
        # A whole frame would be converted by polars' threads, which a forked child lacks.
        arrays = [column.to_numpy() for column in columns]
        values = arrays[0][None] if len(arrays) == 1 else np.array(arrays)
        if values.dtype.kind != "f":
            is_valid = values.view(f"u{values.itemsize}").max(initial=0) < self.size
            return values.astype(np.int8, order="C", copy=False) if is_valid else None
        is_missing = np.isnan(values)
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.int8, order="C")
        if not (((codes == values) & (codes.view(np.uint8) < self.size)) | is_missing).all():
            return None
        codes |= -is_missing.view(np.int8)
        return codes

    def _read_categorical(self, column: pl.Series) -> pl.Series:
        # Only the distinct values are made text, which takes 16 bytes each.
        distinct = column.unique().drop_nulls()
        places = pl.Series([self.find(text) for text in distinct], dtype=pl.Int8)
        at = distinct.to_physical().to_numpy().astype(int)
        table = pl.Series(dtype=pl.Int8).extend_constant(None, at.max() + 1).scatter(at, places)
        pieces = column.to_physical().to_frame().iter_slices(BATCH_CELLS)
        return pl.concat(table.gather(piece.to_series()) for piece in pieces)

    def _categories(self, column: pl.Series) -> pl.Series:
        """Each cell's category, or null where it has none."""
        kind = column.dtype
        if isinstance(kind, pl.Categorical | pl.Enum):
            return self._read_categorical(column)
        if kind.is_numeric() and self.is_plain:
            low, high = cast(tuple[float, float], (column.min(), column.max()))
            codes = column.cast(pl.Int8, strict=False)
            if 0 <= low <= high < self.size and (kind.is_integer() or (codes == column).all()):
                return codes
        meanings: Mapping[Any, int] = {}
        if kind.is_numeric():
            column = column.cast(pl.Float64)
            meanings = {float(number): at for at, number in enumerate(self.numbers)}
        elif kind == pl.Boolean and self.right == 1:
            return column.cast(pl.Int8)
        elif kind in (pl.Boolean, pl.String):
            meanings = self._truths if kind == pl.Boolean else self._texts
        if not meanings:
            return pl.repeat(None, len(column), dtype=pl.Int8, eager=True)
        return column.replace_strict(meanings, default=None, return_dtype=pl.Int8)

    def read(self, column: pl.Series) -> Codes:
        """Each cell's category, and -1 for null and NaN. Any other cell is refused with its row."""
        if (plain := self._read_plain([column])) is not None:
            return cast(Codes, plain[0])
        column = without_nan(column)
        if column.null_count() == len(column):
            return np.full(len(column), -1, dtype=np.int8)
        codes = self._categories(column)
        if codes.null_count() > column.null_count():
            expected = f"{', '.join(self.levels)} or a missing value"
            refuse_first(column, codes.is_null() & column.is_not_null(), expected)
        return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()

    def read_all(self, columns: Sequence[pl.Series]) -> list[Codes]:
        """`read` of each column. A small table is read in one piece."""
        is_small = columns and len(columns) * len(columns[0]) <= 32 * _SHORT
        plain = self._read_plain(columns) if is_small else None
        return list(map(self.read, columns) if plain is None else plain)

    def read_with(self, column: pl.Series, dont_know: object) -> Codes:
        """`read`, where the cells that hold `dont_know`, if that is given, have that category."""
        if dont_know is None:
            return self.read(column)
        if column.dtype.is_numeric() and not isinstance(dont_know, str):
            unsure = column.eq_missing(dont_know)
        else:
            unsure = text_of(column, "an answer").eq_missing(name_of(dont_know))
        rest = pl.select(pl.when(~unsure).then(column).alias(column.name)).to_series()
        answers = codebook_of(self.levels, ordered=self.ordered).read(rest)
        return np.where(unsure.to_numpy(), np.int8(len(self.levels)), answers)

    def translation(self, other: Codebook, *, of_truths: bool) -> tuple[int | None, ...]:
        """The category here of each of `other`'s, as if its cells had been read by this codebook.

        "Don't know" stays the category after the levels.
        """
        values: Sequence[object] = other.numbers if other._is_numbered else other.levels
        if of_truths and len(other.levels) == 2:
            values = sorted(other._truths, key=other._truths.__getitem__)
        found = tuple(map(self.find, values[: len(other.levels)]))
        return (*found, len(self.levels)) if other.has_dont_know else found


_interned = lru_cache(maxsize=4096)(Codebook)


def codebook_of(
    levels: tuple[str, ...], has_dont_know: bool = False, ordered: bool = True
) -> Codebook:
    """The codebook with these attributes."""
    return _interned(levels, has_dont_know, ordered)


Codebook.RIGHT_OR_WRONG = codebook_of(BINARY)


class Codebooks(dict[str, Codebook]):
    """The codebook of each of a model's items. As `categories`, it may name any items."""

    #: The codebook of an item that is not among these.
    other = Codebook.RIGHT_OR_WRONG

    @cached_property
    def kinds(self) -> set[Codebook]:
        """The distinct codebooks."""
        return set(self.values())

    def of(self, items: Iterable[str]) -> Codebooks:
        """Those of the `items`."""
        if self.kinds <= {self.other}:
            return Codebooks(dict.fromkeys(items, self.other))
        return Codebooks({item: self.get(item, self.other) for item in items})

    @classmethod
    def of_model(cls, pairs: Iterable[tuple[str, Codebook]]) -> Codebooks:
        """Those of a model, where an unseen item is taken to be like the one with most levels."""
        self = cls(pairs)
        self.other = max(dict.fromkeys(self.values()), key=lambda own: own.size, default=cls.other)
        return self


def _declared(item: str, levels: object) -> Codebook:
    if isinstance(levels, int | np.integer):
        levels = range(min(int(levels), MAX_CATEGORIES + 1))
    names = names_of(levels, f"the categories of {item!r}")
    if not 1 <= len(names) <= MAX_CATEGORIES:
        raise ModelError(f"{item!r} must have from 1 to {MAX_CATEGORIES} categories")
    check_distinct(names)
    by_their_names = codebook_of(tuple(names), ordered=False)
    return by_their_names if by_their_names.is_best_first else codebook_of(tuple(names))


def codebooks_of(categories: Categories | Codebooks | None) -> Codebooks:
    """Reads the argument `categories`."""
    if categories is None or isinstance(categories, Codebooks):
        return Codebooks() if categories is None else categories
    given = by_name(categories)
    if not isinstance(given, Mapping):
        raise ModelError(
            f'categories must be a mapping by item, such as {{"essay": 4}}, got {categories!r}'
        )
    return Codebooks({item: _declared(item, levels) for item, levels in given.items()})
