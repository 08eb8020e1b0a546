"""From what users hold to polars frames and columns of categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .errors import DataError, LearnspaceError, ModelError

#: A polars frame (eager or lazy), a pandas frame, a mapping of columns or a 2-D array.
Frame: TypeAlias = Any
BINARY = ("0", "1")


def quoted(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def names_of(values: Iterable[object], what: str = "items") -> list[str]:
    """Names as text. A lone text is refused, because it would be read letter by letter."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a collection of names, got {values!r}")
    return [str(value) for value in values]


def check_distinct(names: Sequence[str], error: type[LearnspaceError] = DataError) -> None:
    if len(set(names)) < len(names):
        twice = (name for name, times in Counter(names).items() if times > 1)
        raise error(f"names must be distinct, but these occur twice: {quoted(twice)}")


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or hasattr(value, "iloc")


def column_names(frame: Frame) -> list[str]:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema().names()
    if isinstance(frame, Mapping):
        return names_of(frame)
    return names_of(frame.columns) if is_frame(frame) else []


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind in "biufM":
        return pl.Series(name, np.asarray(values))
    if hasattr(values, "iloc"):
        values = values.to_numpy(dtype=object, na_value=None)
    values = [None if value != value else value for value in values]
    if len({isinstance(value, str) for value in values if value is not None}) > 1:
        values = [
            value
            if value is None
            else f"{value:g}"
            if isinstance(value, bool | float)
            else str(value)
            for value in values
        ]
    return pl.Series(name, values, strict=False)


def to_frame(
    frame: Frame, columns: Sequence[str] | None = None, names: Sequence[str] | None = None
) -> pl.DataFrame:
    """The given `columns` of any table, or all. A bare array's columns are called `names`."""
    if is_frame(frame) or isinstance(frame, Mapping):
        present = column_names(frame)
        check_distinct(present)
        columns = present if columns is None else list(dict.fromkeys(columns))
        if absent := set(columns) - set(present):
            absent_in_order = (name for name in columns if name in absent)
            raise DataError(f"no column for {quoted(absent_in_order)}; there are {quoted(present)}")
        if isinstance(frame, pl.LazyFrame):
            return frame.select(pl.nth([present.index(name) for name in columns])).collect()
        if isinstance(frame, pl.DataFrame):
            return frame if columns == present else pl.DataFrame([frame[name] for name in columns])
        keys = dict(zip(present, frame, strict=True))
        series = [_series(name, frame[keys[name]]) for name in columns]
        if len({len(column) for column in series}) > 1:
            raise DataError("the columns have different lengths")
        return pl.DataFrame(series)
    if names is None:
        raise DataError(
            f"expected a frame with named columns, got {type(frame).__name__}. Columns are matched "
            "by name, so a bare array needs items=, as in Responses(array, items=[...])"
        )
    if isinstance(frame, np.ma.MaskedArray):
        frame = np.ma.filled(frame.astype(float), np.nan)
    array = frame if isinstance(frame, np.ndarray) else np.array(frame, dtype=object)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise DataError(
            f"expected rows of {len(names)} values, got an array of shape {array.shape}"
        )
    check_distinct(names)
    return to_frame(dict(zip(names, array.T, strict=True)), columns)


def refuse_first(column: pl.Series, bad: pl.Series, expected: str) -> None:
    """Raises an error that names the first row where `bad` holds, if there is one."""
    if bad.any():
        row = bad.arg_true()[0]
        raise DataError(
            f"column {column.name!r}, row {row} (counted from 0) holds {column[row]!r}; "
            f"expected {expected}"
        )


def level_numbers(levels: Sequence[str]) -> list[int]:
    """The number that stands for each level: its name if all are numbers, else its position."""
    numbered = all(level.removeprefix("-").isdecimal() for level in levels)
    return [int(level) for level in levels] if numbered else list(range(len(levels)))


def position_of(name: str, levels: Sequence[str], value: object) -> int:
    """One value's position among `levels`. `True` is the highest and `False` the lowest."""
    if isinstance(value, bool | np.bool_):
        return len(levels) - 1 if value else 0
    known: Sequence[object] = levels if isinstance(value, str) else level_numbers(levels)
    if not np.isscalar(value) or value not in known:
        raise DataError(
            f"{value!r} is not a level of {name!r}; expected True, False or one of "
            f"{', '.join(levels)}"
        )
    return known.index(value)


def categories_of(column: pl.Series, levels: Sequence[str] = BINARY) -> NDArray[np.int8]:
    """Each answer's position among `levels`, and -1 where it is missing.

    A text names a level. A number does too if the levels are numbers, and is a position otherwise.
    """
    dtype, n = column.dtype, len(levels)
    numbers = level_numbers(levels)
    expected = f"{', '.join(levels)} or a missing value"
    if dtype.is_float():
        column = column.fill_nan(None)
    if dtype == pl.Boolean and n > 2 and tuple(levels) != (*BINARY, "2"):
        refuse_first(column, column.is_not_null(), expected)
    if dtype in (pl.Boolean, pl.Null) or column.null_count() == len(column):
        codes = (
            column.cast(pl.Int8)
            if dtype == pl.Boolean
            else pl.repeat(-1, len(column), dtype=pl.Int8, eager=True)
        )
    elif dtype.is_numeric() and numbers == list(range(n)):
        codes = column.cast(pl.Int8, strict=False)
        low, high = cast(tuple[float, float], (column.min(), column.max()))
        if not 0 <= low <= high < n or (not dtype.is_integer() and (codes != column).any()):
            refuse_first(
                column, ~column.cast(pl.Float64).is_in([float(at) for at in numbers]), expected
            )
    elif dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum):
        keys = [float(number) for number in numbers] if dtype.is_numeric() else list(levels)
        values = column.cast(pl.Float64 if dtype.is_numeric() else pl.String)
        codes = values.replace_strict(keys, list(range(n)), default=None, return_dtype=pl.Int8)
        refuse_first(column, codes.is_null() & column.is_not_null(), expected)
    else:
        refuse_first(column, column.is_not_null(), expected)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def indicators(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """A frame of 0 and 1 without gaps, as a matrix."""
    matrix = np.empty((frame.height, frame.width), dtype=bool)
    for at, column in enumerate(frame):
        codes = categories_of(column)
        refuse_first(column, pl.Series(codes < 0), "0 or 1")
        matrix[:, at] = codes
    return matrix


def labels_of(column: pl.Series) -> pl.Series:
    """A column of names as text, without gaps."""
    refuse_first(
        column, (column.fill_nan(None) if column.dtype.is_float() else column).is_null(), "a name"
    )
    return column.cast(pl.String)


def read_skill_map(qmatrix: Frame) -> tuple[list[str], dict[str, list[list[str]]]]:
    """A Q-matrix's skills, and for each item the skills of each of its rows."""
    frame = to_frame(qmatrix)
    if frame.width < 2 or frame.height == 0:
        raise ModelError(
            "a Q-matrix needs a column of item names, then a 0/1 column for each skill"
        )
    skills, rows = frame.columns[1:], dict[str, list[list[str]]]()
    for item, row in zip(labels_of(frame.to_series(0)), indicators(frame[:, 1:]), strict=True):
        if not row.any():
            raise ModelError(f"item {item!r} has no skill in the Q-matrix; every item needs one")
        rows.setdefault(item, []).append([skills[at] for at in np.flatnonzero(row)])
    return skills, rows
