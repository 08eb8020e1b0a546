"""From what users hold to polars frames."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from ..errors import DataError
from .names import check_distinct, name_of, names_of, quoted

#: A polars frame (eager or lazy), a pandas frame, a mapping of columns or a 2-D array.
type Frame = Any
#: The cells in one batch of a table that is not in memory.
BATCH_CELLS = 1 << 24
#: The cells of a table whose reading costs less than the calls do.
_SMALL = 100_000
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


def first_row() -> int:
    """The number that errors give to the first row of the batch that is being read."""
    return _first_row.get()


def with_index(frame: Frame, default: str) -> tuple[Frame, str | None]:
    """A pandas frame whose index holds names, with those as its first column, and that column."""
    if not _is_pandas(frame) or hasattr(frame, "to_delayed") or frame.index.nlevels > 1:
        return frame, None
    name = default if frame.index.name is None else str(frame.index.name)
    if name in column_names(frame) or (frame.index.name is None and frame.index.dtype.kind in "iu"):
        return frame, None
    return frame.reset_index(names=name), name


def _is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc") and hasattr(value, "columns")


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or is_lazy(value) or _is_pandas(value)


def is_lazy(value: object) -> bool:
    return isinstance(value, pl.LazyFrame | Batches)


def column_names(frame: Frame) -> list[str]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema().names()
    if isinstance(frame, Mapping):
        return names_of(frame)
    if _is_pandas(frame):
        return names_of(frame.columns.tolist())
    return list(frame.columns) if isinstance(frame, Batches) else []


def _from_array(name: str, values: Any) -> pl.Series:
    """A copy, because polars would share memory that the caller may write to."""
    is_masked = isinstance(values, np.ma.MaskedArray)
    if hasattr(values, "to_numpy"):
        values = values.to_numpy()
    array = np.ma.filled(values.astype(float), np.nan) if is_masked else np.array(values)
    if array.ndim != 1:
        raise DataError(f"column {name!r} must have a value a row, got the shape {array.shape}")
    if array.dtype.kind in "Mm" and np.datetime_data(array.dtype)[0] not in ("ms", "us", "ns"):
        array = array.astype(f"{array.dtype.kind}8[us]")
    return pl.Series(name, array)


def series_of(name: str, values: Any) -> pl.Series:
    """One column of any table."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(kind := getattr(values, "dtype", None), np.dtype) and kind.kind in "biufMm":
        return _from_array(name, values)
    if hasattr(values, "iloc"):
        values = values.to_numpy(dtype=object, na_value=None).tolist()
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise DataError(f"column {name!r} must be a list with a value a row, got {values!r}")
    values = list(values)
    if len(kinds := set(map(type, values)) - {type(None)}) == 1 and kinds <= {str, int, bool}:
        return pl.Series(name, values, strict=False)
    if odd := [kind for kind in kinds if issubclass(kind, list | tuple | Set | dict | np.ndarray)]:
        raise DataError(f"column {name!r} must have one value a row, got a {odd[0].__name__}")
    # Polars would put the number in the place of a member such as `SKIPPED`.
    members = (one for one in values if isinstance(one, Enum) and not isinstance(one, int))
    if member := next((one for one in members if not isinstance(one.value, str)), None):
        raise DataError(f"column {name!r} holds {member!r}; expected numbers, texts or None")
    # Polars gives a whole column the type of a numpy number that comes first.
    values = [
        value.item() if isinstance(value, np.number | np.bool_) else value for value in values
    ]
    values = [None if str(value) == "<NA>" or value != value else value for value in values]
    if len({isinstance(value, str) for value in values if value is not None}) > 1:
        plain = (int(value) if isinstance(value, bool) else value for value in values)
        values = [None if value is None else name_of(value) for value in plain]
    return pl.Series(name, values, strict=False)


def _pandas_columns(frame: Frame, n_wanted: int) -> Frame:
    """The columns by name. Pandas takes longer to hand out one than to copy a small frame."""
    if n_wanted < 8 or frame.size > _SMALL:
        return frame
    places: dict[object, list[int]] = {}
    for at, kind in enumerate(frame.dtypes.tolist()):
        places.setdefault(kind, []).append(at)
    names, columns = frame.columns.tolist(), dict[object, object]()
    for kind, own in places.items():
        if isinstance(kind, np.dtype) and kind.kind in "biuf":
            block = frame if len(places) == 1 else frame.take(own, axis=1)
            columns.update(zip((names[at] for at in own), block.to_numpy().T, strict=True))
        else:
            columns.update((names[at], frame[names[at]]) for at in own)
    return columns


def _chosen(frame: Frame, columns: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """All of a table's columns, and those of them that are asked for."""
    present = column_names(frame)
    check_distinct(present)
    columns = present if columns is None else list(dict.fromkeys(columns))
    if absent := set(columns) - set(present):
        absent_in_order = (name for name in columns if name in absent)
        raise DataError(f"no column for {quoted(absent_in_order)}; there are {quoted(present)}")
    return present, columns


def columns_of(table: pl.DataFrame, names: list[str]) -> list[pl.Series]:
    """Columns by their literal names."""
    if table.columns[: len(names)] == names:
        return table.get_columns()[: len(names)]
    return [table.get_column(name) for name in names]


def batches_of(frame: Frame, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    """The given `columns` of a lazy table in one or more batches, in order."""
    present, columns = _chosen(frame, columns)
    if isinstance(frame, Batches):
        yield from frame.read(columns)
        return
    places = {name: at for at, name in enumerate(present)}
    chosen = frame.select(pl.nth([places[name] for name in columns]))
    batches = chosen.collect_batches(chunk_size=max(BATCH_CELLS // max(len(columns), 16), 1))
    first = next(batches, None)
    yield pl.DataFrame(schema=chosen.collect_schema()) if first is None else first
    yield from batches


def joined(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Batches as one frame. Those of different files may differ in their types."""
    frames = list(batches)
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")


def compacted(frame: Frame, columns: Sequence[str], labels: Sequence[str]) -> pl.DataFrame:
    """Columns of a lazy table, of which the `labels` take four bytes a row at most if they can."""
    kinds = {name: pl.Categorical(pl.Categories.random()) for name in labels}

    def compact(batch: pl.DataFrame) -> pl.DataFrame:
        def narrowed(column: pl.Series) -> pl.Series:
            is_number = column.name in kinds and column.dtype.is_signed_integer()
            return column.shrink_dtype() if is_number else column

        casts = [
            pl.nth(at).cast(kinds[column.name])
            for at, column in enumerate(batch)
            if column.name in kinds and column.dtype == pl.String
        ]
        # Unlike a series' own cast, this one is parallel.
        batch = batch.lazy().with_columns(casts).collect(engine="streaming") if casts else batch
        return pl.DataFrame(list(map(narrowed, batch)))

    return joined(map(compact, batches_of(frame, columns)))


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
        cells = frame if isinstance(frame, Mapping) else _pandas_columns(frame, len(columns))
        series = [series_of(name, cells[keys[name]]) for name in columns]
        if len({len(column) for column in series}) > 1:
            raise DataError("the columns have different lengths")
        return pl.DataFrame(series)
    if isinstance(frame, str | os.PathLike):
        raise DataError(f"expected a frame, got {frame!r}; read a file with read_responses")
    if not isinstance(frame, Sequence) and not hasattr(frame, "__array__"):
        raise DataError(f"expected a frame, a mapping of columns or an array, got {frame!r:.80}")
    if names is None:
        raise DataError(
            f"expected a frame with named columns, got {type(frame).__name__}. Columns are matched "
            "by name, so a bare array needs items=, as in Responses(array, items=[...])"
        )
    if isinstance(frame, np.ma.MaskedArray):
        frame = np.ma.filled(frame.astype(float), np.nan)
    array = np.asarray(frame) if isinstance(frame, np.ndarray) else np.array(frame, dtype=object)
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
            f"column {column.name!r}, row {first_row() + row} (counted from 0) holds "
            f"{column[row]!r}; expected {expected}",
            rows=(first_row() + row,),
        )


def without_nan(column: pl.Series) -> pl.Series:
    """A column with null for NaN. Looking for one costs a tenth of replacing none."""
    return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column


def refuse_gaps(column: pl.Series, expected: str = "a value in every row") -> None:
    """Raises an error that names the first null or NaN, if there is one."""
    if (known := without_nan(column)).has_nulls():
        refuse_first(column, known.is_null(), expected)


def labels_of(column: pl.Series) -> pl.Series:
    """A column of names as text, without gaps."""
    refuse_gaps(column, "a name")
    if isinstance(column.dtype, pl.Struct):
        refuse_first(column, column.is_not_null(), "a name")
    if column.dtype.is_float() and len(column):
        distinct = column.unique()
        return column.replace_strict(distinct, pl.Series(names_of(distinct.to_numpy())))
    return text_of(column, "a name")


def text_of(column: pl.Series, expected: str) -> pl.Series:
    """A column as text. One that has no such form is refused."""
    try:
        return column if column.dtype == pl.String else column.cast(pl.String)
    except pl.exceptions.PolarsError:
        refuse_first(column, column.is_not_null(), expected)
        return pl.Series(column.name, [None] * len(column), pl.String)


def split(frame: pl.DataFrame, places: pl.Series, n: int) -> list[pl.DataFrame]:
    """The rows for each place from 0 to `n - 1`."""
    ordered = frame[np.argsort(places.to_numpy(), kind="stable")]
    sizes = np.bincount(places.to_numpy().astype(np.intp), minlength=n).tolist()
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    return [ordered.slice(start, size) for start, size in zip(starts, sizes, strict=True)]


def dealt_by_person(frame: pl.DataFrame, person: str, n: int) -> list[pl.DataFrame]:
    """Deals rows out so that a person always goes to the same place, whatever their type."""
    return split(frame, frame[person].cast(pl.String).str.strip_suffix(".0").hash() % n, n)
