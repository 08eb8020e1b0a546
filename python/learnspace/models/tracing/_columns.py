"""An ordered log as the columns of numbers that the core takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...data.codebook import Codebooks
from ...data.frames import Frame, column_names
from ...data.log import Log, Numbers
from ...data.names import quoted
from ...data.responses import Responses
from ...errors import DataError
from ...runtime import Floats
from ..static import Distributed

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


def read_log(
    frame: Responses | Frame,
    threads: int | None,
    *,
    levels: Codebooks | None = None,
    grouped: bool = False,
    extra: str | None = None,
) -> Responses:
    """Responses that keep a log, with the column `extra`. A frame has the usual names."""
    if isinstance(frame, Distributed) or hasattr(frame, "to_delayed"):
        raise DataError("a model of learning runs on one machine; pass the log as a polars frame")
    if isinstance(frame, Responses):
        if frame.log is None:
            raise DataError("a model of learning needs a log; use Responses.from_long")
        if frame.has_dont_know:
            raise DataError('a model of learning has no "don\'t know"; count those as wrong')
        return frame
    return Responses.from_long(
        frame,
        keep=[] if extra is None else [extra],
        group="group" if grouped and "group" in column_names(frame) else None,
        categories=levels,
        threads=threads,
    )


def log_of(responses: Responses) -> Log:
    assert responses.log is not None
    return responses.log


def columns_of(responses: Responses) -> Columns:
    """The columns that every model reads."""
    log = log_of(responses)
    order = np.zeros(0, np.int64) if log.order is None else log.order
    return Columns(log.person, order, log.answers, responses.weights)


def renumber(names: Sequence[str], codes: Numbers, known: Sequence[str], what: str) -> Numbers:
    """From positions among the log's `names` to positions among the model's `known` ones."""
    if list(names) == list(known):
        return codes
    places = {name: at for at, name in enumerate(known)}
    if foreign := [name for name in names if name not in places]:
        raise DataError(
            f"the log has the {what} {quoted(foreign)}, which the model lacks; filter those rows "
            "out, or fit a new model to this log"
        )
    return np.array([places[name] for name in names], dtype=np.uint32)[codes]


def same_answer(log: Log) -> list[pl.Series]:
    """The keys that the rows of one answer with several skills have in common."""
    others = [name for name in (log.roles.order, log.roles.instance) if name is not None]
    keys = [pl.Series(log.person), pl.Series(log.item), *(log.frame[name] for name in others)]
    return [key.alias(f"key{at}") for at, key in enumerate(keys)]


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
