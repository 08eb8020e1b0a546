"""The result of fitting a model."""

import json
import math
import os
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..data.fingerprint import Fingerprint
from ..data.frames import Frame
from ..data.responses import Responses
from ..errors import ConvergenceWarning, DataError, ModelError
from ..measure import goodness, precision, scores
from ..runtime import Floats, Progress, Run, number, running, to_json, whole
from .coefficients import coefficient_table
from .protocols import Data, Estimable, Serving, WithMastery, WithPredict
from .summary import Summary, summarise
from .survey import replicate_factor, resampled_weights
from .wald import Contrast, Test, test_contrasts, test_rules

type Information = Literal["observed", "products"] | None

#: A summary checks identifiability up to this product of parameters and cells, which is quick.
_MOST_CHECKED = 100_000


def tail_of(level: float) -> float:
    """The chance that lies beyond either end of an interval."""
    if not 0 < number("level", level) < 1:
        raise ModelError(f"level must be between 0 and 1, got {level!r}")
    return (1 - level) / 2


def _check_information(information: object) -> None:
    if information not in (None, "observed", "products"):
        raise ModelError(f'information must be "observed" or "products", got {information!r}')


class Fit[M: Estimable]:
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
        data: Data | None = None,
    ) -> None:
        self.start, self.responses, self.notes = start, responses, notes
        if data is not None:
            self.data = data
        self.smoothing, self.options = smoothing, options
        self.is_constrained = bool(constraints["bounds"] or constraints["ties"])
        self._run: Run = (job[0], None)
        self.method = method
        self.constraints = to_json(constraints | {"sizes": start.group_sizes(self.data, job)})
        found = self._maximise(job)
        self.model: M = self.start.with_values(found["values"])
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
        self._errors: dict[Information, tuple[pl.Series, Floats]] = {}
        self._codes = found["status"]
        if not self.converged:
            message = (
                f"the fit stopped after {self.n_iter} passes, short of a maximum; raise max_iter, "
                "or go on with fit.model.fit(...)"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _maximise(self, job: Run) -> dict[str, Any]:
        """The best maximum. Only that tells the scale and the grid of a trait, so it is then moved
        to those and found again."""
        found = self.problem.maximise(to_json(self.options), job)
        if not (found["converged"] and self.options["accelerate"]):
            return found
        better = self.start.with_values(found["values"]).rescaled(self.constraints, found["counts"])
        if better is None:
            return found
        moved, self.constraints = better
        self.start = moved.with_values(self.start.values)
        del self.data, self.problem
        problem = self.data.problem(moved.core, self.method, self.constraints, self.smoothing)
        again = problem.maximise(to_json(self.options | {"starts": 1}), job)
        starts = found["starts"] - found["starts"].max() + again["starts"][0]
        return again | {"starts": starts, "agreed": found["agreed"]}

    @cached_property
    def data(self) -> Data:
        return self.start.bind(self.responses, self._run)

    @cached_property
    def problem(self) -> _core.Problem:
        return self.data.problem(self.start.core, self.method, self.constraints, self.smoothing)

    def refit(self, responses: Responses, threads: int | None = None) -> Fit[M]:
        """The fit of the same model, with the same settings, to other answers."""
        settings = (self.method, json.loads(self.constraints), self.smoothing, self.options)
        with running(threads, None) as job:
            return Fit(self.start, responses, *settings, self.notes, job)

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
        if self.responses.is_survey:
            return None, "the answers have sampling weights"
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
        """The model for new people: each parameter as a sum of effects with estimated spreads.

        Thin estimates lean on those of other items and groups, or on the values that the fit
        started from. `Assessment(fit)`, `score`, `mastery` and `save` use this model.
        """
        centre, problem = self.start.centred(self.responses, self._run[0]), self.problem
        if centre is not self.start:
            problem = self.data.problem(centre.core, self.method, self.constraints, self.smoothing)
        return self.model.with_values(
            problem.predictive(self.model.values, self._counts, self._run)
        )

    def mastery[R](
        self: Serving[WithMastery[R]], responses: Responses | Frame, **options: Any
    ) -> R:
        """`predictive.mastery`."""
        return self.predictive.mastery(responses, **options)

    def predict[R](
        self: Serving[WithPredict[R]], responses: Responses | Frame, **options: Any
    ) -> R:
        """`predictive.predict`."""
        return self.predictive.predict(responses, **options)

    def score(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """`predictive.score`."""
        score: Callable[..., pl.DataFrame] | None = getattr(self.predictive, "score", None)
        if score is None:
            raise ModelError(f"a {type(self.model).__name__} has no score; use predict or mastery")
        return score(responses, threads=threads)

    def unseen(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """The names in `responses` that the fit never saw: `kind`, `name` and their `rows`."""
        return self.model.unseen(responses, threads=threads)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """What tells these answers from any others."""
        return self.start.fingerprint_of(self.responses)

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

    def coefficients(self) -> pl.DataFrame:
        """The `estimate` and the `se` of the slope on each `covariate`, for one of its own units.

        With several traits there is a column `trait`. For the LCDM there is a column `item`, and
        `covariate` is `intercept`, a skill, or an interaction such as `add:carry`.
        """
        if not (rows := self.model.coefficients()):
            raise ModelError(
                "coefficients() needs a fit to Responses(frame, covariates=[...]), or the "
                'rule "lcdm"'
            )
        return coefficient_table(rows, *self.errors())

    def standard_errors(
        self,
        level: float = 0.95,
        *,
        information: Information = None,
        progress: Progress = None,
    ) -> pl.DataFrame:
        """Each parameter's `estimate`, `se`, interval (`lower`, `upper`) and `status`.

        The interval of a probability is symmetric in its logit. A parameter that is `fixed`,
        `unanswered`, `unidentified`, on a `boundary` or held where its item is `uninformative`
        gets no number.

        The `"observed"` information takes two passes for each of up to 3,000 parameters. Where that
        would take more than a few seconds, and there are ten people a parameter, the default is
        the `"products"` of people's scores, for up to 6,000. Under a true model the two agree.

        Under sampling weights the errors are design-based: from the replicate weights if there are
        any, and else for people who were sampled one by one.
        """
        z = NormalDist().inv_cdf(1 - tail_of(level))
        if self.responses.is_survey:
            status, errors = self.errors(information, progress)
            table = self._marked(status, se=pl.Series(np.linalg.norm(errors, axis=0)))
        else:
            with running(self._run[0], progress) as job:
                names, spreads = self.problem.standard_errors(
                    self.model.values, self._information(information), job
                )
            table = self._marked(pl.Series(names), se=pl.Series(spreads, dtype=pl.Float64))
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

    def _information(self, information: Information) -> str:
        if self.method != "ml":
            raise ModelError(
                f"the information matrix holds for maximum likelihood, not for {self.method!r}; "
                "use fit.bootstrap()"
            )
        _check_information(information)
        return to_json(information)

    def _estimates_under(self, all_weights: Iterable[Floats], job: Run) -> Floats:
        """A row of estimates for each set of weights, found from this fit's."""
        options, rows = to_json(self.options | {"starts": 1}), []
        for weights in all_weights:
            data = self.model.bind(self.responses.with_weights(weights), job)
            problem = data.problem(self.model.core, self.method, self.constraints, self.smoothing)
            rows.append(problem.maximise(options, job)["values"])
        return np.array(rows)

    def errors(
        self, information: Information = None, progress: Progress = None
    ) -> tuple[pl.Series, Floats]:
        """Each parameter's status, and a matrix `E` such that `E.T @ E` is their covariance."""
        _check_information(information)
        if information not in self._errors:
            with running(self._run[0], progress) as job:
                self._errors[information] = self._find_errors(information, job)
        return self._errors[information]

    def _find_errors(self, information: Information, job: Run) -> tuple[pl.Series, Floats]:
        responses, values, squared = self.responses, self.model.values, None
        if responses.is_survey:
            weights, counts = responses.weights, np.maximum(responses.counts, 1)
            if (replicates := responses.replicate_weights) is not None:
                if information is not None:
                    raise ModelError("errors come from the replicate weights; omit information")
                factor = replicate_factor(weights, counts, replicates)
                deviations = self._estimates_under(replicates.T, job) - values
                return self.status["status"], math.sqrt(factor) * deviations
            squared = self.model.bind(responses.with_weights(weights**2 / counts), job)
        if not (squared is None or isinstance(squared, _core.Data)):
            raise ModelError("this model needs replicate_weights, or fit.bootstrap()")
        kind = self._information(information)
        status, errors = self.problem.covariance(values, kind, squared, job)
        return pl.Series(status), errors.reshape(-1, len(values))

    def covariance(
        self, *, information: Information = None, progress: Progress = None
    ) -> pl.DataFrame:
        """The estimates' covariance, found as `standard_errors` are.

        A row a parameter: its labels, its `name` such as `slip[add]`, and a column for each name.
        Entries are null where `standard_errors` gives no number.
        """
        status, errors = self.errors(information, progress)
        table = self._marked(status)
        owner = pl.concat_str(pl.exclude("parameter"), separator=", ", ignore_nulls=True)
        labels = table.drop("estimate", "status")
        name = pl.format("{}[{}]", "parameter", owner).str.strip_suffix("[]")
        rank = pl.int_range(pl.len()).over(name)
        names = labels.select(
            name=pl.when(pl.len().over(name) > 1)
            .then(pl.format("{}#{}", name, rank))
            .otherwise(name)
        )
        errors = np.where(table["status"].is_in(["ok", "weak"]).to_numpy(), errors, np.nan)
        matrix = pl.DataFrame(errors.T @ errors, names["name"].to_list(), orient="col")
        return labels.hstack(names).hstack(matrix.fill_nan(None))

    def standard_error_of(self, quantity: Callable[[M], float]) -> float:
        """The standard error of any smooth function of the model, by the delta method."""
        if not callable(quantity):
            raise ModelError(f"quantity must be a function of the model, got {quantity!r}")
        (status, errors), values, step = self.errors(), self.model.values, 1e-5
        is_probability = self.model.labels["is_probability"].to_numpy()
        moves = np.where(is_probability | (status != "boundary").to_numpy(), step * errors, 0)
        nearby = np.where(is_probability, np.clip(values + moves, 0, 1), values + moves)
        found = np.array([quantity(self.model.with_values(row)) for row in nearby], dtype=float)
        return float(np.linalg.norm(found - quantity(self.model)) / step)

    @overload
    def wald(self, *, level: float = 0.05) -> pl.DataFrame: ...
    @overload
    def wald(
        self, contrasts: Contrast | Iterable[Contrast], equals: float | Iterable[float] = 0
    ) -> Test: ...
    def wald(
        self,
        contrasts: Contrast | Iterable[Contrast] | None = None,
        equals: float | Iterable[float] | None = None,
        *,
        level: float | None = None,
    ) -> Test | pl.DataFrame:
        """Tests that each weighted sum of parameters `equals` a value, by default 0.

        A contrast is a mapping such as `{("slip", "add"): 1, ("slip", "divide"): -1}`. A third name
        gives the group.

        Without contrasts, tests simpler rules for each G-DINA item, and returns a frame: `item`,
        `rule`, `statistic`, `df`, `p_value` and `chosen`. The simplest rule that is not rejected at
        `level` is chosen. An item with none needs its whole table.
        """
        if (level if contrasts is not None else equals) is not None:
            raise ModelError("equals goes with contrasts, and level with the choice of rules")
        if contrasts is not None:
            status, errors = self.errors()
            return test_contrasts(
                self._marked(status), errors, contrasts, 0 if equals is None else equals
            )
        tail_of(level := 0.05 if level is None else level)
        # Under a simpler rule some chances are equal, and an order would hold them so. Half an
        # observation keeps each off the bounds, where it would seem to have no error.
        smoothing = max(self.smoothing, 0.5)
        constraints = json.loads(self.constraints) | {"informative": False}
        settings = (self.method, constraints, smoothing, self.options | {"starts": 1})
        with running(self._run[0], None) as job:
            free = Fit(self.model, self.responses, *settings, [], job)
        status, errors = free.errors()
        return test_rules(free._marked(status), errors, level)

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
        if self.responses.is_survey and self.responses.replicate_weights is not None:
            raise ModelError("a bootstrap would ignore the replicate weights; use standard_errors")
        tail = tail_of(level)
        n, seed = whole("n", n, 2), whole("seed", seed)
        with running(threads, progress) as job:
            if self.responses.is_survey:
                draws = self._estimates_under(resampled_weights(self.responses, n, seed), job)
            else:
                options = self._replicate_options(seed)
                draws = self.problem.bootstrap(self.model.values, options, n, job)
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
        """Tests the model against all the answers.

        With five people or more for each possible pattern, `g2` is set against `n` refits to data
        simulated from `seed`. With fewer, or with gaps, `g2` has no power, and the test is `m2`.
        """
        n, seed = whole("n", n, 1), whole("seed", seed)
        if margins := goodness.m2_if_sparse(self, self.g2 is not None, threads, progress):
            return Test(margins.statistic, margins.df, margins.p_value)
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

    def m2(self, *, threads: int | None = None, progress: Progress = None) -> goodness.M2:
        """Tests the model against the shares of each item and each pair, with RMSEA and SRMSR.

        There may be groups, and gaps that do not depend on the answers, as with booklets.
        """
        return goodness.m2(self, threads, progress)

    def item_fit(
        self, *, fdr: float = 0.05, threads: int | None = None, progress: Progress = None
    ) -> pl.DataFrame:
        """S-X²: does each item follow the model at every total score?

        A row an `item`, the most doubtful first: `n`, `statistic`, `df`, `rmsea`, `p_value`,
        `q_value`, and whether it is `flagged` at the false discovery rate `fdr`. An item with more
        parameters than cells has no test.
        """
        return goodness.item_fit(self, fdr, threads, progress)

    @cached_property
    def _scoring(self) -> M:
        is_interior = self.status["status"].is_in(["ok", "fixed"]).all()
        return self.model if is_interior and scores.is_well_measured(self) else self.predictive

    def abilities(
        self, responses: Responses | Frame, *, threads: int | None = None
    ) -> pl.DataFrame:
        """A row a person, with each trait's posterior mean and spread: `ability`, `ability_se`.

        These come from `model` if every estimate is sound and each item and group has 200 people,
        so that any program can reproduce them. On thinner data they come from `predictive`.
        """
        return scores.abilities(self._scoring, responses, threads)

    def plausible_values(
        self, responses: Responses | Frame, n: int = 5, *, seed: int = 0, threads: int | None = None
    ) -> pl.DataFrame:
        """`n` rows a person, each a `draw` of their traits and skills from the joint posterior.

        Unlike posterior means, draws have the population's spread. Analyse each `draw` by itself.
        """
        return scores.plausible_values(self._scoring, responses, n, seed, threads)

    def report(
        self, responses: Responses | Frame, by: scores.Classes = None, *, threads: int | None = None
    ) -> pl.DataFrame:
        """A row a person, with each skill's `mastery` and each trait as in `abilities`.

        With `by`, a row a class, with its people (`n`) and their weighted means. `by` names a
        column of the answers, or has a label for each person.
        """
        return scores.report(self._scoring, responses, by, threads)

    def information(self, at: ArrayLike) -> pl.DataFrame:
        """Fisher's information about each `trait`, with a row for each `ability` in `at`.

        That of the whole `test` is followed by a column an item. It is one over a variance, and
        so not in bits.
        """
        return precision.information(self.model, at)

    def reliability(self, *, seed: int = 0, threads: int | None = None) -> pl.DataFrame:
        """A row for the `name` of each trait and skill, and one without a name for the whole state.

        A trait has the `reliability` of these people's abilities, and a `marginal` one for people
        who answer every item. A skill has the `accuracy` of its reported level, and the
        `consistency` with which the same questions would give it again. With fewer than 200
        people in a group, or two for each state, that is simulated from `seed`.
        """
        return precision.reliability(self, seed, threads)

    def summary(self) -> Summary:
        """A report that reads well in a terminal and in a notebook."""
        is_small = self.n_parameters * len(self._counts) <= _MOST_CHECKED
        if is_small and not self.model.known_trade_offs():
            return summarise(self, self._marked(self.status["status"]))
        return summarise(self, self.status.hstack([pl.Series("estimate", self.model.values)]))

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}, log-likelihood {self.log_likelihood:.3f}>"


def require_fit(fit: object, argument: str = "fit") -> None:
    if not isinstance(fit, Fit):
        raise ModelError(
            f"expected a fit as {argument}, got {type(fit).__name__}; call its fit method first"
        )


def likelihood_ratio(simpler: Fit[Any], richer: Fit[Any]) -> Test:
    """Compares two fits to the same answers, of which one model is a special case of the other.

    The p-value is that of the chi-squared distribution. It is conservative if the special case
    lies on a boundary, as when states are left out.
    """
    require_fit(simpler, "simpler")
    require_fit(richer, "richer")
    if simpler.responses.is_survey or richer.responses.is_survey:
        raise DataError("a likelihood ratio does not hold under sampling weights; use fit.wald")
    simpler, richer = sorted((simpler, richer), key=lambda fit: fit.n_parameters)
    if not simpler.fingerprint.matches(richer.fingerprint):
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
