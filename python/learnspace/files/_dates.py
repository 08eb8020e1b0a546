"""The order of a log's rows, from numbers or from dates as people write them."""

import re
from collections.abc import Iterable
from itertools import product

import polars as pl

from ..errors import DataError
from ._cells import refuse

_YEAR_LAST = r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_NAMED_MONTHS = ["%d %B %y", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_TIMES = [" %H:%M:%S%.f", "", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M:%S %p", " %I:%M %p"]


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
        '"%d/%m/%Y" or "%m/%d/%Y %H:%M"'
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
    return [date + time for time, date in product(_TIMES, dates)]


def parse(column: pl.Series, rows: pl.Series, formats: list[str]) -> pl.Series:
    """Each cell under the first format that fits it. Times with a zone become UTC."""
    text = column.str.strip_chars()
    if len(formats) > 1:
        text = text.str.replace(r"(\d)T(\d)", "${1} ${2}")
    times = pl.Series(column.name, dtype=pl.Datetime("us")).extend_constant(None, len(column))
    for form in formats:
        found = text.str.to_datetime(form, time_unit="us", strict=False)
        times = times.fill_null(found.dt.replace_time_zone(None))
        if not times.has_nulls():
            break
    refuse(column, rows, times.is_null(), "a number or a date like the others; see date_format=")
    return times
