"""Design studies: many simulated learners, put through a test in parallel."""

from collections.abc import Mapping
from functools import cached_property
from inspect import signature
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from .. import _core
from ..data.codebook import Codebooks
from ..data.names import quoted
from ..errors import ModelError
from ..runtime import Floats, Progress, running, whole
from .assessment import Assessment
from .sitting import Examinee, Fitted, for_new_people

MAX_BINS = 1_000_000


@runtime_checkable
class Truth(Protocol):
    """A model from which learners can be drawn."""

    @property
    def core(self) -> _core.Model: ...
    @property
    def codebooks(self) -> Codebooks: ...
    @property
    def best_first(self) -> list[int]: ...
    @property
    def reported(self) -> dict[str, list[str]]: ...


class Study:
    """What happened to each simulated learner.

    Attributes:
        mastery: The final mastery, learners by items or skills.
        truth: Their true levels, from 0 to 1, in the same shape.
    """

    def __init__(self, model: Truth, found: dict[str, Any]) -> None:
        self._model, self._found = model, found
        highest = np.array([len(levels) - 1 for levels in model.reported.values()])
        self.mastery: Floats = found["mastery"].reshape(-1, len(highest))
        self.truth: Floats = found["truth"].reshape(-1, len(highest)) / highest
        for shares in (self.mastery, self.truth):
            shares[:, model.best_first] = 1 - shares[:, model.best_first]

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
        codebooks = self._model.codebooks
        numbers = [own.numbers for own in codebooks.values()]
        starts = np.cumsum([0, *map(len, numbers)])
        correct = np.concatenate(numbers)[starts[found["item"]] + found["category"]]
        item = pl.Series(list(codebooks)).gather(found["item"])
        log = pl.DataFrame({"person": person, "item": item, "correct": correct})
        return log.with_columns(order=pl.int_range(pl.len()).over("person"))

    @cached_property
    def exposure(self) -> pl.DataFrame:
        """For each `item`, the share of tests that asked it (`exposure`)."""
        items = pl.DataFrame({"item": list(self._model.codebooks)})
        tests = self.log.group_by("item").agg(exposure=pl.n_unique("person") / len(self.mastery))
        return items.join(tests, "item", "left", maintain_order="left").fill_null(0)

    def calibration(self, bins: int = 10) -> pl.DataFrame:
        """By bin of final mastery: its mean (`predicted`), the truth's (`observed`) and `n`."""
        mastery = self.mastery.ravel()
        if whole("bins", bins, 1) > MAX_BINS:
            raise ModelError(f"bins must be at most {MAX_BINS}, got {bins}")
        places = np.minimum(mastery * bins, bins - 1).astype(np.intp)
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
    model: Examinee | Fitted,
    n: int = 1000,
    *,
    truth: Examinee | Fitted | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **design: Any,
) -> Study:
    """Puts `n` simulated learners through `Assessment(model, **design)`.

    They are drawn from `truth`, by default the model itself, and answer as it says. One seed gives
    the same learners under every design.
    """
    if unknown := design.keys() - (signature(Assessment).parameters.keys() - {"model"}):
        raise ModelError(f"an Assessment has no argument {quoted(sorted(unknown))}")
    test = Assessment(model, seed=0, **design)
    real = test.model if truth is None else for_new_people(truth)
    if not isinstance(real, Truth) or not isinstance(real.core, _core.Model):
        raise ModelError("a study draws its learners from a Blim or a Network; give one as truth=")
    with running(threads, progress, "learners") as job:
        return Study(real, test.core.study(real.core, whole("n", n, 1), whole("seed", seed), job))


def compare_designs(
    model: Examinee | Fitted,
    designs: Mapping[str, Mapping[str, Any]],
    n: int = 1000,
    **shared: Any,
) -> pl.DataFrame:
    """A row of `Study.summary` for each named design, on the same learners.

    Each design holds arguments of `design_study`, and overrides the `shared` ones.
    """
    is_named = isinstance(designs, Mapping) and len(designs) > 0
    if not is_named or not all(isinstance(design, Mapping) for design in designs.values()):
        raise ModelError(f"designs must map one name or more to arguments, got {designs!r}")
    summaries = (
        design_study(model, **{"n": n, **shared, **design}).summary() for design in designs.values()
    )
    return pl.concat(summaries).insert_column(0, pl.Series("design", list(designs), strict=False))
