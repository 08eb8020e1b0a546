"""The one reader of times: numbers, dates, and dates as people write them."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError
from ..runtime import Floats
from .frames import refuse_first, refuse_gaps, series_of

#: One time, as a caller may give it. A number is seconds.
type Time = float | str | date | timedelta | np.datetime64

EXPECTED = "a number or a date like the others; see date_format="
_YEAR_LAST = r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_NAMED_MONTHS = ["%d %B %y", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_CLOCKS = [" %H:%M:%S%.f", "", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M:%S %p", " %I:%M %p"]
_CLOCKS += [" %H:%M%#z"]
_TICKS_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}


class Times(NamedTuple):
    """A column of times, in the two forms that models use.

    Attributes:
        order: Integers that compare exactly as the times do.
        seconds: Since 1970 in UTC, which a date without a zone is taken to be in. Numbers stay.
    """

    order: NDArray[np.int64]
    seconds: Floats


def _is_day_first(columns: Iterable[pl.Series]) -> bool:
    """Reads on until a number above 12 settles it."""
    example = None
    for column in columns:
        parts = column.str.extract_groups(_YEAR_LAST).struct.unnest()
        first, second = (parts.to_series(at).cast(pl.Int8) for at in (0, 2))
        if (first > 12).any() or (second > 12).any():
            return bool((first > 12).any())
        example = example or column.filter(first != second).first()
    if example is None:
        return True
    raise DataError(
        f"the date {example!r} could have its day or its month first; pass date_format=, such as "
        '"%d/%m/%Y" or "%m/%d/%Y %H:%M", to read_responses or Responses.from_long'
    )


def formats_of(example: str, columns: Iterable[pl.Series]) -> list[str]:
    """The formats of a column of dates that begins with `example`, or none for numbers."""
    if re.match(r"\d{4}([/.-])\d{1,2}\1\d", example):
        dates = [f"%Y{example[4]}%m{example[4]}%d"]
    elif found := re.match(_YEAR_LAST, example):
        fields = ["%d", "%m"] if found[2] == "." or _is_day_first(columns) else ["%m", "%d"]
        dates = [found[2].join([*fields, year]) for year in ("%y", "%Y")]
    elif re.search("[A-Za-z]{3}", example):
        dates = _NAMED_MONTHS
    else:
        return []
    return [day + clock for clock, day in product(_CLOCKS, dates)]


def parse_dates(column: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Each text under the first format that fits it, or null. Times with a zone become UTC."""
    text = column.str.strip_chars()
    if len(formats) > 1:
        text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(" ?(UTC|GMT)$", "")
    times = pl.Series(column.name, dtype=pl.Datetime("us")).extend_constant(None, len(column))
    for form in formats:
        try:
            found = text.str.to_datetime(form, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise DataError(f"date_format {form!r} cannot be used: {error}") from None
        times = times.fill_null(found.dt.replace_time_zone(None))
        if times.null_count() == column.null_count():
            break
    return times


def _from_text(column: pl.Series, date_format: str | None) -> pl.Series:
    text = column.str.strip_chars()
    formats = [date_format] if date_format else formats_of(text[0] if len(text) else "", [text])
    if formats:
        values = parse_dates(text, formats)
    elif (values := text.cast(pl.Int64, strict=False)).has_nulls():
        values = text.cast(pl.Float64, strict=False).fill_nan(None)
    refuse_first(column, values.is_null(), EXPECTED)
    return values


def read_times(column: pl.Series, date_format: str | None = None) -> Times:
    """Reads numbers, dates, durations or texts of these. A gap is refused with its row."""
    refuse_gaps(column)
    if column.dtype in (pl.String, pl.Categorical):
        column = _from_text(column.cast(pl.String), date_format)
    kind = column.dtype
    if isinstance(kind, pl.Datetime | pl.Duration):
        ticks = _TICKS_A_SECOND[kind.time_unit]
    elif kind in (pl.Date, pl.Time):
        ticks = 1 / 86_400 if kind == pl.Date else 1e9
    else:
        ticks = 1
        if not (kind.is_numeric() or kind in (pl.Boolean, pl.Enum)):
            refuse_first(column, column.is_not_null(), EXPECTED)
    values = column if kind.is_decimal() else column.to_physical()
    seconds = values.cast(pl.Float64)
    refuse_first(column, ~seconds.is_finite(), EXPECTED)
    if not values.dtype.is_integer() or values.dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        values = values.rank("dense")
    return Times(values.cast(pl.Int64).to_numpy(), seconds.to_numpy() / ticks)


def seconds_of(time: Time, argument: str = "at") -> float:
    """One time, on the scale of `Times.seconds`."""
    if isinstance(time, datetime) and time == time:
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, numbers.Real) and not isinstance(time, bool) and math.isfinite(time):
        return float(time)
    if isinstance(time, str | date | timedelta | np.datetime64):
        given = np.array([time]) if isinstance(time, np.datetime64) else [time]
        try:
            return float(read_times(series_of(argument, given)).seconds[0])
        except DataError:
            pass
    raise DataError(
        f"{argument} must be a datetime, a date such as '2024-01-31', or seconds, got {time!r}"
    )
