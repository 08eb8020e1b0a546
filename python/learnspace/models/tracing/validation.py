"""Cross-validation over learners."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ... import _core
from ...data.responses import Responses
from ...errors import DataError
from ...runtime import whole
from ._columns import keys_of, log_of

if TYPE_CHECKING:
    from ._model import ModelOverTime


@dataclass(frozen=True, eq=False)
class ForecastScores:
    """How well held-out answers were predicted. Each answer counts once, by its learner's weight.

    Attributes:
        auc: The chance that a right answer got a higher forecast than a wrong one, with ties
            counted half. `None` if all answers are alike.
        rmse: The root of the mean squared error.
        log_loss: The mean of minus the logarithm of the forecast of what happened, in nats.
        folds: The same three and the number of `answers`, for each `fold`.
        predictions: Each row of the log, in its order, with its `fold` and held-out `chance`.
    """

    auc: float | None
    rmse: float
    log_loss: float
    folds: pl.DataFrame
    predictions: pl.DataFrame


def _scores(answers: pl.DataFrame) -> dict[str, Any]:
    """From a row an answer with its `chance`, `weight`, and whether it was `right`."""
    chance, weight, right = pl.col("chance"), pl.col("weight"), pl.col("right")
    hits, misses = pl.col("hits"), pl.col("misses")
    ranked = answers.group_by("chance").agg(
        hits=weight.filter(right).sum(), misses=weight.filter(~right).sum()
    )
    happened = pl.when(right).then(chance).otherwise(1 - chance).clip(1e-15)
    auc = (hits * (misses.cum_sum() - misses / 2)).sum() / (hits.sum() * misses.sum())
    return {
        "auc": ranked.sort("chance").select(auc.fill_nan(None)).item(),
        **answers.select(
            rmse=((weight * (1 - happened) ** 2).sum() / weight.sum()).sqrt().fill_nan(None),
            log_loss=(-(weight * happened.log()).sum() / weight.sum()).fill_nan(None),
        ).row(0, named=True),
    }


def cross_validate(
    model: ModelOverTime,
    responses: Responses,
    folds: int,
    seed: int,
    threads: int | None,
    options: dict[str, Any],
) -> ForecastScores:
    log, n, folds = log_of(responses), responses.n_people, whole("folds", folds, 2)
    if folds > n:
        raise DataError(f"{folds} folds need as many learners, and the log has {n}")
    of_person = _core.deal(np.ones(n), folds, whole("seed", seed)).reshape(n, -1).argmax(axis=1)
    of_row, chance = of_person[log.person], np.empty(len(log.person))
    for fold in range(folds):
        others = responses.with_weights(responses.weights * (of_person != fold))
        fit = model.fit(others, seed=seed, threads=threads, **options)
        own = of_row == fold
        chance[own] = fit.predict(responses, threads=threads)["chance"].to_numpy()[own]
    top = np.array([len(levels) - 1 for levels in responses.levels.values()])[log.item]
    weight = responses.weights[log.person]
    answers = pl.DataFrame(
        {"fold": of_row, "chance": chance, "right": log.answers == top, "weight": weight}
    ).filter(log.answers_of(None)[3] >= 0)
    by_fold = [
        {"fold": fold, "answers": own.height, **_scores(own)}
        for fold in range(folds)
        for own in [answers.filter(fold=fold)]
    ]
    return ForecastScores(
        **_scores(answers),
        folds=pl.DataFrame(by_fold),
        predictions=keys_of(log).with_columns(fold=of_row, chance=chance),
    )
