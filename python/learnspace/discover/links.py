"""Which prerequisite is wrong, and which is missing."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..data.frames import Frame
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import ModelError
from ..estimate.fit import Fit
from ..models.blim import DEFAULT_LEVELS, MAX_FREE_STATES, Blim, SimpleLearning
from ..runtime import Progress, run, running, whole
from ._evidence import LEVEL, MAX_UNSCREENED, Change, Evidence, Score, judged, ranked
from ._local import local_gains
from ._neighbours import (
    Link,
    direct_links,
    is_partial_order,
    looser,
    moved,
    n_cheap_fits,
    order_of,
    quick_fit,
)

#: The most neighbours of a link whose parameters its test allows for.
MAX_NEIGHBOURS = 8
#: Screened suggestions with a smaller p-value are followed to their neighbours, for so many rounds.
STRONG, MAX_ROUNDS = 1e-4, 4


def _n_levels(model: Blim) -> int:
    """The overall levels of a `SimpleLearning` prior, and 0 for any other."""
    return (
        0
        if isinstance(model.prior_form, str)
        else int(model.prior_form["simple_learning"]["levels"])
    )


def _named(model: Blim, links: Sequence[Sequence[int]]) -> pl.DataFrame:
    rows = [[model.items[at] for at in link] for link in links]
    return pl.DataFrame(rows, {"prerequisite": str, "item": str}, orient="row")


def _unlinked(model: Blim) -> NDArray[np.intp]:
    """The links that could be added.

    In a small structure, each runs from the item that is mastered more often. In a large one a
    missing link bends those shares, and the neighbours tell the direction better.
    """
    order = order_of(model.structure)
    is_open = ~(order | order.T)
    if len(order) <= MAX_UNSCREENED:
        nobody = Responses({item: [None] for item in model.items})
        groups = [model.for_group(group) for group in model.groups] or [model]
        mastery = np.mean([group.mastery(nobody)[0] for group in groups], axis=0)
        ranks = np.argsort(-mastery, kind="stable").argsort()
        is_open &= ranks[:, None] < ranks
    return np.argwhere(is_open)


class _Surroundings:
    """The parameters near a pair of items, which could absorb a change between the two."""

    def __init__(self, model: Blim) -> None:
        self.links = model.structure.core.direct_prerequisites()
        self.levels = _n_levels(model)
        self.neighbours: list[list[int]] = [[] for _ in model.items]
        for prerequisite, item in self.links:
            self.neighbours[item].insert(0, prerequisite)
            self.neighbours[prerequisite].append(item)

    def of(self, pair: Iterable[int]) -> list[Score]:
        pair = list(pair)
        near = [other for at in pair for other in self.neighbours[at][: MAX_NEIGHBOURS // 2]]
        scores: list[Score] = [{"success": [at, mastered]} for at in pair for mastered in (0, 1)]
        scores += [{"learn" if self.levels else "lowest": at} for at in dict.fromkeys(pair + near)]
        return scores + [{"level": level} for level in range(1, self.levels)]


def _ratio_bound(gain: float | None) -> float | None:
    """A p-value for models that are not nested: a ratio of r has a chance below 1 / r."""
    return None if gain is None else math.exp(-max(gain, 0))


def _refit(
    base: Fit[Blim], link: Link, responses: Responses, threads: int | None
) -> tuple[float | None, float | None]:
    """The log-likelihood gained by dropping a link, and a cautious p-value for that."""
    structure, is_free, fits = base.model.structure, not _n_levels(base.model), []
    for other in looser(structure, link):
        start = moved(base.model, other)
        if other.core.count_up_to(MAX_FREE_STATES) if is_free else start.cost.engine:
            fits.append(quick_fit(start, responses, threads))
    if not fits:
        return None, None
    best = min(fits, key=lambda fit: fit.aic)
    gain = best.log_likelihood - base.log_likelihood
    if gain > 1:
        # The refit may merely have found a maximum that the old structure has too.
        again = quick_fit(moved(best.model, structure), responses, threads)
        gain = min(gain, best.log_likelihood - again.log_likelihood)
    if is_free:
        return gain, _core.chi_squared_tail(max(2 * gain, 0), best.n_parameters - base.n_parameters)
    return gain, _ratio_bound(gain)


def _refits(
    model: Blim,
    is_fitted: bool,
    responses: Responses,
    table: pl.DataFrame,
    refits: int | None,
    threads: int | None,
) -> list[tuple[float | None, float | None]]:
    """The gain and the p-value of a refit, for the rows of `table` that get one."""
    links, levels = table[:, :2].rows(), _n_levels(model)
    found: list[tuple[float | None, float | None]] = [(None, None)] * len(links)
    if refits == 0 or not links:
        return found
    if model.prior_form == "uniform" or not is_partial_order(model.structure):
        if refits is None:
            return found
        raise ModelError(
            "refits need an estimated prior, and a structure that prerequisites alone describe"
        )
    n_cheap = n_cheap_fits(model, responses, max(levels, 1))
    if levels and n_cheap < len(links):
        z = table["z"].to_numpy()
        gains = local_gains(model, responses, links, z, refits, is_fitted, run(threads))
        return [(gain, _ratio_bound(gain)) for gain in gains]
    if doubted := links[: refits or n_cheap]:
        base = quick_fit(model, responses, threads)
        found[: len(doubted)] = (_refit(base, link, responses, threads) for link in doubted)
    return found


def check_prerequisites(
    fit: Fit[Blim] | Blim,
    responses: Responses | Frame,
    *,
    refits: int | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """The structure's direct links with the evidence against each, the most doubtful first.

    If a link is false, people who lack the prerequisite seem to guess the item too often, and
    people who master the item seem to slip on the prerequisite too often. One pass over the
    answers tests every link for that. They may have gaps and repeats, or come from adaptive tests.

    Args:
        refits: For how many of the most doubtful links the model is also fitted without them.
            That finds false links which a fit has hidden in large error rates. By default all in
            a small structure. In a large one under `SimpleLearning`, only the parameters near a
            link are refitted, under a prior against unusual values that counts towards the gain. A
            clearly false link stays dropped while others are judged, and by default the refits go
            on until 12 links have held.

    Returns:
        `prerequisite`, `item`, the log-likelihood that a refit would `gain`, the test's `z`, the
        smaller `p_value` of the two, and `p_adjusted`, which allows for the number of links by
        Holm's method. A value is null where there was no refit, or the answers cannot tell.
    """
    model, responses = judged(fit, Blim, responses, threads)
    refits = None if refits is None else whole("refits", refits)
    around = _Surroundings(model)
    changes: list[Change] = [
        (
            [(1, {"success_at": [item, 0, needed, 0]}), (-1, {"success_at": [needed, 1, item, 1]})],
            around.of((needed, item)),
        )
        for needed, item in around.links
    ]
    with running(threads, progress, "blocks") as job:
        names = _named(model, around.links)
        table = ranked(Evidence(model, responses, job).table(names, changes), len(changes))
    found = _refits(model, isinstance(fit, Fit), responses, table, refits, threads)
    gains, p_values = pl.DataFrame(found, {"gain": float, "p": float}, orient="row")
    smaller = pl.min_horizontal("p_value", pl.lit(p_values))
    return ranked(table.select("prerequisite", "item", gains, "z", smaller), len(changes))


def _stricter(model: Blim, link: Link, responses: Responses, threads: int | None) -> Fit[Blim]:
    links = sorted(direct_links(model.structure) | {link})
    return quick_fit(
        moved(model, Structure.from_prerequisites(links, model.items)), responses, threads
    )


def _widened(
    table: pl.DataFrame, free: Blim, simple: Blim, responses: Responses, threads: int | None
) -> pl.DataFrame:
    """Allows for states that have probabilities of their own.

    Those tie every pair of items a little, so z varies more than its nominal 1. As in a
    quasi-likelihood, the factor is the misfit of `SimpleLearning` for each parameter that it saves.
    It is measured with the strongest suggestion in place, which would else count as misfit.
    """
    if not (table["p_value"] < LEVEL).any():
        return table
    if is_partial_order(free.structure):
        fits = [_stricter(model, table.row(0)[:2], responses, threads) for model in (free, simple)]
    else:
        fits = [quick_fit(model, responses, threads) for model in (free, simple)]
    saved = max(fits[0].n_parameters - fits[1].n_parameters, 1)
    variance = max(2 * (fits[0].log_likelihood - fits[1].log_likelihood) / saved, 1)
    normal = NormalDist(0, math.sqrt(variance))
    tails = [None if z is None else normal.cdf(-z) for z in table["z"]]
    return table.with_columns(p_value=pl.Series(tails, dtype=pl.Float64))


def _without_refuted(
    table: pl.DataFrame, model: Blim, responses: Responses, threads: int | None
) -> pl.DataFrame:
    """Gives a p-value of 1 to the strong suggestions that a refit of a free prior rejects.

    Such a prior can tie two items together although many people master either one alone.
    """
    n_refits = n_cheap_fits(model, responses) if is_partial_order(model.structure) else 0
    strong = table.filter(pl.col("p_value") < LEVEL)[:n_refits, :2].rows()
    if not strong:
        return table
    base, refuted = quick_fit(model, responses, threads), []
    for at, link in enumerate(strong):
        fit = _stricter(model, link, responses, threads)
        loss = max(base.log_likelihood - fit.log_likelihood, 0)
        if (_core.chi_squared_tail(2 * loss, base.n_parameters - fit.n_parameters) or 0) < LEVEL:
            refuted.append(at)
    return table.with_columns(table["p_value"].clone().scatter(refuted, 1.0)) if refuted else table


def _suggestions(
    model: Blim, evidence: Evidence, pairs: NDArray[np.intp], candidates: int | None
) -> pl.DataFrame:
    """The tests of the most promising `pairs`.

    The screen tells the item better than its prerequisite. So unless the caller limits the
    candidates, the neighbours of an item's strongest prerequisite are tested next.
    """
    around, n = _Surroundings(model), len(model.items)
    index, learning = (
        {item: at for at, item in enumerate(model.items)},
        [{"learn": at} for at in range(n)],
    )
    chosen = evidence.shortlist(range(n), learning, pairs, candidates).tolist()
    is_open, tables = np.zeros((n, n), dtype=bool), []
    is_open[tuple(pairs.T)] = candidates is None
    for _ in range(1 + MAX_ROUNDS):
        changes: list[Change] = [
            ([(-1, {"lacking": [needed, learning[item]]})], around.of((needed, item)))
            for needed, item in chosen
        ]
        tables.append(evidence.table(_named(model, chosen), changes))
        for needed, item in chosen:
            is_open[needed, item] = False
        strong = (
            pl.concat(tables)
            .filter(pl.col("p_value") < STRONG)
            .sort("z", descending=True, maintain_order=True)
        )
        chosen = [
            [other, index[item]]
            for needed, item in strong.unique("item", keep="first", maintain_order=True)[
                :MAX_NEIGHBOURS, :2
            ].rows()
            for other in around.neighbours[index[needed]][:MAX_NEIGHBOURS]
            if is_open[other, index[item]]
        ]
        if not chosen:
            break
    return pl.concat(tables)


def suggest_prerequisites(
    fit: Fit[Blim] | Blim,
    responses: Responses | Frame,
    *,
    candidates: int | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """Links that the structure lacks with the evidence for each, the strongest first.

    The test asks whether an item is learned less often without another, given its own
    prerequisites and the learner's overall level. That needs a `SimpleLearning` prior, so under any
    other the structure is first fitted with one. Under a free prior, the p-values then allow for
    how badly that fits, and a strong suggestion that a cheap refit rejects gets a p-value of 1.

    Args:
        candidates: How many pairs get a test, which takes a pass for each prerequisite among
            them. A screen picks them. By default all for up to 32 items, each from the item that
            is mastered more often. Else 40, and then the neighbours of the strongest.

    Returns:
        The columns of `check_prerequisites` but `gain`. `p_adjusted` allows for all unlinked pairs.
    """
    model, responses = judged(fit, Blim, responses, threads)
    if not model.structure.is_learning_space:
        raise ModelError(
            "suggestions need a learning space, in which items are learned one at a time; for any "
            "other structure, compare its links with those of item_tree_analysis"
        )
    given = model
    if not _n_levels(model):
        start = Blim(model.structure, prior=SimpleLearning(levels=DEFAULT_LEVELS))
        model = quick_fit(start, responses, threads).model
    pairs = _unlinked(model)
    with running(threads, progress, "blocks") as job:
        table = _suggestions(model, Evidence(model, responses, job), pairs, candidates)
    table = ranked(table, len(pairs))
    if given.prior_form == "free":
        table = _widened(table, given, model, responses, threads)
        table = _without_refuted(table, given, responses, threads)
    return ranked(table, len(pairs))
