"""Design studies: many simulated learners, put through a test in parallel."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..estimate.fit import Fit
from ..models.static import StaticModel
from ..runtime import Floats, Progress, running, whole
from .assessment import Assessment, model_for_new_people


class Study:
    """What happened to each simulated learner.

    Attributes:
        mastery: The final mastery, learners by items or skills.
        truth: Their true levels, from 0 to 1, in the same shape.
    """

    def __init__(self, model: StaticModel, found: dict[str, Any]) -> None:
        self._model, self._found = model, found
        highest = np.array([len(levels) - 1 for levels in model.reported.values()])
        self.mastery: Floats = found["mastery"].reshape(-1, len(highest))
        self.truth: Floats = found["truth"].reshape(-1, len(highest)) / highest

    @cached_property
    def learners(self) -> pl.DataFrame:
        """A row a learner: `length`, the `reason` for stopping, the share of levels in the reported
        state that are right (`accuracy`), whether all are (`exact`), the `probability` that the
        test gave that state, and the mean squared error of mastery (`brier`)."""
        found = self._found
        right = (found["state"] == found["truth"]).reshape(self.truth.shape)
        return pl.DataFrame(
            {
                "length": found["length"],
                "reason": found["reason"],
                "accuracy": right.mean(axis=1),
                "exact": right.all(axis=1),
                "probability": found["probability"],
                "brier": ((self.mastery - self.truth) ** 2).mean(axis=1),
            }
        )

    @cached_property
    def log(self) -> pl.DataFrame:
        """Every answer, as `Responses.from_long` takes it: `person`, `item`, `correct`, `order`."""
        found = self._found
        person = np.repeat(np.arange(len(found["length"])), found["length"])
        item = pl.Series(self._model.items).gather(found["item"])
        log = pl.DataFrame({"person": person, "item": item, "correct": found["category"]})
        return log.with_columns(order=pl.int_range(pl.len()).over("person"))

    @cached_property
    def exposure(self) -> pl.DataFrame:
        """For each `item`, the share of tests that asked it (`exposure`)."""
        found, n_items = self._found, len(self._model.items)
        asked = np.zeros((len(found["length"]), n_items), dtype=bool)
        asked[np.repeat(np.arange(len(asked)), found["length"]), found["item"]] = True
        return pl.DataFrame({"item": self._model.items, "exposure": asked.mean(axis=0)})

    def calibration(self, bins: int = 10) -> pl.DataFrame:
        """By bin of final mastery: its mean (`predicted`), the truth's (`observed`) and `n`."""
        mastery = self.mastery.ravel()
        places = np.minimum(mastery * whole("bins", bins, 1), bins - 1).astype(np.intp)
        n, predicted, observed = (
            np.bincount(places, weights, bins) for weights in (None, mastery, self.truth.ravel())
        )
        used = n > 0
        return pl.DataFrame(
            {
                "predicted": predicted[used] / n[used],
                "observed": observed[used] / n[used],
                "n": n[used],
            }
        )

    def summary(self) -> pl.DataFrame:
        """One row of means with their standard errors (`_se`).

        `overconfidence` is the reported state's probability less how often it is exact,
        `calibration_error` the mean gap between the bins of `calibration`, and `max_exposure` the
        share of tests that saw the most used item.
        """
        learners = self.learners.with_columns(pl.col("exact").cast(float)).with_columns(
            overconfidence=pl.col("probability") - pl.col("exact")
        )
        columns = []
        for name in ("length", "accuracy", "exact", "brier", "overconfidence"):
            columns += [pl.mean(name), (pl.std(name) / pl.len().sqrt()).alias(f"{name}_se")]
        gap = ((pl.col("predicted") - pl.col("observed")).abs() * pl.col("n")).sum() / pl.sum("n")
        most = float(self.exposure["exposure"].to_numpy().max())
        return learners.select(
            *columns,
            calibration_error=self.calibration().select(gap).item(),
            max_exposure=most,
            max_exposure_se=(most * (1 - most) / learners.height) ** 0.5,
        )


def design_study(
    model: StaticModel | Fit[StaticModel],
    n: int = 1000,
    *,
    truth: StaticModel | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **design: Any,
) -> Study:
    """Puts `n` simulated learners through `Assessment(model, **design)`.

    They are drawn from `truth`, by default the model itself, and answer as it says. One seed gives
    the same learners under every design.
    """
    test = Assessment(model, seed=0, **design)
    real = test.model if truth is None else model_for_new_people(truth)
    with running(threads, progress, "learners") as job:
        return Study(
            test.model, test.core.study(real.core, whole("n", n, 1), whole("seed", seed), job)
        )


def compare_designs(
    model: StaticModel | Fit[StaticModel],
    designs: Mapping[str, Mapping[str, Any]],
    n: int = 1000,
    **shared: Any,
) -> pl.DataFrame:
    """A row of `Study.summary` for each named design, on the same learners.

    Each design holds arguments of `design_study`, and overrides the `shared` ones.
    """
    summaries = (
        design_study(model, n, **{**shared, **design}).summary() for design in designs.values()
    )
    return pl.concat(summaries).insert_column(0, pl.Series("design", list(designs)))
