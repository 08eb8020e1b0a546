"""From a column's values to their numbers, at a cost that suits both few rows and very many."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .frames import BATCH_CELLS, labels_of, refuse_first, refuse_gaps
from .names import Labels, Numbers

#: Up to this many rows, a dict is quicker than polars' calls.
_SHORT = 1000


def _by_slices[Scalar: np.generic](
    frame: pl.DataFrame, dtype: type[Scalar], compute: Callable[[pl.DataFrame], NDArray[Scalar]]
) -> NDArray[Scalar]:
    """A value for each row, computed in slices so that no other array is as long as the log."""
    values, step = np.empty(frame.height, dtype), max(BATCH_CELLS // 16, 1)
    for start in range(0, frame.height, step):
        values[start : start + step] = compute(frame.slice(start, step))
    return values


def _hashes(rows: pl.DataFrame) -> NDArray[np.uint64]:
    return rows.hash_rows().to_numpy()


def may_repeat(frame: pl.DataFrame) -> NDArray[np.bool_] | None:
    """The rows whose hash another row shares, if any does. Mostly none does."""
    hashes = _by_slices(frame, np.uint64, _hashes)
    hashes.sort()
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    del hashes
    if not repeated.size:
        return None
    shared = pl.Series(repeated).implode()
    return _by_slices(frame, np.bool_, lambda rows: rows.hash_rows().is_in(shared).to_numpy())


def number(column: pl.Series) -> tuple[pl.Series, Numbers]:
    """A column's distinct values in order of first appearance, and each row's place among them."""
    refuse_gaps(column)
    if column.dtype.is_nested() or column.dtype == pl.Object:
        refuse_first(column, column.is_not_null(), "a name or a number")
    if len(column) <= _SHORT and (column.dtype == pl.String or column.dtype.is_integer()):
        seen: dict[object, int] = {}
        codes = [seen.setdefault(value, len(seen)) for value in column.to_list()]
        return pl.Series(column.name, list(seen), column.dtype), np.array(codes, dtype=np.uint32)
    if column.dtype == pl.String:
        # Unlike a series' own cast, this one is parallel.
        cast = pl.all().cast(pl.Categorical(pl.Categories.random()))
        column = column.to_frame().lazy().select(cast).collect(engine="streaming").to_series()
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        distinct, places = number(column.to_physical())
        return distinct.cat.to(column.dtype).cast(pl.String), places
    distinct = column.unique(maintain_order=True)
    values = distinct.to_numpy() if column.dtype.is_integer() else np.array([-1])
    if values.min(initial=0) >= 0 and values.max(initial=0) < 4 * len(column) + 10**6:
        table = np.zeros(int(values.max(initial=0)) + 1, dtype=np.uint32)
        table[values] = np.arange(len(distinct))
        return distinct, _by_slices(
            column.to_frame(), np.uint32, lambda rows: table[rows.to_series().to_numpy()]
        )
    numbers = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return distinct, column.replace_strict(distinct, numbers).cast(pl.UInt32).to_numpy()


def labelled(column: pl.Series) -> Labels:
    """`number` of a column of names."""
    names, codes = number(column)
    return Labels(labels_of(names).to_list(), codes)
