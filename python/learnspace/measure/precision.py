"""How precisely a test measures: information and reliability."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ..data.responses import Responses
from ..errors import ModelError
from ..runtime import Floats, run, whole
from .scores import traits_of
from .subject import Fitted, in_input_order, refuse_covariates, static, statistics, table_of

#: The points of a grid through which a curve is drawn near any value.
STENCIL = 5


def _stencils(grid: Floats, at: Floats) -> tuple[Floats, Floats]:
    """Matrices that take a smooth function on the `grid` to its values and slopes `at` some points.

    Past the ends of the grid, it goes straight on.
    """
    size, inside = min(STENCIL, len(grid)), at.clip(grid[0], grid[-1])
    first = (np.searchsorted(grid, inside) - size // 2).clip(0, len(grid) - size)
    near = first[:, None] + np.arange(size)
    terms = np.linalg.inv((grid[near] - inside[:, None])[:, :, None] ** np.arange(size))
    values, slopes = np.zeros((2, len(at), len(grid)))
    np.put_along_axis(values, near, terms[:, 0] + (at - inside)[:, None] * terms[:, 1], axis=1)
    np.put_along_axis(slopes, near, terms[:, 1], axis=1)
    return values, slopes


def _fisher(table: Floats, stencils: tuple[Floats, Floats]) -> Floats:
    """The information at each point in each row of a table, which is rows by grid by categories.

    The logits of reaching each category are straight lines or nearly, so those are interpolated.
    """
    tiny = np.finfo(float).tiny
    below, above = table.cumsum(axis=2)[..., :-1], table[..., ::-1].cumsum(axis=2)[..., -2::-1]
    logits = np.log(above + tiny) - np.log(below + tiny)
    logit, slope = (stencil @ logits for stencil in stencils)
    reached, short = (np.exp(-np.logaddexp(0, sign * logit)) for sign in (-1, 1))
    chances = -np.diff(reached, prepend=1, append=0)
    chances[..., 0] = short[..., 0]
    slopes = np.diff(reached * short * slope, prepend=0, append=0)
    terms = np.divide(slopes**2, chances, out=np.zeros_like(slopes), where=chances > 1e-15)
    return np.asarray(terms.sum(axis=2))


def _item_information(network: Any, trait: str, at: Floats) -> Floats:
    """Points by items. An item's other parents are taken as known, and averaged over."""
    stencils = _stencils(network.traits[trait], at)
    found = np.zeros((len(at), len(network.items)))
    priors: list[dict[str, Floats]] = []
    for place, item in enumerate(network.items):
        if trait not in (parents := network.parents(item)):
            continue
        table = np.moveaxis(network.table(item), parents.index(trait), -2)
        shares = np.ones(1)
        for other in (name for name in parents if name != trait):
            priors = priors or [network.posterior(group=one) for one in network.groups or [None]]
            shares = np.outer(shares, np.mean([prior[other] for prior in priors], axis=0)).ravel()
        found[:, place] = shares @ _fisher(table.reshape(-1, *table.shape[-2:]), stencils)
    return found


def _points(at: ArrayLike) -> Floats:
    try:
        points = np.atleast_1d(np.asarray(at, dtype=np.float64))
    except TypeError, ValueError:
        points = np.array([np.nan])
    if points.ndim != 1 or not np.isfinite(points).all():
        raise ModelError(f"at must be a value of the trait or a list of them, got {at!r:.80}")
    return points


def information(model: object, at: ArrayLike) -> pl.DataFrame:
    model, points, tables = static(model, "information", "Use check_items"), _points(at), []
    for trait in traits_of(model):
        if _is_measured(model, trait):
            by_item = _item_information(model, trait, points)
            own = zip(model.items, by_item.T, strict=True)
            tables.append(
                table_of(
                    pl.Series("trait", [trait] * len(points), pl.String),
                    pl.Series("ability", points),
                    pl.Series("test", by_item.sum(axis=1)),
                    *(pl.Series(item, column) for item, column in own),
                )
            )
    if not tables:
        raise ModelError(
            "information curves need items that depend on a trait, and this model has none. For "
            "skills, ls.mutual_information gives what an item tells, and reliability what all do"
        )
    return pl.concat(tables)


def _is_measured(network: Any, trait: str) -> bool:
    return any(trait in network.parents(item) for item in network.items)


def _marginal(model: Any, responses: Responses, trait: str) -> float | None:
    """The mean of `I / (I + 1 / variance)` over everyone's fitted distribution."""
    if model.covariates or not _is_measured(model, trait):
        return None
    grid = model.traits[trait]
    weights = sum(
        part.core.total_weight()
        * model.posterior(group=part.group if model.groups else None)[trait]
        for part in responses.parts
    )
    variance = np.cov(grid, aweights=weights, ddof=0)
    test = _item_information(model, trait, grid).sum(axis=1)
    return float(np.average(test / (test + 1 / variance), weights=weights))


def _empirical(means: Floats, errors: Floats, weights: Floats) -> float:
    """The share of the variance of a trait that the posterior means have."""
    spread = weights @ (means - np.average(means, weights=weights)) ** 2 / max(weights.sum() - 1, 1)
    return float(spread / (spread + np.average(errors**2, weights=weights)))


def reliability(fit: Fitted, seed: int, threads: int | None) -> pl.DataFrame:
    model = static(fit.model, "reliability", "Use predictive_fit or cross_validate")
    responses, seed, job = fit.responses, whole("seed", seed), run(threads)
    core, traits = statistics(model, responses, threads), traits_of(model)
    skills = [name for name in model.reported if name not in traits]
    rows: list[dict[str, object]] = []
    if traits:
        moments = in_input_order(responses, core.abilities(traits, job), (len(traits), 2))
        for trait, (means, errors) in zip(traits, moments.transpose(1, 2, 0), strict=True):
            empirical = _empirical(means, errors, responses.weights)
            marginal = _marginal(model, responses, trait)
            rows.append({"name": trait, "reliability": empirical, "marginal": marginal})
    if skills:
        refuse_covariates(model, "the consistency of skills")
        # With a trait among them, the reported variables have no whole state to be right about.
        names = [*skills, None] if len(skills) == len(model.reported) else skills
        found = zip(names, *core.classification(seed, job), strict=False)
        rows += [dict(zip(("name", "accuracy", "consistency"), row, strict=True)) for row in found]
    figures = dict.fromkeys(("reliability", "marginal", "accuracy", "consistency"), pl.Float64)
    return pl.DataFrame(rows, {"name": pl.String, **figures})
