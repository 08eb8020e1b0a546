"""How well answers are predicted: one at a time, person by person, and as whole patterns."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..errors import DataError, ModelError
from ..estimate.fit import Fit, require_fit
from ..estimate.wald import Test
from ..measure.goodness import is_sparse
from ..runtime import Floats, Progress, running, whole
from .case import Answers, Case, Selection, Subject, case_of

_SUMS = _core.Case.sums()
_MEANS = ["observed", "expected", "log_loss", "rps", "surprise", "outfit"]


def _ratio(above: str, below: str) -> pl.Expr:
    return pl.when(pl.col(below) > 0).then(pl.col(above) / pl.col(below))


def _indices(sums: pl.DataFrame) -> pl.DataFrame:
    means = (_ratio(name, "n").alias(name) for name in _MEANS)
    return sums.select("n", *means, infit=_ratio("squared", "variance"))


class PredictiveFit:
    """Each answer against its prediction from the same person's other answers or, under a
    model of learning, from their earlier ones.

    The tables hold the number of answers (`n`) and these means over them:

    - `observed` and `expected`: the score, from 0 to 1, and its prediction.
    - `log_loss`: minus the logarithm of the chance of the given answer, in nats.
    - `rps`: the ranked probability score, which for right or wrong is the Brier score.
    - `surprise`: Weaver's index, the expected chance of an answer over that of the given one.
    - `outfit`: the squared Pearson residual. Times `n`, this is the χ² of the answers.
    - `infit`: the same, weighted by variance. Both are near 1 if the model holds.
    """

    def __init__(self, subject: Subject, case: Case) -> None:
        self._subject, self._case = subject, case
        self._binned = case.core.sums_by_item(case.run).reshape(len(case.items), -1, len(_SUMS))

    def __reduce__(self) -> tuple[object, ...]:
        return _again, (self._subject, self._case.responses)

    @cached_property
    def items(self) -> pl.DataFrame:
        """A row an item."""
        table = _indices(pl.DataFrame(self._binned.sum(axis=1), _SUMS, orient="row"))
        return table.insert_column(0, pl.Series("item", self._case.items))

    @cached_property
    def _by_person(self) -> pl.DataFrame:
        case = self._case
        sums = case.by_person(case.core.sums_by_pattern(case.run), len(_SUMS))
        return pl.DataFrame(sums, _SUMS, orient="row")

    @cached_property
    def people(self) -> pl.DataFrame:
        """A row a person, with their total score less its prediction as `total_error`."""
        error = self._by_person["observed"] - self._by_person["expected"]
        return self._case.with_people(_indices(self._by_person).with_columns(total_error=error))

    def predictions(self) -> Floats:
        """The expected score of each person on each item, without the answer itself.

        Repeated answers are left out in turn, and their predictions averaged. Under a model of
        learning, this is the forecast score of each row of the log, in its order.
        """
        return self._case.predictions()

    def calibration(self, bins: int = 10, item: str | None = None) -> pl.DataFrame:
        """By bin of expected score: its mean (`predicted`), the answers' (`observed`) and `n`.

        Bins are made of hundredths. With `item`, only its answers count.
        """
        items, bins = self._case.items, whole("bins", bins, 1)
        if item is not None and item not in items:
            raise ModelError(f"the model has no item {item!r}")
        sums = self._binned.sum(axis=0) if item is None else self._binned[items.index(item)]
        place = pl.int_range(pl.len()) * min(bins, len(sums)) // len(sums)
        merged = (
            pl.DataFrame(sums, _SUMS, orient="row")
            .group_by(place.alias("bin"), maintain_order=True)
            .sum()
        )
        return _indices(merged.filter(pl.col("n") > 0)).select(
            pl.col("expected").alias("predicted"), "observed", "n"
        )

    def summary(self) -> pl.DataFrame:
        """One row over all answers, with the root mean square of `total_error` as `total_rmse`."""
        errors, weights = self.people["total_error"].to_numpy(), self._case.responses.weights
        sums = pl.DataFrame(self._binned.sum(axis=(0, 1))[None], _SUMS, orient="row")
        return _indices(sums).with_columns(
            total_rmse=np.sqrt(np.average(errors**2, weights=weights))
        )


def predictive_fit(
    model: Subject,
    responses: Answers = None,
    *,
    selection: Selection = None,
    threads: int | None = None,
) -> PredictiveFit:
    """Predicts every answer from the person's others. For a fit, `responses` default to its own.

    Missing or repeated answers need `selection="fixed"`. Adaptive logs are refused, because the
    questions that follow an answer give it away. A model of learning predicts from earlier answers
    alone, which holds under any selection.
    """
    case = case_of(model, responses, threads)
    case.require_predictable(selection)
    return PredictiveFit(model, case)


def _again(subject: Subject, responses: Answers) -> PredictiveFit:
    return PredictiveFit(subject, case_of(subject, responses, None))


def check_people(
    model: Subject,
    responses: Answers = None,
    *,
    selection: Selection = None,
    n: int = 999,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Person fit: a row a person, in input order, with their `log_likelihood` and its `p_value`.

    That is the share of `n` simulated people whose answers are as unlikely, answer for answer. They
    get the person's own questions if `selection` is `"fixed"`, or else take its adaptive test.

    A model of learning needs no `selection`. Without one, the p-value is an upper bound that holds
    however practice was chosen or stopped.
    """
    case = case_of(model, responses, threads)
    chosen = case.peers(selection)
    with running(threads, progress, "steps") as job:
        p_values = case.core.person_fit(chosen, whole("n", n, 1), whole("seed", seed), job)
        columns = {"log_likelihood": case.core.log_likelihoods(job), "p_value": p_values}
    table = pl.DataFrame({name: case.by_person(own)[:, 0] for name, own in columns.items()})
    return case.with_people(table)


#: A simulated p-value is plainly large once so many samples are more extreme.
ENOUGH_LARGER = 10


def _pearson(case: Case) -> float:
    weights, people = case.responses.weights, np.empty(case.responses.n_people)
    for part in case.responses.parts:
        rows = slice(None) if part.rows is None else part.rows
        people[rows] = weights[rows].sum()
    counts, seen = np.bincount(case.patterns, weights)[case.patterns], weights > 0
    logs = case.core.log_likelihoods(case.run)[case.patterns[seen]]
    with np.errstate(over="ignore"):
        ratios = counts[seen] / people[seen] * np.exp(-logs)
    return max(float(weights[seen] @ (ratios - 1)), 0.0)


def _simulated_pearson(fit: Fit[Any], seed: int, threads: int | None) -> float:
    """χ² of as many new people. Fitting takes about 1 off it for each parameter."""
    statistic, random = 0.0, np.random.default_rng(seed)
    for part in fit.responses.parts:
        group = part.group if fit.model.groups else None
        n = max(round(part.core.total_weight()), 1)
        frame = fit.model.simulate(n, int(random.integers(2**63)), group=group, threads=threads)
        frame = frame if group is None else frame.with_columns(group=pl.lit(group))
        statistic += _pearson(case_of(fit.model, frame, threads))
    return statistic - fit.n_parameters


def chi_squared(fit: Fit[Any], *, n: int = 200, seed: int = 0, threads: int | None = None) -> Test:
    """Pearson's χ² over all complete patterns of answers.

    With fewer than five people for each possible pattern, it does not follow the χ² distribution,
    and the p-value is its rank among up to `n` simulated samples. They end once ten are larger
    (Besag and Clifford, 1991), so large p-values are rough. `fit.m2` has more power there.
    """
    require_fit(fit)
    case, n, seed = case_of(fit, None, threads), whole("n", n, 1), whole("seed", seed)
    if fit.df is None:
        raise DataError(f"χ² over patterns is not defined, because {fit.g2_reason}")
    if fit.df < 1:
        raise ModelError(f"χ² needs a degree of freedom, but this fit leaves {fit.df}")
    statistic = _pearson(case)
    if not is_sparse(fit):
        return Test(statistic, fit.df, _core.chi_squared_tail(statistic, fit.df) or 0.0)
    larger = 0
    for drawn in range(1, n + 1):
        larger += _simulated_pearson(fit, seed * n + drawn - 1, threads) >= statistic
        if larger == ENOUGH_LARGER:
            return Test(statistic, fit.df, larger / drawn)
    return Test(statistic, fit.df, (1 + larger) / (1 + n))
