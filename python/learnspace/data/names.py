"""Names of items, skills and groups, as text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import is_normalized, normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError, LearnspaceError, ModelError

type Numbers = NDArray[np.uint32]


def quoted(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    # Accents that were typed as separate characters look like whole ones, but do not match them.
    shown = (repr(n) if is_normalized("NFC", repr(n)) else ascii(n) for n in names[:most])
    return ", ".join(shown) + more


def name_of(value: object) -> str:
    """A name as text, spelled as it would be in a column.

    A column with a gap turns 2 into 2.0, which is still the same name.
    """
    if isinstance(value, str):
        return str(value)
    is_float = isinstance(value, float | np.floating)
    if value is None or (is_float and value != value) or str(value) == "<NA>":
        raise ModelError(f"expected a name, got the missing value {value!r}")
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, trim="-")
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime | time):
        return str(pl.Series([value]).cast(pl.String).item())
    return str(value)


def by_name(given: Any, names: Iterable[str] = ()) -> Any:
    """A mapping, or a pandas series with labels, as a dict by name. Anything else as it is.

    The index 0, 1, 2, … is no labels, unless those are the expected `names`.
    """
    is_labelled = hasattr(given, "iloc") and (
        not _is_counting(given.index) or set(names_of(given.index)) == set(names)
    )
    if is_labelled or isinstance(given, Mapping):
        check_distinct(keys := names_of(given.keys()), ModelError)
        return dict(zip(keys, (value for _, value in given.items()), strict=True))
    return given


def _is_counting(index: Any) -> bool:
    return index.name is None and list(index) == list(range(len(index)))


def names_of(values: object, what: str = "items") -> list[str]:
    """Names as text. A lone text is refused, because it would be read letter by letter."""
    is_scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    if is_scalar or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a collection of names, got {values!r}")
    return [value if type(value) is str else name_of(value) for value in values]


def check_distinct(names: Sequence[str], error: type[LearnspaceError] = DataError) -> None:
    if len(set(names)) < len(names):
        twice = (name for name, times in Counter(names).items() if times > 1)
        raise error(f"names must be distinct, but these occur twice: {quoted(twice)}")


def folded(name: str) -> str:
    """A name without its letter case, and with one encoding of each accented letter."""
    return normalize("NFKC", name).casefold()


def _outline(name: str) -> str:
    return "".join(folded(name).split())


class Labels(NamedTuple):
    """A column of names: the distinct ones, and each row's place among them."""

    names: list[str]
    codes: Numbers

    @classmethod
    def of(cls, distinct: Iterable[str]) -> Labels:
        """A column that has each name once."""
        names = list(distinct)
        return cls(names, np.arange(len(names), dtype=np.uint32))


class Matched(NamedTuple):
    """Each row's place among a model's names, which the `unseen` ones follow in their order."""

    codes: Numbers
    unseen: list[str]


class Vocabulary:
    """A model's names of one `kind`, such as "item", "skill", "group" or "resource".

    A name that differs from one of these only in case or spacing is a slip of the pen, and is
    refused. Any other is unseen.
    """

    def __init__(self, kind: str, names: Iterable[str]) -> None:
        self.kind, self.names = kind, list(names)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _outlines(self) -> dict[str, str]:
        return {_outline(name): name for name in self.names}

    def find(self, name: object) -> int | None:
        """The place of one name, or `None` if it is unseen."""
        text = name if type(name) is str else name_of(name)
        place = self._places.get(text)
        if place is None and (twin := self._outlines.get(_outline(text))) is not None:
            # A truth value has no spelling of its own.
            if isinstance(name, bool | np.bool_):
                return self._places[twin]
            raise DataError(
                f"the {self.kind} {quoted([text])} differs from the model's {quoted([twin])} only "
                "in case or spacing; spell them alike"
            )
        return place

    def match(self, labels: Labels, *, some_known: bool = False) -> Matched:
        """Numbers a column as the model does. With `some_known`, one name at least must be."""
        if labels.names == self.names:
            return Matched(labels.codes, [])
        places, unseen = [], list[str]()
        for name in labels.names:
            if (place := self.find(name)) is None:
                place = len(self.names) + len(unseen)
                unseen.append(name)
            places.append(place)
        if some_known and unseen and len(unseen) == len(places):
            raise DataError(
                f"the answers name no {self.kind} but {quoted(unseen)}, which the model lacks; it "
                f"has {quoted(self.names)}"
            )
        return Matched(np.array(places, dtype=np.uint32)[labels.codes], unseen)
