"""From columns and single values to positions among an item's levels."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError, ModelError
from .frames import BATCH_CELLS, Frame, labels_of, refuse_first, to_frame, with_index

type Codes = NDArray[np.int8]
BINARY = ("0", "1")
#: Up to this many rows, the calls on a column cost more than its values do.
_SHORT = 20_000
_PLAIN = frozenset(
    {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64}
    | {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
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


def _is_skill(column: pl.Series) -> bool:
    return set(column) <= {0, 1, "0", "1"}


def read_skill_map(qmatrix: Frame) -> tuple[list[str], dict[str, list[list[str]]]]:
    """A Q-matrix's skills, and for each item the skills of each of its rows."""
    indexed, index = with_index(qmatrix, "item")
    frame = to_frame(indexed)
    # An index names the items unless a column does.
    has_text = frame.dtypes[1:2] == [pl.String]
    if index is not None and has_text and not _is_skill(frame.to_series(1)):
        frame = frame[:, 1:]
    # Two items may be called 0 and 1, in that order.
    first = frame.to_series(0) if frame.width > 1 else pl.Series()
    if _is_skill(first) and labels_of(first).to_list() not in (["0"], ["1"], ["0", "1"]):
        raise ModelError(
            "a Q-matrix needs a column of item names, then a 0/1 column for each skill"
        )
    skills, rows = frame.columns[1:], dict[str, list[list[str]]]()
    for item, row in zip(
        labels_of(first), indicators(pl.DataFrame(frame.get_columns()[1:])).tolist(), strict=True
    ):
        if not any(row):
            raise ModelError(f"item {item!r} has no skill in the Q-matrix; every item needs one")
        rows.setdefault(item, []).append(list(compress(skills, row)))
    return skills, rows
