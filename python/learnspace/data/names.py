"""Names of items, skills and groups, as text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import is_normalized

import numpy as np

from ..errors import DataError, LearnspaceError, ModelError


def quoted(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    # Accents that were typed as separate characters look like whole ones, but do not match them.
    shown = (repr(n) if is_normalized("NFC", repr(n)) else ascii(n) for n in names[:most])
    return ", ".join(shown) + more


def name_of(value: object) -> str:
    """A name as text. A column with a gap turns 2 into 2.0, which is still the same name."""
    if isinstance(value, str):
        return str(value)
    is_float = isinstance(value, float | np.floating)
    if value is None or (is_float and value != value) or str(value) == "<NA>":
        raise ModelError(f"expected a name, got the missing value {value!r}")
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, trim="-")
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


def names_of(values: Iterable[object], what: str = "items") -> list[str]:
    """Names as text. A lone text is refused, because it would be read letter by letter."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a collection of names, got {values!r}")
    return list(map(name_of, values))


def check_distinct(names: Sequence[str], error: type[LearnspaceError] = DataError) -> None:
    if len(set(names)) < len(names):
        twice = (name for name, times in Counter(names).items() if times > 1)
        raise error(f"names must be distinct, but these occur twice: {quoted(twice)}")
