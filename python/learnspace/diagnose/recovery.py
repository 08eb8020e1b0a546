"""Recovery studies: simulate, fit again, and see how near the estimates come."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..assess.study import design_study
from ..data.responses import Responses
from ..errors import ConvergenceWarning, DataError, ModelError
from ..estimate.constraints import as_mapping
from ..estimate.fit import Fit, tail_of
from ..models.course import Course
from ..models.static import StaticModel
from ..models.tracing.base import ModelOverTime
from ..runtime import Progress, in_threads, running, whole
from .case import Subject, require_model

_ERROR = pl.col("estimate") - pl.col("truth")
_MEASURES = {
    "bias": _ERROR.mean(),
    "rmse": (_ERROR**2).mean().sqrt(),
    "coverage": pl.col("truth").is_between("lower", "upper").mean(),
    "width": (pl.col("upper") - pl.col("lower")).mean(),
    "with_interval": pl.col("lower").is_not_null().mean(),
    "converged": pl.col("converged").mean(),
}


@dataclass(frozen=True, eq=False)
class Recovery:
    """How well parameters are recovered at each sample size `n`.

    The tables give the `bias` and the root mean squared error (`rmse`) of all estimates, the
    `coverage` and mean `width` of the intervals, the share of estimates that have one
    (`with_interval`), and the share of fits that `converged`.

    Attributes:
        estimates: A row for each `n`, `replicate` and parameter that is not fixed.
    """

    estimates: pl.DataFrame

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """A row for each sample size and parameter."""
        labels = pl.col("parameter", "item", "truth").first()
        rows = self.estimates.group_by("n", "position", maintain_order=True)
        return rows.agg(labels, **_MEASURES).drop("position")

    def summary(self) -> pl.DataFrame:
        """A row for each sample size and kind of `parameter`, such as `slip`."""
        return self.estimates.group_by("n", "parameter", maintain_order=True).agg(**_MEASURES)

    def people_needed(self, rmse: float, parameters: Iterable[str] | None = None) -> int | None:
        """The least size studied from which on no parameter of these kinds has a larger `rmse`."""
        table = self.parameters
        if parameters is not None:
            kinds = [parameters] if isinstance(parameters, str) else list(parameters)
            if not kinds or not set(kinds) <= set(table["parameter"]):
                known = table["parameter"].unique(maintain_order=True).to_list()
                raise ModelError(f"parameters must be among {known}, got {kinds}")
            table = table.filter(pl.col("parameter").is_in(kinds))
        worst = table.group_by("n").agg(pl.max("rmse")).sort("n")
        enough = worst.filter(pl.col("rmse").cum_max(reverse=True) <= rmse)["n"]
        return int(enough[0]) if len(enough) else None


def _practice(model: ModelOverTime, n: int, design: Mapping[str, Any], seed: int) -> pl.DataFrame:
    """A log of `n` people for each group, into which they are drawn evenly."""
    known = set(inspect.signature(model.simulate).parameters) - {"n", "seed", "states"}
    if not set(design) <= known:
        raise ModelError(
            f"the design for a {type(model).__name__} may hold {sorted(known)}, got {list(design)}"
        )
    return model.simulate(n * max(len(model.core.groups()), 1), seed, **design)


def _simulate(
    model: StaticModel | ModelOverTime,
    n: int,
    design: Mapping[str, Any] | None,
    seed: int,
    threads: int | None,
) -> Responses:
    """`n` people in each group."""
    if isinstance(model, ModelOverTime):
        return model.read(_practice(model, n, design or {}, seed), threads)
    frames = []
    for at, group in enumerate(model.groups or [None]):
        if design is None:
            frame = model.simulate(n, seed, group=group, threads=threads)
        else:
            settings = {"seed": seed + at, "group": group, "threads": threads, **design}
            frame = design_study(model, n, progress=False, **settings).log
            frame = frame.with_columns(pl.col("person") + n * at)
        frames.append(frame if group is None else frame.with_columns(group=pl.lit(group)))
    options: dict[str, Any] = {
        "group": "group" if model.groups else None,
        "categories": model.codebooks,
        "threads": threads,
    }
    if design is None:
        return Responses(pl.concat(frames), model.items, **options)
    return Responses.from_long(pl.concat(frames), **options)


def recovery_study(
    model: Subject,
    sizes: Iterable[int],
    replicates: int = 100,
    *,
    design: Mapping[str, Any] | None = None,
    level: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> Recovery:
    """Simulates samples of each size from a model, fits it to each, and compares with the truth.

    Args:
        model: The truth: any model but a course, or a fit, whose `predictive` model is used.
        sizes: The numbers of people, in each group if there are groups.
        replicates: The samples of each size, which are fitted in parallel.
        design: Arguments of `Assessment`, if people take an adaptive test and not every item.
            For a model of learning, those of its `simulate`, such as `length`.
        level: That of the intervals, which are those of `Fit.standard_errors`.
        seed: Seeds the samples.
        threads: The number of threads. The result does not depend on it.
        progress: `True` or `False` for a bar, or a function that is told the fits so far.
        **options: Arguments of `fit`, such as `starts` or `fixed`. The first start is the truth.
    """
    truth = require_model(model.predictive if isinstance(model, Fit) else model)
    if isinstance(truth, Course):
        raise ModelError(
            "a fit of a course keeps near its start, which here is the truth; fit a new Course "
            "to what this one simulates"
        )
    tail_of(level)
    if not isinstance(design, Mapping | None):
        raise ModelError(f"design must map the names of arguments to their values, got {design!r}")
    if not isinstance(sizes, Iterable) or not (
        sizes := sorted({whole("size", n, 1) for n in sizes})
    ):
        raise ModelError(f"sizes must be a collection of numbers of people, got {sizes!r}")
    jobs = [(n, at) for n in sizes for at in range(whole("replicates", replicates, 2))]
    whole("seed", seed)

    def refit(job: tuple[int, int], threads: int) -> pl.DataFrame:
        own_seed = int(np.random.default_rng([seed, *job]).integers(2**62))
        responses = _simulate(truth, job[0], design, own_seed, threads)
        start, notes = truth.for_fitting(responses, as_mapping(options.get("fixed")))
        fit = truth.fit(responses, threads=threads, progress=False, **options)
        table = fit.standard_errors(level, progress=False).with_row_index("position")
        table = table.with_columns(truth=start.values, converged=fit.converged)
        # A note means that the prior is fitted in another form, which has no true values.
        is_known = ~start.labels["is_prior"] | (not notes)
        return table.filter(is_known, pl.col("status") != "fixed").select(
            pl.lit(job[0]).alias("n"), pl.lit(job[1]).alias("replicate"), pl.all()
        )

    with running(threads, progress, "fits") as workers, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimates = pl.concat(in_threads(refit, jobs, workers))
    if estimates.is_empty():
        raise DataError("every parameter is fixed, so there is nothing to recover")
    return Recovery(estimates)
