"""What the models of learning share."""

import json
import secrets
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ... import _core
from ...data.frames import Frame
from ...data.log import Log, Numbers
from ...data.responses import Responses
from ...errors import ModelError, TooLargeError
from ...runtime import Floats, Run, whole
from ..base import Model
from ._columns import Columns
from .validation import ForecastScores, cross_validate

MAX_SIMULATED_ROWS = 200_000_000


@dataclass(frozen=True)
class Bound:
    """A log that is bound to a model, as `Fit` uses it."""

    core: Any
    run: Run

    def expect(self, model: Any, run: Run) -> tuple[float, Floats]:
        log_likelihood, counts = self.core.expect(model, run)
        return log_likelihood, np.array(counts)

    def saturated(self) -> tuple[float | None, str | None]:
        return None, "a log over time is no table of patterns"

    def has_repeats(self) -> bool:
        return True

    def problem(self, model: Any, method: str, constraints: str, smoothing: float) -> Any:
        if method != "ml":
            raise ModelError(f'a model of learning is fitted by "ml" alone, not by {method!r}')
        return self.core.problem(model, constraints, smoothing, self.run)


class ModelOverTime(Model):
    """A model of an ordered log."""

    _compiled: Any

    @property
    @abstractmethod
    def core(self) -> _core.Tracing | _core.Chain: ...

    @abstractmethod
    def _columns(self, responses: Responses) -> Columns:
        """The log by positions in this model."""

    @property
    @abstractmethod
    def checked_items(self) -> tuple[str, ...]:
        """What the checks take for items: the rows of `Fit.items`."""

    @abstractmethod
    def simulate(self, n: int, seed: int | None = None) -> pl.DataFrame:
        """A log of `n` new people."""

    def completed(self, responses: Responses) -> ModelOverTime:
        """This model, with any names that it has left open taken from the log."""
        return self

    def families(self, log: Log) -> tuple[list[str], Numbers] | None:
        """What the log's items are instances of, and each row's, if the model has such a thing."""
        return None

    @abstractmethod
    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """A row for each of the log's, with the `chance` of a right answer before it is seen."""

    @classmethod
    def from_core(cls, core: Any) -> Self:
        self = cls.__new__(cls)
        self._compiled = core
        return self

    @cached_property
    def spec(self) -> Any:
        return json.loads(self.core.spec())

    @cached_property
    def fingerprint(self) -> str:
        return str(json.loads(self.to_json())["checksum"])

    def bind(self, responses: Responses, run: Run) -> Bound:
        return Bound(self.core.bind(self._columns(responses), run), run)

    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Self, list[str]]:
        return self, []

    def _means(self, *kinds: str) -> pl.DataFrame:
        """For each owner of parameters, its mean value of each kind, or 0 if it has none."""
        return (
            self.labels.with_columns(value=self.values)
            .drop_nulls("item")
            .group_by("item", maintain_order=True)
            .agg(
                pl.col("value").filter(pl.col("parameter") == kind).mean().fill_null(0).alias(kind)
                for kind in kinds
            )
        )

    def cross_validate(
        self,
        responses: Responses | Frame,
        folds: int = 5,
        *,
        seed: int = 0,
        threads: int | None = None,
        **options: Any,
    ) -> ForecastScores:
        """How well the answers of learners who were left out of the fit are predicted.

        The learners are split into `folds` at random. Each answer is predicted from the learner's
        earlier ones, by the `predictive` model of a fit to the other folds. `options` go to `fit`.
        """
        responses = self.read(responses, threads)
        model = self.for_fitting(responses, {})[0]
        return cross_validate(model, responses, folds, seed, threads, options)


def simulation(n: int, length: int, width: int, seed: int | None) -> tuple[Columns, Any, int]:
    """An empty log of `n` people by `length` times by `width` rows, each row's place in that
    width, and the seed to use."""
    n, length = whole("n", n), whole("length", length, 1)
    if n * length * width > MAX_SIMULATED_ROWS:
        raise TooLargeError(f"{n * length * width:,} rows pass the limit of {MAX_SIMULATED_ROWS:,}")
    person, order, place = np.indices((n, length, width), dtype=np.uint32).reshape(3, -1)
    log = Columns(person, order.astype(np.int64), np.full(len(person), -1, np.int8), np.ones(n))
    return log, place, secrets.randbits(63) if seed is None else whole("seed", seed)
