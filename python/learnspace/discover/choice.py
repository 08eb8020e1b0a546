"""Choosing among models by simulating from each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from ..data.frames import Frame
from ..data.names import quoted
from ..data.responses import Responses
from ..errors import DataError, ModelError
from ..estimate.fit import Fit
from ..models.static import StaticModel
from ..runtime import whole


@dataclass(frozen=True, eq=False)
class Choice:
    """Which model the answers favour, and how far such a verdict can be trusted.

    Attributes:
        best: The name of the model with the lowest criterion.
        fits: Each model's fit to the answers.
        table: For each `model` its `criterion`, the share of its own simulations that it wins
            (`recovered`), and its share of all the simulations that `best` wins (`support`).
        confusion: For each `truth` and `chosen` model, the `share` of the first's simulations.
    """

    best: str
    fits: dict[str, Fit[StaticModel]]
    table: pl.DataFrame
    confusion: pl.DataFrame


def choose_model(
    models: Mapping[str, StaticModel],
    responses: Responses | Frame,
    n: int = 20,
    *,
    criterion: Literal["aic", "bic"] = "bic",
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> Choice:
    """Fits every model, then fits them all to `n` simulations of each, of the same size.

    That shows whether this many people can tell the models apart. The answers must be complete,
    because a simulation cannot know why one is missing. `options` go to every `fit`.
    """
    if criterion not in ("aic", "bic"):
        raise ModelError(f'criterion must be "aic" or "bic", got {criterion!r}')
    if (
        not isinstance(models, Mapping)
        or len(models) < 2
        or not all(isinstance(model, StaticModel) for model in models.values())
    ):
        raise ModelError("expected a mapping from names to two or more Blim or Network models")
    names, first = list(models), next(iter(models.values()))
    for name, model in models.items():
        if odd := set(model.items) ^ set(first.items):
            raise ModelError(f"{name!r} and {names[0]!r} differ in the items {quoted(sorted(odd))}")
    n, responses = whole("n", n, 1), first.read(responses, threads)
    if responses.groups or responses.has_dont_know:
        raise DataError('choose_model takes answers without groups and without "don\'t know"')
    options = {"threads": threads, "seed": seed, **options}
    fits = {name: model.fit(responses, **options) for name, model in models.items()}
    if reason := fits[names[0]].g2_reason:
        raise DataError(
            f"answers like these cannot be simulated, because {reason}; compare the fits by AIC, "
            "BIC or cross-validation"
        )
    people, wins = round(fits[names[0]].n_people), np.zeros((len(names), len(names)))
    seeds = np.random.default_rng(seed).integers(2**63, size=(len(names), n))
    for row, fit in enumerate(fits.values()):
        for own in seeds[row].tolist():
            simulated = first.read(fit.model.simulate(people, own, threads=threads), threads)
            refits = (model.fit(simulated, **options) for model in models.values())
            wins[row, np.argmin([getattr(refit, criterion) for refit in refits])] += 1
    values = [getattr(fit, criterion) for fit in fits.values()]
    best = int(np.argmin(values))
    won = wins[:, best].sum()
    table = pl.DataFrame(
        {
            "model": names,
            "criterion": values,
            "recovered": wins.diagonal() / n,
            "support": pl.Series(
                wins[:, best] / won if won else [None] * len(names), dtype=pl.Float64
            ),
        }
    )
    pairs = pl.DataFrame({"truth": names}).join(
        pl.DataFrame({"chosen": names}), how="cross", maintain_order="left_right"
    )
    confusion = pairs.with_columns(share=wins.ravel() / n)
    return Choice(names[best], fits, table.sort("criterion", maintain_order=True), confusion)
