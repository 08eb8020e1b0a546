"""Rival fits, compared by information criteria and on people that they were not fitted to."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate import validation
from ..estimate.fit import Fit, require_fit
from ..estimate.validation import CrossValidation, standard_error
from ..measure.subject import require_local
from .draws import Draws


def _cross_validate(
    fit: Fit[Any], responses: Responses, folds: int, seed: int, threads: int | None
) -> CrossValidation:
    require_local(responses)
    responses = fit.model.read(responses, threads)
    return validation.cross_validate(
        lambda others: fit.refit(others, threads).predictive, responses, folds, seed, threads
    )


def cross_validate(
    fit: Fit[Any], folds: int = 5, *, seed: int = 0, threads: int | None = None
) -> CrossValidation:
    """Repeats a fit without each fold of people, and scores its `predictive` model on them.

    Every refit has the settings and the start of the original. Adaptive logs need no special care.
    For a model over time the result is a `ForecastScores`.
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
        if not fit.fingerprint.matches(plain[first].fingerprint):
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
        excess_se=pl.Series([standard_error(gap) for gap in gaps]),
    ).sort("log_loss", maintain_order=True)
