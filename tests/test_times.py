"""A time means the same in every form."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

import learnspace as ls
from learnspace.data.times import seconds_of

DAYS = [datetime(2024, 2, 13), datetime(2024, 1, 31), datetime(2024, 3, 1)]
SECONDS = [day.replace(tzinfo=UTC).timestamp() for day in DAYS]


def log_of(times, **options):
    frame = {"person": [1] * 3, "item": list("abc"), "correct": [1] * 3, "when": times}
    return ls.Responses.from_long(frame, time="when", **options).log


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        SECONDS,
        [str(int(second)) for second in SECONDS],
        [day.date() for day in DAYS],
        np.array(DAYS, "datetime64[s]"),
        np.array(DAYS, "datetime64[D]"),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS).dt.cast_time_unit("ns"),
        *(
            [day.strftime(form) for day in DAYS]
            for form in ("%m/%d/%Y", "%d/%m/%y", "%d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%F %T UTC")
        ),
    ],
)
def test_every_form_gives_the_same_order_and_seconds(times):
    log = log_of(times)
    assert np.argsort(log.order).tolist() == [1, 0, 2]
    assert log.times.seconds == pytest.approx(SECONDS, abs=1e-3)


def test_unclear_dates_need_a_format():
    days = ["01/10/2024", "02/05/2024", "03/01/2024"]
    with pytest.raises(ls.DataError, match="date_format="):
        _ = log_of(days).order
    assert np.argsort(log_of(days, date_format="%d/%m/%Y").order).tolist() == [2, 1, 0]


def test_one_time_is_on_the_scale_of_a_column():
    shifted = datetime(2024, 2, 13, 2, tzinfo=timezone(timedelta(hours=2)))
    for at in (DAYS[0], date(2024, 2, 13), shifted, "2024-02-13", np.datetime64("2024-02-13")):
        assert seconds_of(at) == SECONDS[0]
    for at in ("soon", float("nan"), pd.NaT, [1]):
        with pytest.raises(ls.DataError, match="at must be"):
            seconds_of(at)
