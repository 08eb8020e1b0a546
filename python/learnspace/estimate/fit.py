"""The result of fitting a model."""

import math
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from .. import _core
from ..errors import ConvergenceWarning, DataError, ModelError
from ..runtime import Floats, Progress, Run, running, to_json, whole
from .summary import Summary, summarise

if TYPE_CHECKING:
    from ..data.frames import Frame
    from ..data.responses import Responses
    from ..models.base import Data, Model


@dataclass(frozen=True)
class Test:
    """A test statistic.

    Attributes:
        statistic: Its value.
        df: Its degrees of freedom.
        p_value: The chance of a value at least as large, if the tested model holds.
    """

    statistic: float
    df: int
    p_value: float


def _tail(level: float) -> float:
    if not 0 < level < 1:
        raise ModelError(f"level must be between 0 and 1, got {level!r}")
    return (1 - level) / 2


class Fit[M: Model]:
    """What `fit` found. Statistics that take further passes are computed on request.

    Attributes:
        model: The model at the estimates.
        log_likelihood: That of `model`, in nats.
        converged: Whether the optimality conditions hold, on bounds too.
        n_iter: The passes over the data in the winning start, after the first.
        trace: What was maximised, at the start and after each of those passes. That is the
            log-likelihood, plus the log-prior if there is smoothing.
        starts: Where each start ended.
        n_agreed: How many starts reached the best maximum.
        n_parameters: The number of free parameters.
        n_people: The number of people, by weight.
        method: The method of estimation.
    """

    def __init__(
        self,
        start: M,
        responses: Responses,
        method: str,
        constraints: dict[str, Any],
        smoothing: float,
        options: dict[str, Any],
        notes: list[str],
        job: Run,
    ) -> None:
        self.start, self.responses, self.notes = start, responses, notes
        self.constraints, self.smoothing, self.options = to_json(constraints), smoothing, options
        self.is_constrained = bool(constraints["bounds"] or constraints["ties"])
        self._run: Run = (job[0], None)
        self.method = method
        found = self.problem.maximise(to_json(options), job)
        self.model: M = start.with_values(found["values"])
        self.log_likelihood: float = found["log_likelihood"]
        if method != "ml":
            self.log_likelihood = self.data.expect(self.model.core, job)[0]
        self.converged: bool = found["converged"]
        self.trace: Floats = found["trace"]
        self.n_iter = len(self.trace) - 1
        self.starts: Floats = found["starts"]
        self.n_agreed: int = found["agreed"]
        self.n_parameters = self.problem.dimension()
        self.n_people = self.problem.n_people()
        self._counts: Floats = found["counts"]
        self._codes = found["status"]
        if not self.converged:
            message = (
                f"the fit stopped after {self.n_iter} passes, short of a maximum; raise max_iter, "
                "or go on with fit.model.fit(...)"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    @cached_property
    def data(self) -> Data:
        return self.start.bind(self.responses, self._run)

    @cached_property
    def problem(self) -> _core.Problem:
        return self.data.problem(self.start.core, self.method, self.constraints, self.smoothing)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("data", "problem")
        }

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of people as the sample size."""
        return math.log(self.n_people) * self.n_parameters - 2 * self.log_likelihood

    @cached_property
    def _saturated(self) -> tuple[float | None, str | None]:
        return self.data.saturated()

    @property
    def g2(self) -> float | None:
        """The likelihood-ratio statistic against the observed frequencies of the patterns.

        `None` if answers are missing or repeated, and then `g2_reason` says so.
        """
        best = self._saturated[0]
        return None if best is None else max(2 * (best - self.log_likelihood), 0.0)

    @property
    def g2_reason(self) -> str | None:
        """Why there is no `g2`, if there is none."""
        return self._saturated[1]

    @property
    def df(self) -> int | None:
        """The degrees of freedom of `g2`: possible patterns, less one, less `n_parameters`."""
        patterns = self.model.n_possible_patterns()
        if self.g2 is None or patterns is None:
            return None
        return (patterns - 1) * max(len(self.responses.groups), 1) - self.n_parameters

    @cached_property
    def predictive(self) -> M:
        """The model for new people: the maximum under weak priors.

        Maximum likelihood puts zeros on states and error rates, which would make some new learners
        impossible. `Assessment(fit)`, `score`, `mastery` and `save` use this model.
        """
        return self.model.with_values(
            self.problem.predictive(self.model.values, self._counts, self._run)
        )

    def _of_predictive(self, method: str) -> Any:
        if not hasattr(self.model, method):
            raise ModelError(
                f"a {type(self.model).__name__} has no {method}; use predict or mastery"
            )
        return getattr(self.predictive, method)

    def mastery(self, responses: Responses | Frame, **options: Any) -> Any:
        """`predictive.mastery`."""
        return self._of_predictive("mastery")(responses, **options)

    def predict(self, responses: Responses | Frame, **options: Any) -> Any:
        """`predictive.predict`."""
        return self._of_predictive("predict")(responses, **options)

    def score(self, responses: Responses | Frame, **options: Any) -> Any:
        """`predictive.score`."""
        return self._of_predictive("score")(responses, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves `predictive`. For the estimates themselves, use `fit.model.save`."""
        self.predictive.save(path)

    @cached_property
    def _is_free_design(self) -> bool:
        """Whether nothing but one answer to each item speaks to the parameters."""
        return not self.data.has_repeats() and not self.smoothing

    @cached_property
    def status(self) -> pl.DataFrame:
        """The labels with what is known of each estimate without further passes."""
        status = pl.Series(_core.Problem.statuses()).gather(self._codes)
        labels = self.model.labels.with_columns(status=status)
        known = (
            self.model.known_trade_offs()
            if self._is_free_design and not self.is_constrained
            else []
        )
        pairs = [f"{item}\0{kind}" for item, *kinds in known for kind in kinds]
        trades = pl.concat_str("item", "parameter", separator="\0").is_in(pairs) & pl.col(
            "status"
        ).is_in(["ok", "weak"])
        return labels.with_columns(
            status=pl.when(trades).then(pl.lit("unidentified")).otherwise("status")
        )

    @cached_property
    def items(self) -> pl.DataFrame:
        """A row an item: its parameters, and a `note` on any that deserve caution."""
        marked = self.status.filter(~pl.col("status").is_in(["ok", "fixed"]))
        kind = pl.col("parameter").str.strip_suffix("_logit")
        note = pl.format("{} {}", kind, "status").unique(maintain_order=True).str.join(", ")
        notes = marked.group_by("item").agg(note=note)
        return self.model.item_table().join(notes, on="item", how="left", maintain_order="left")

    def standard_errors(
        self,
        level: float = 0.95,
        *,
        information: Literal["observed", "products"] | None = None,
        progress: Progress = None,
    ) -> pl.DataFrame:
        """Each parameter's `estimate`, `se`, interval (`lower`, `upper`) and `status`.

        The interval of a probability is symmetric in its logit. A parameter that is `fixed`,
        `unanswered`, `unidentified`, on a `boundary` or held where its item is `uninformative`
        gets no number.

        The `"observed"` information takes two passes for each of up to 3,000 parameters. Where that
        would take more than a few seconds, and there are ten people a parameter, the default is
        the `"products"` of people's scores, for up to 6,000. Under a true model the two agree.
        """
        z = NormalDist().inv_cdf(1 - _tail(level))
        if self.method != "ml":
            raise ModelError(
                f"the information matrix holds for maximum likelihood, not for {self.method!r}; "
                "use fit.bootstrap()"
            )
        with running(self._run[0], progress) as job:
            status, errors = self.problem.standard_errors(
                self.model.values, to_json(information), job
            )
        table = self._marked(pl.Series(status), se=pl.Series(errors, dtype=pl.Float64))
        estimate, se = pl.col("estimate"), pl.col("se")

        def bound(sign: int) -> pl.Expr:
            odds = estimate / (1 - estimate) * (sign * z * se / (estimate * (1 - estimate))).exp()
            return (
                pl.when(self.model.labels["is_probability"])
                .then(1 / (1 + 1 / odds))
                .otherwise(estimate + sign * z * se)
            )

        return table.select(
            pl.exclude("status"), bound(-1).alias("lower"), bound(1).alias("upper"), "status"
        )

    def _marked(self, status: pl.Series, **numbers: pl.Series) -> pl.DataFrame:
        """The estimates with some `numbers`, which are withheld where they would mislead."""
        trading = (
            self.model.trade_offs(self.constraints, self._run) if self._is_free_design else set()
        )
        is_trading = pl.int_range(pl.len()).is_in(list(trading)) | (
            self.status["status"] == "unidentified"
        )
        table = self.model.named_labels().with_columns(
            estimate=self.model.values, **numbers, status=status
        )
        is_estimate = pl.col("status").is_in(["ok", "weak"])
        table = table.with_columns(
            status=pl.when(is_estimate & is_trading)
            .then(pl.lit("unidentified"))
            .otherwise("status")
        )
        return table.with_columns(pl.when(is_estimate).then(name) for name in numbers)

    def _replicate_options(self, seed: int) -> str:
        return to_json(self.options | {"seed": whole("seed", seed)})

    def bootstrap(
        self,
        n: int = 200,
        level: float = 0.95,
        *,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
    ) -> pl.DataFrame:
        """The table of `standard_errors` from `n` refits to resamples of the people, in parallel.

        Intervals are percentiles.
        """
        tail = _tail(level)
        with running(threads, progress) as job:
            draws = self.problem.bootstrap(
                self.model.values, self._replicate_options(seed), whole("n", n, 2), job
            )
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        return self._marked(
            self.status["status"],
            se=pl.Series(draws.std(axis=0, ddof=1)),
            lower=pl.Series(lower),
            upper=pl.Series(upper),
        )

    def goodness_of_fit(
        self, n: int = 200, *, seed: int = 0, threads: int | None = None, progress: Progress = None
    ) -> Test:
        """Tests `g2` against `n` refits to simulated data, which suits sparse tables."""
        if self.g2 is None or self.df is None or not isinstance(self.data, _core.Data):
            raise DataError(f"G² is not defined, because {self.g2_reason}")
        if self.method != "ml":
            raise ModelError(f"this test needs a maximum likelihood fit, not {self.method!r}")
        model: Any = self.model.core
        with running(threads, progress) as job:
            draws = _core.simulated_deviances(
                model,
                self.problem,
                self.data,
                self._replicate_options(seed),
                whole("n", n, 1),
                job,
            )
        return Test(
            self.g2, self.df, (1 + int(np.count_nonzero(np.array(draws) >= self.g2))) / (1 + n)
        )

    def summary(self) -> Summary:
        """A report that reads well in a terminal and in a notebook."""
        return summarise(self)

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}, log-likelihood {self.log_likelihood:.3f}>"


def likelihood_ratio(simpler: Fit[Any], richer: Fit[Any]) -> Test:
    """Compares two fits to the same answers, of which one model is a special case of the other.

    The p-value is that of the chi-squared distribution. It is conservative if the special case
    lies on a boundary, as when states are left out.
    """
    simpler, richer = sorted((simpler, richer), key=lambda fit: fit.n_parameters)
    ours, theirs = simpler._saturated[0], richer._saturated[0]
    same_items = set(simpler.items["item"]) == set(richer.items["item"])
    same_table = simpler.responses.groups != richer.responses.groups or math.isclose(
        ours or 0, theirs or 0
    )
    if not (same_items and same_table and math.isclose(simpler.n_people, richer.n_people)):
        raise DataError("the two fits are not of the same answers")
    statistic, df = (
        2 * (richer.log_likelihood - simpler.log_likelihood),
        richer.n_parameters - simpler.n_parameters,
    )
    p_value = _core.chi_squared_tail(max(statistic, 0), df)
    if p_value is None or statistic < -0.01:
        raise ModelError(
            "neither model is a special case of the other, or the richer fit missed its maximum; "
            "compare them by AIC or BIC"
        )
    return Test(max(statistic, 0.0), df, p_value)
