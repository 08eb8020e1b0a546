"""What every model over time offers, and what the checks and cross-validation need of it."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np
import polars as pl

from ... import _core
from ...data.frames import Frame
from ...data.log import Log
from ...data.names import Labels
from ...data.responses import Responses
from ...estimate.validation import Forecasts, ForecastScores
from ...runtime import Run
from ..base import Model
from .columns import keys_of, log_of
from .learners import Learner


class ModelOverTime(Model):
    """A model of an ordered log."""

    @abstractmethod
    def case(self, responses: Responses, run: Run) -> tuple[tuple[str, ...], _core.Case]:
        """For the checks: what they take for items, and this model with a log that it has read."""

    @abstractmethod
    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """A row for each of the log's, with the `chance` of a right answer before it is seen."""

    @abstractmethod
    def simulate(self, n: int, seed: int | None = None) -> pl.DataFrame:
        """A log of `n` new people."""

    @abstractmethod
    def open_learner(self, text: str) -> Learner:
        """Opens what the `to_json` of one of this model's learners gave."""

    def families(self, log: Log) -> Labels | None:
        """What each row's item is an instance of, if the model has such a thing."""
        return None

    def forecasts(self, responses: Responses, threads: int | None) -> Forecasts:
        chance = self.predict(responses, threads=threads)["chance"].to_numpy()
        is_right = (log := log_of(responses)).answers == 1
        return Forecasts(keys_of(log), chance, np.where(is_right, chance, 1 - chance), is_right)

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
        found = super().cross_validate(responses, folds, seed=seed, threads=threads, **options)
        return cast(ForecastScores, found)
