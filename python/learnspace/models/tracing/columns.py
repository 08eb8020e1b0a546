"""An ordered log as the columns of numbers that the core takes."""

import secrets
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...data.log import Log
from ...data.names import Numbers
from ...data.responses import Responses
from ...errors import DataError, TooLargeError
from ...runtime import Floats, whole

MAX_SIMULATED_ROWS = 200_000_000
NONE: Numbers = np.zeros(0, dtype=np.uint32)


class Columns(NamedTuple):
    """`weights` and `group` go by person and the rest by row. An empty column is 0 throughout."""

    person: Numbers
    order: NDArray[np.int64]
    answer: NDArray[np.int8]
    weights: Floats
    item: Numbers = NONE
    skill: Numbers = NONE
    resource: Numbers = NONE
    group: Numbers = NONE


def log_of(responses: Responses) -> Log:
    if responses.log is None:
        raise DataError(
            "this needs the log on one machine; on a cluster there are fit, log_likelihood, "
            "standard_errors, predict and mastery"
        )
    return responses.log


def columns_of(responses: Responses) -> Columns:
    """The columns that every model reads."""
    log = log_of(responses)
    order = np.zeros(0, np.int64) if log.order is None else log.order
    return Columns(log.person, order, log.answers, responses.weights)


def keys_of(log: Log) -> pl.DataFrame:
    """The columns that tell the rows of a log apart, under the caller's names."""
    roles = log.roles
    names = (roles.person, roles.order, roles.item, roles.skill, roles.correct)
    columns = dict.fromkeys(name for name in names if name is not None)
    return pl.DataFrame(
        [
            log.frame[name] if name in log.frame else log.people.gather(log.person).alias(name)
            for name in columns
        ]
    )


def per_answer(log: Log, chance: Floats, summary: pl.Expr) -> Floats:
    """Gives all the rows of an answer with several skills one `summary` of their `chance`."""
    if log.is_tag is None:
        return chance
    others = (log.frame[name] for name in (log.roles.order, log.roles.instance) if name)
    keys = {f"key{at}": key for at, key in enumerate([log.person, log.item, *others])}
    table = pl.DataFrame({**keys, "chance": chance})
    return table.select(summary.over(list(keys))).to_series().to_numpy()


def schedule(n: int, length: int, width: int, seed: int | None) -> tuple[Columns, Numbers, int]:
    """An empty log of `n` people by `length` times by `width` rows, each row's place in that
    width, and the seed to use."""
    n, length = whole("n", n), whole("length", length, 1)
    if n * length * width > MAX_SIMULATED_ROWS:
        raise TooLargeError(f"{n * length * width:,} rows pass the limit of {MAX_SIMULATED_ROWS:,}")
    person, order, place = np.indices((n, length, width), dtype=np.uint32).reshape(3, -1)
    log = Columns(person, order.astype(np.int64), np.full(len(person), -1, np.int8), np.ones(n))
    return log, place, secrets.randbits(63) if seed is None else whole("seed", seed)
