"""Cross-validation: how well a model predicts people that it was not fitted to."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..data.log import Log
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..runtime import Floats, whole

MAX_FOLDS = 100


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


@dataclass(frozen=True, eq=False)
class ForecastScores(CrossValidation):
    """The `CrossValidation` of a model over time. Each answer counts once, by its learner's weight.

    Attributes:
        auc: The chance that a right answer got a higher forecast than a wrong one, with ties
            counted half. `None` if all answers are alike.
        rmse: The root of the mean squared error.
        folds: Also has each fold's `auc`, `rmse` and number of rows with `answers`.
        predictions: Each row of the log, in its order, with its `fold` and held-out `chance`.
    """

    auc: float | None
    rmse: float
    predictions: pl.DataFrame


class Forecasts(NamedTuple):
    """The rows of a log and, given each learner's earlier ones, the chance of a fully right answer,
    that of the answer that was given, and whether that was fully right."""

    rows: pl.DataFrame
    chance: Floats
    likelihood: Floats
    is_right: NDArray[np.bool_]


class Scorer(Protocol):
    """A model of people's whole patterns."""

    def log_likelihood(self, responses: Responses, *, threads: int | None) -> float: ...


@runtime_checkable
class Forecaster(Protocol):
    """A model of each answer in turn."""

    def forecasts(self, responses: Responses, threads: int | None) -> Forecasts: ...


def standard_error(values: Floats) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def _dealt(responses: Responses, folds: int, seed: int) -> Floats:
    """Folds by people: each person's weight there. One who stands for several is shared out."""
    counts, weights = responses.counts, responses.weights
    if not whole("folds", folds, 2) <= min(counts.sum(), MAX_FOLDS):
        raise ModelError(f"folds must be at most {MAX_FOLDS} and the number of people, got {folds}")
    dealt = _core.deal(counts, folds, whole("seed", seed)).reshape(-1, folds).T
    scale = np.divide(weights, counts, out=np.zeros_like(weights), where=counts > 0)
    return np.ascontiguousarray(dealt * scale)


def _accuracy(answers: pl.DataFrame) -> dict[str, Any]:
    """From a row an answer with its `chance`, `weight`, and whether it `is_right`."""
    weight, right = pl.col("weight"), pl.col("is_right")
    hits, misses = pl.col("hits"), pl.col("misses")
    ranked = answers.group_by("chance").agg(
        hits=weight.filter(right).sum(), misses=weight.filter(~right).sum()
    )
    auc = (hits * (misses.cum_sum() - misses / 2)).sum() / (hits.sum() * misses.sum())
    squares = (weight * (right.cast(pl.Float64) - pl.col("chance")) ** 2).sum()
    return {
        "auc": ranked.sort("chance").select(auc.fill_nan(None)).item(),
        "rmse": answers.select((squares / weight.sum()).sqrt()).item(),
    }


def _summed(folds: list[dict[str, Any]]) -> CrossValidation:
    table = pl.DataFrame(folds).with_row_index("fold").cast({"fold": pl.Int64})
    if (table["n_answers"] == 0).any():
        raise DataError(f"one of the {len(folds)} folds has no answers; use fewer folds")
    table = table.with_columns(log_loss=-pl.col("log_likelihood") / pl.col("n_answers"))
    losses = table["log_loss"].to_numpy()
    mean = np.average(losses, weights=table["n_answers"].to_numpy())
    return CrossValidation(float(mean), standard_error(losses), table)


def _score_patterns(model: Scorer, held: Responses, threads: int | None) -> dict[str, Any]:
    return {
        "n_answers": sum(_core.n_answers(part.core) for part in held.parts),
        "log_likelihood": model.log_likelihood(held, threads=threads),
    }


def _score_forecasts(log: Log, dealt: Floats, by_fold: Iterable[Forecasts]) -> ForecastScores:
    fold_of, chance = dealt.argmax(axis=0)[log.person], np.empty(len(log.person))
    is_answer, answers, folds = pl.Series(log.answers_of(None)[3] >= 0), [], []
    for fold, (held, forecasts) in enumerate(zip(dealt, by_fold, strict=True)):
        np.copyto(chance, forecasts.chance, where=fold_of == fold)
        rows = (columns := forecasts._asdict()).pop("rows")
        own = pl.DataFrame(columns | {"weight": held[log.person]})
        answers.append(own := own.filter(is_answer, pl.col("weight") > 0))
        terms = own["weight"] * own["likelihood"].clip(1e-300).log()
        totals = {"n_answers": own["weight"].sum(), "log_likelihood": terms.sum()}
        folds.append({**totals, "answers": own.height, **_accuracy(own)})
    return ForecastScores(
        **vars(_summed(folds)),
        **_accuracy(pl.concat(answers)),
        predictions=rows.with_columns(fold=fold_of, chance=chance),
    )


def cross_validate(
    fitted: Callable[[Responses], Scorer | Forecaster],
    responses: Responses,
    folds: int,
    seed: int,
    threads: int | None,
) -> CrossValidation:
    """Scores each fold of people under the model that is `fitted` to the others."""
    dealt, log = _dealt(responses, folds, seed), responses.log
    models = [fitted(responses.with_weights((responses.weights - own).clip(0))) for own in dealt]
    if log is not None and isinstance(models[0], Forecaster):
        forecasts = (cast(Forecaster, own).forecasts(responses, threads) for own in models)
        return _score_forecasts(log, dealt, forecasts)
    pairs = zip(cast(list[Scorer], models), map(responses.with_weights, dealt), strict=True)
    return _summed([_score_patterns(model, held, threads) for model, held in pairs])
