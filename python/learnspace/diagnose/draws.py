"""Draws of a fit's parameters from their posterior or their prior."""

import importlib
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.names import quoted
from ..errors import ConvergenceWarning, DataError, ModelError, TooLargeError
from ..estimate.fit import Fit, require_fit, tail_of
from ..estimate.protocols import Estimable
from ..measure.subject import require_local
from ..runtime import Floats, Progress, Run, running, to_json, whole
from ._convergence import diagnose
from .case import case_of

#: Chains count as mixed up to this R-hat, and from this many effective draws.
MOST_R_HAT = 1.05
LEAST_ESS = 100
#: The most log-likelihoods of single people in all draws together.
MAX_POINTWISE = 2**27


class Draws[M: Estimable = Any]:
    """Draws of the parameters of a fit.

    Attributes:
        fit: The fit, whose constraints they obey.
        values: Chains by draws by parameters, in the order of `fit.model.parameters()`.
        log_likelihood: That of each draw, chains by draws.
        diverging: Whether the trajectory of each draw diverged.
    """

    def __init__(self, fit: Fit[M], options: dict[str, Any], job: Run) -> None:
        self.fit, self.options = fit, options
        self._job: Run = (job[0], None)
        # The posterior rests on the likelihood, whatever the fit's method.
        problem = fit.data.problem(fit.start.core, "ml", fit.constraints, fit.smoothing)
        shape = options["chains"], options["draws"]
        values, log_likelihood, diverging, n_steps = _core.sample_posterior(
            problem, fit.model.values, to_json(options), job
        )
        self.values: Floats = values.reshape(*shape, -1)
        self.log_likelihood: Floats = log_likelihood.reshape(shape)
        self.diverging, self._n_steps = diverging.reshape(shape), n_steps.reshape(shape)

    @cached_property
    def flat(self) -> Floats:
        return self.values.reshape(-1, self.values.shape[2])

    @cached_property
    def _diagnostics(self) -> pl.DataFrame:
        return diagnose(np.ascontiguousarray(self.values.transpose(2, 0, 1)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A distinct name for each parameter, such as `slip[add]`."""
        labels = self.fit.model.named_labels()
        owner = pl.concat_str(pl.exclude("parameter"), separator=", ", ignore_nulls=True)
        name = (
            pl.when(owner == "")
            .then("parameter")
            .otherwise(pl.format("{}[{}]", "parameter", owner))
        )
        plain = pl.col("name")
        numbered = pl.format("{}[{}]", plain, pl.int_range(pl.len()).over(plain))
        named = labels.select(name=name).select(
            pl.when(plain.is_unique()).then(plain).otherwise(numbered)
        )
        return tuple(named.to_series())

    def faults(self) -> list[str]:
        """Why these draws have not converged, if they have not."""
        unmixed = (pl.col("r_hat") > MOST_R_HAT) | (pl.col("ess_bulk") < LEAST_ESS)
        places = self._diagnostics.select(pl.arg_where(unmixed)).to_series()
        faults = []
        if len(places):
            faults.append(
                f"the chains have not mixed for {quoted(self.names[at] for at in places)}; take "
                "more draws, or fix parameters that are not identified"
            )
        if self.diverging.any():
            faults.append(f"{self.diverging.sum()} trajectories diverged; raise target_accept")
        return faults

    @property
    def converged(self) -> bool:
        """Whether nothing diverged, no `r_hat` is above 1.05 and no `ess_bulk` is below 100."""
        return not self.faults()

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """Each parameter's `mean`, `sd`, central interval (`lower`, `upper`), effective sample
        sizes (`ess_bulk`, `ess_tail`) and `r_hat`. A fixed parameter has no diagnostics."""
        lower, upper = np.quantile(self.flat, [tail_of(level), 1 - tail_of(level)], axis=0)
        table: pl.DataFrame = self.fit.model.named_labels().with_columns(
            mean=self.flat.mean(axis=0),
            sd=self.flat.std(axis=0, ddof=1),
            lower=lower,
            upper=upper,
        )
        return table.hstack(self._diagnostics)

    @cached_property
    def model(self) -> M:
        """The model at the mean of the draws."""
        mean = self.flat.mean(axis=0).clip(self.flat.min(axis=0), self.flat.max(axis=0))
        return self.fit.model.with_values(mean)

    @cached_property
    def p_dic(self) -> float:
        """The effective number of parameters: the mean deviance less the deviance at the mean."""
        if self.options["prior"]:
            raise ModelError("the DIC needs draws from the posterior, not from the prior")
        at_mean = self.fit.data.expect(self.model.core, self._job)[0]
        return 2 * float(at_mean - self.log_likelihood.mean())

    @property
    def dic(self) -> float:
        """The deviance information criterion, with the hidden states summed out."""
        return self.p_dic - 2 * float(self.log_likelihood.mean())

    def _pointwise(self) -> Floats:
        """The log-likelihoods, chains by draws by people. A weight repeats its person."""
        case = case_of(self.fit, None, self._job[0])
        weights = case.responses.weights
        if not np.array_equal(weights, weights.round()):
            raise DataError("a log-likelihood for each person needs weights that count people")
        if weights.sum() * len(self.flat) > MAX_POINTWISE:
            raise TooLargeError(
                f"{weights.sum():,.0f} people in {len(self.flat):,} draws pass the limit of "
                f"{MAX_POINTWISE:,} log-likelihoods; take fewer draws"
            )
        people = np.repeat(case.patterns, weights.astype(np.intp))
        found = np.empty((len(self.flat), len(people)))
        for row, values in zip(found, self.flat, strict=True):
            row[:] = case.core.with_values(values, case.run).log_likelihoods(case.run)[people]
        return found.reshape(*self.log_likelihood.shape, -1)

    def to_dict(self, *, log_likelihood: bool = False) -> dict[str, dict[str, Any]]:
        """ArviZ's groups `posterior` and `sample_stats`, of arrays of chains by draws.

        With `log_likelihood`, a group of that name holds that of each person's `answers`.
        """
        groups = {
            "posterior": dict(zip(self.names, self.values.transpose(2, 0, 1), strict=True)),
            "sample_stats": {"diverging": self.diverging, "n_steps": self._n_steps},
        }
        if log_likelihood:
            groups["log_likelihood"] = {"answers": self._pointwise()}
        return groups

    def to_arviz(self, *, log_likelihood: bool = False) -> Mapping[str, Any]:
        """`to_dict` as ArviZ holds it. `arviz.loo` needs the `log_likelihood`."""
        try:
            arviz = importlib.import_module("arviz")
        except ImportError:
            raise ImportError("to_arviz needs: pip install arviz") from None
        groups, dims = self.to_dict(log_likelihood=log_likelihood), {"answers": ["person"]}
        is_old = arviz.__version__.startswith("0.")
        tree: Mapping[str, Any] = (
            arviz.from_dict(**groups, dims=dims) if is_old else arviz.from_dict(groups, dims=dims)
        )
        return tree

    def __repr__(self) -> str:
        chains, draws, parameters = self.values.shape
        return f"<Draws of {parameters} parameters, {chains} chains of {draws}>"


def sample_posterior[M: Estimable](
    fit: Fit[M],
    draws: int = 1000,
    *,
    tune: int = 400,
    chains: int = 4,
    target_accept: float = 0.8,
    concentration: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> Draws[M]:
    """Draws a fit's parameters from their posterior with the No-U-Turn sampler.

    The chains start around the estimates, and keep to the fit's fixed values, bounds and ties.
    Unless they converge, this warns with `ConvergenceWarning`.

    Args:
        fit: A fit of any model.
        draws: The draws to keep from each chain.
        tune: The draws before those, which adapt the sampler.
        chains: The number of chains, which run in parallel.
        target_accept: Higher values take smaller steps, and diverge less.
        concentration: The parameter of the symmetric Dirichlet prior on each distribution. By
            default 32 over the number of its probabilities, but from 0.1 to 1.
        seed: Seeds the chains.
        threads: The number of threads. The result does not depend on it.
        progress: `True` or `False` for a bar, or a function that is told the passes so far.
    """
    require_fit(fit)
    require_local(fit.responses)
    options = {
        "draws": whole("draws", draws, 10),
        "tune": whole("tune", tune, 10),
        "chains": whole("chains", chains, 1),
        "target_accept": target_accept,
        "concentration": concentration,
        "prior": False,
        "seed": whole("seed", seed),
    }
    with running(threads, progress) as job:
        found = Draws(fit, options, job)
    if faults := found.faults():
        warnings.warn(". Also, ".join(faults), ConvergenceWarning, stacklevel=2)
    return found


def sample_prior[M: Estimable](
    draws: Draws[M], *, threads: int | None = None, progress: Progress = None
) -> Draws[M]:
    """As many draws again, from the prior that is behind these."""
    require_draws(draws)
    with running(threads, progress) as job:
        return Draws(draws.fit, draws.options | {"prior": True}, job)


def require_draws(draws: object) -> None:
    if not isinstance(draws, Draws):
        raise ModelError(f"expected the result of sample_posterior, got {type(draws).__name__}")
