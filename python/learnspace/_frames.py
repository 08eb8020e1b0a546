"""From what users hold to polars frames and columns of categories."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress
from typing import Any, TypeAlias, cast
from unicodedata import is_normalized

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .errors import DataError, LearnspaceError, ModelError

#: A polars frame (eager or lazy), a pandas frame, a mapping of columns or a 2-D array.
Frame: TypeAlias = Any
Codes: TypeAlias = NDArray[np.int8]
BINARY = ("0", "1")
#: The cells in one batch of a table that is not in memory.
BATCH_CELLS = 1 << 24
#: Up to this many rows, the calls on a column cost more than its values do.
_SHORT = 20_000
_PLAIN = frozenset(
    {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64}
    | {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)
_first_row = ContextVar("first_row", default=0)


class Batches(ABC):
    """A table that can be read in order, any number of times, without being in memory."""

    columns: list[str]

    @abstractmethod
    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """One or more batches of the given columns."""


@contextmanager
def rows_from(first: int) -> Iterator[None]:
    """Makes errors count a batch's rows from `first`."""
    token = _first_row.set(first)
    try:
        yield
    finally:
        _first_row.reset(token)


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
    return str(value).removesuffix(".0") if is_float else str(value)


def by_name(given: Any) -> Any:
    """A mapping, or a pandas series with labels, as a dict by name. Anything else as it is."""
    is_labelled = hasattr(given, "iloc") and not _is_counting(given.index)
    if is_labelled or isinstance(given, Mapping):
        check_distinct(names := names_of(given.keys()), ModelError)
        return dict(zip(names, (value for _, value in given.items()), strict=True))
    return given


def _is_counting(index: Any) -> bool:
    return index.name is None and list(index) == list(range(len(index)))


def with_index(frame: Frame, default: str) -> tuple[Frame, str | None]:
    """A pandas frame whose index holds names, with those as its first column, and that column."""
    if not hasattr(frame, "iloc") or hasattr(frame, "to_delayed") or frame.index.nlevels > 1:
        return frame, None
    name = default if frame.index.name is None else str(frame.index.name)
    if name in column_names(frame) or (frame.index.name is None and frame.index.dtype.kind in "iu"):
        return frame, None
    return frame.reset_index(names=name), name


def names_of(values: Iterable[object], what: str = "items") -> list[str]:
    """Names as text. A lone text is refused, because it would be read letter by letter."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a collection of names, got {values!r}")
    return list(map(name_of, values))


def check_distinct(names: Sequence[str], error: type[LearnspaceError] = DataError) -> None:
    if len(set(names)) < len(names):
        twice = (name for name, times in Counter(names).items() if times > 1)
        raise error(f"names must be distinct, but these occur twice: {quoted(twice)}")


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or is_lazy(value) or hasattr(value, "iloc")


def is_lazy(value: object) -> bool:
    return isinstance(value, pl.LazyFrame | Batches)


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
        values = values.to_numpy(dtype=object, na_value=None).tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise DataError(f"column {name!r} must be a list with a value a row, got {values!r}")
    values = list(values)
    if len(kinds := set(map(type, values)) - {type(None)}) == 1 and kinds <= {str, int, bool}:
        return pl.Series(name, values, strict=False)
    values = [None if str(value) == "<NA>" or value != value else value for value in values]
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


def _chosen(frame: Frame, columns: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """All of a table's columns, and those of them that are asked for."""
    present = column_names(frame)
    check_distinct(present)
    columns = present if columns is None else list(dict.fromkeys(columns))
    if absent := set(columns) - set(present):
        absent_in_order = (name for name in columns if name in absent)
        raise DataError(f"no column for {quoted(absent_in_order)}; there are {quoted(present)}")
    return present, columns


def batches_of(frame: Frame, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    """The given `columns` of a lazy table in one or more batches, in order."""
    present, columns = _chosen(frame, columns)
    if isinstance(frame, Batches):
        yield from frame.read(columns)
        return
    places = {name: at for at, name in enumerate(present)}
    chosen = frame.select(pl.nth([places[name] for name in columns]))
    batches = chosen.collect_batches(chunk_size=max(BATCH_CELLS // max(len(columns), 16), 1))
    yield next(batches, pl.DataFrame(schema=chosen.collect_schema()))
    yield from batches


def joined(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Batches as one frame. Those of different files may differ in their types."""
    return pl.concat(batches, how="vertical_relaxed")


def compacted(frame: Frame, columns: Sequence[str], labels: Sequence[str]) -> pl.DataFrame:
    """Columns of a lazy table, of which the `labels` take four bytes a row at most if they can."""
    kinds = {name: pl.Categorical(pl.Categories.random()) for name in labels}

    def compact(column: pl.Series) -> pl.Series:
        if column.name not in kinds:
            return column
        if column.dtype.is_signed_integer():
            return column.shrink_dtype()
        return column.cast(kinds[column.name]) if column.dtype == pl.String else column

    return joined(pl.DataFrame(list(map(compact, batch))) for batch in batches_of(frame, columns))


def to_frame(
    frame: Frame, columns: Sequence[str] | None = None, names: Sequence[str] | None = None
) -> pl.DataFrame:
    """The given `columns` of any table, or all. A bare array's columns are called `names`."""
    if is_lazy(frame):
        return joined(batches_of(frame, columns))
    if is_frame(frame) or isinstance(frame, Mapping):
        present, columns = _chosen(frame, columns)
        if isinstance(frame, pl.DataFrame):
            return frame if columns == present else pl.DataFrame([frame[name] for name in columns])
        keys = dict(zip(present, frame, strict=True))
        series = [_series(name, frame[keys[name]]) for name in columns]
        if len({len(column) for column in series}) > 1:
            raise DataError("the columns have different lengths")
        return pl.DataFrame(series)
    if isinstance(frame, str | os.PathLike):
        raise DataError(f"expected a frame, got {frame!r}; read a file with read_responses")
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
    if array.dtype.kind in "biuf" and array.size:
        return to_frame(pl.DataFrame(array, list(names), orient="row"), columns)
    return to_frame(dict(zip(names, array.T, strict=True)), columns)


def refuse_first(column: pl.Series, bad: pl.Series, expected: str) -> None:
    """Raises an error that names the first row where `bad` holds, if there is one."""
    if bad.any():
        row = bad.arg_true()[0]
        raise DataError(
            f"column {column.name!r}, row {_first_row.get() + row} (counted from 0) holds "
            f"{column[row]!r}; expected {expected}"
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


def _plain_categories(table: pl.DataFrame, levels: Sequence[str]) -> Codes | None:
    """A row for each column, by way of numpy, if all hold nothing but positions among `levels`.

    Numpy's calls cost a tenth of polars'. But it holds gaps as floats, so long columns with gaps
    are quicker in polars.
    """
    n = len(levels)
    kinds = set(map(type, table.dtypes))
    if level_numbers(levels) != list(range(n)) or not kinds <= _PLAIN:
        return None
    if pl.Boolean in kinds and (n != 2 or any(one.has_nulls() for one in table)):
        return None
    if table.height > _SHORT and any(one.has_nulls() or one.dtype.is_float() for one in table):
        return None
    # A whole frame would be converted by polars' threads, which a forked child lacks.
    arrays = [column.to_numpy() for column in table]
    values = arrays[0][None] if len(arrays) == 1 else np.array(arrays)
    if values.dtype.kind != "f":
        is_valid = values.view(f"u{values.itemsize}").max(initial=0) < n
        return np.ascontiguousarray(values, np.int8) if is_valid else None
    is_missing = np.isnan(values)
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8, order="C")
    if not (((codes == values) & (codes.view(np.uint8) < n)) | is_missing).all():
        return None
    codes |= -is_missing.view(np.int8)
    return codes


def all_categories(table: pl.DataFrame, levels: Sequence[str] = BINARY) -> Iterable[Codes]:
    """`categories_of` each column. A small table is read in one piece."""
    is_small = table.width and table.height * table.width <= 32 * _SHORT
    plain = _plain_categories(table, levels) if is_small else None
    return (categories_of(column, levels) for column in table) if plain is None else plain


def categories_of(column: pl.Series, levels: Sequence[str] = BINARY) -> Codes:
    """Each answer's position among `levels`, and -1 where it is missing.

    A text names a level. A number does too if the levels are numbers, and is a position otherwise.
    """
    dtype, n = column.dtype, len(levels)
    numbers = level_numbers(levels)
    if (plain := _plain_categories(column.to_frame(), levels)) is not None:
        return cast(Codes, plain[0])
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
    elif isinstance(dtype, pl.Categorical | pl.Enum):
        # Only the distinct values are made text, which takes 16 bytes each.
        distinct = column.unique().drop_nulls()
        places = distinct.cast(pl.String).replace_strict(
            list(levels), list(range(n)), default=None, return_dtype=pl.Int8
        )
        at = distinct.to_physical().to_numpy().astype(int)
        table = pl.Series(dtype=pl.Int8).extend_constant(None, at.max() + 1).scatter(at, places)
        pieces = column.to_physical().to_frame().iter_slices(BATCH_CELLS)
        codes = pl.concat(table.gather(piece.to_series()) for piece in pieces)
        refuse_first(column, codes.is_null() & column.is_not_null(), expected)
    elif dtype.is_numeric() or dtype == pl.String:
        keys = [float(number) for number in numbers] if dtype.is_numeric() else list(levels)
        named = column.cast(pl.Float64 if dtype.is_numeric() else pl.String)
        codes = named.replace_strict(keys, list(range(n)), default=None, return_dtype=pl.Int8)
        refuse_first(column, codes.is_null() & column.is_not_null(), expected)
    else:
        refuse_first(column, column.is_not_null(), expected)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def indicators(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """A frame of 0 and 1 without gaps, as a matrix."""
    matrix = np.empty((frame.height, frame.width), dtype=bool)
    for at, codes in enumerate(all_categories(frame)):
        if codes.min(initial=0) < 0:
            refuse_first(frame.to_series(at), pl.Series(codes < 0), "0 or 1")
        matrix[:, at] = codes
    return matrix


def labels_of(column: pl.Series) -> pl.Series:
    """A column of names as text, without gaps."""
    if (filled := column.fill_nan(None) if column.dtype.is_float() else column).has_nulls():
        refuse_first(column, filled.is_null(), "a name")
    text = column if column.dtype == pl.String else column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _holds_no_names(column: pl.Series) -> bool:
    return column.dtype != pl.String and len(column) > 2 and set(column) <= {0, 1}


def read_skill_map(qmatrix: Frame) -> tuple[list[str], dict[str, list[list[str]]]]:
    """A Q-matrix's skills, and for each item the skills of each of its rows."""
    indexed, index = with_index(qmatrix, "item")
    frame = to_frame(indexed)
    if index is not None and frame.width > 1 and frame.dtypes[1] == pl.String:
        frame = frame[:, 1:]
    if frame.width < 2 or frame.height == 0 or _holds_no_names(frame.to_series(0)):
        raise ModelError(
            "a Q-matrix needs a column of item names, then a 0/1 column for each skill"
        )
    skills, rows = frame.columns[1:], dict[str, list[list[str]]]()
    first, *others = frame
    for item, row in zip(labels_of(first), indicators(pl.DataFrame(others)).tolist(), strict=True):
        if not any(row):
            raise ModelError(f"item {item!r} has no skill in the Q-matrix; every item needs one")
        rows.setdefault(item, []).append(list(compress(skills, row)))
    return skills, rows
