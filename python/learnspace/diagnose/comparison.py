"""Rival fits, compared by information criteria and on people that they were not fitted to."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate.fit import Fit
from ..runtime import Floats, run, whole
from ._case import is_fitted_to, require_fit, require_local
from .draws import Draws


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """How well a model predicts people that it was not fitted to.

    Attributes:
        log_loss: Minus the held-out log-likelihood, in nats an answer.
        se: Its standard error, from the spread of the folds.
        folds: For each `fold`, its `n_answers`, `log_likelihood` and `log_loss`.
    """

    log_loss: float
    se: float
    folds: pl.DataFrame


def _n_answers(responses: Responses) -> float:
    return sum(_core.n_answers(part.core) for part in responses.parts)


def _cross_validate(
    fit: Fit[Any], responses: Responses, folds: int, seed: int, threads: int | None
) -> CrossValidation:
    require_local(responses)
    if not whole("folds", folds, 2) <= min(fit.n_people, 100):
        raise ModelError(f"folds must be at most 100 and the number of people, got {folds}")
    weights, rows = responses.weights, []
    dealt = _core.deal(weights, folds, whole("seed", seed)).reshape(-1, folds)
    for fold, held in enumerate(np.ascontiguousarray(dealt.T)):
        rest, test = responses.with_weights((weights - held).clip(0)), responses.with_weights(held)
        settings = (fit.method, json.loads(fit.constraints), fit.smoothing, fit.options)
        model = Fit(fit.start, rest, *settings, [], run(threads)).predictive
        rows.append((fold, _n_answers(test), model.log_likelihood(test, threads=threads)))
    table = pl.DataFrame(rows, ["fold", "n_answers", "log_likelihood"], orient="row")
    if (table["n_answers"] == 0).any():
        raise DataError(f"one of the {folds} folds has no answers; use fewer folds")
    table = table.with_columns(log_loss=-pl.col("log_likelihood") / pl.col("n_answers"))
    losses = table["log_loss"].to_numpy()
    mean = np.average(losses, weights=table["n_answers"].to_numpy())
    return CrossValidation(float(mean), _standard_error(losses), table)


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def cross_validate(
    fit: Fit[Any], folds: int = 5, *, seed: int = 0, threads: int | None = None
) -> CrossValidation:
    """Repeats a fit without each fold of people, and scores its `predictive` model on them.

    Every refit has the settings and the start of the original. Adaptive logs need no special care.
    """
    require_fit(fit)
    return _cross_validate(fit, fit.responses, folds, seed, threads)


def compare(
    fits: Mapping[str, Fit[Any] | Draws],
    *,
    folds: int | None = 5,
    seed: int = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """A row for each named fit to the same answers, the best first.

    The columns are `model`, `n_parameters`, `log_likelihood`, `aic`, `bic`, `dic` and `p_dic`. The
    last two need `Draws` in place of the fit. Unless `folds` is `None`, all models are also
    cross-validated on the same folds: `log_loss`, its `excess` over the best and `excess_se`. The
    order is by `log_loss`, or else by `bic`.
    """
    if not (isinstance(fits, Mapping) and fits):
        raise ModelError('expected fits by name, as in compare({"expert": fit, "rival": other})')
    plain = {name: own.fit if isinstance(own, Draws) else own for name, own in fits.items()}
    for fit in plain.values():
        require_fit(fit)
    # Groups only refine the same answers, and a model without them ignores them.
    first = max(plain, key=lambda name: len(plain[name].responses.groups))
    shared, rows = plain[first].responses, []
    for name, fit in plain.items():
        same_items = set(fit.items["item"]) == set(plain[first].items["item"])
        if not (same_items and is_fitted_to(fit, shared, threads)):
            raise DataError(f"{name!r} and {first!r} are not fits to the same answers")
        draws = fits[name]
        dic = (draws.dic, draws.p_dic) if isinstance(draws, Draws) else (None, None)
        rows.append((str(name), fit.n_parameters, fit.log_likelihood, fit.aic, fit.bic, *dic))
    numbers = dict.fromkeys(["log_likelihood", "aic", "bic", "dic", "p_dic"], pl.Float64)
    schema = {"model": pl.String, "n_parameters": pl.Int64, **numbers}
    table = pl.DataFrame(rows, schema, orient="row")
    if folds is None:
        return table.sort("bic", maintain_order=True)
    found = [_cross_validate(fit, shared, folds, seed, threads) for fit in plain.values()]
    best = min(found, key=lambda own: own.log_loss)
    gaps = [(own.folds["log_loss"] - best.folds["log_loss"]).to_numpy() for own in found]
    return table.with_columns(
        log_loss=pl.Series([own.log_loss for own in found]),
        excess=pl.Series([own.log_loss - best.log_loss for own in found]),
        excess_se=pl.Series([_standard_error(gap) for gap in gaps]),
    ).sort("log_loss", maintain_order=True)
