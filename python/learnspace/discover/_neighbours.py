"""Structures that differ in one link, and quick fits of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.responses import Responses
from ..data.structure import Structure
from ..estimate.fit import Fit
from ..models.blim import Blim, SimpleLearning
from ..models.static import StaticModel

type Link = tuple[str, str]

#: Refits are cheap while their states times patterns times levels sum to less.
REFIT_BUDGET = 3e8
MAX_REFITS = 100


def direct_links(structure: Structure) -> set[Link]:
    return set(structure.prerequisites().rows())


def order_of(structure: Structure) -> NDArray[np.bool_]:
    """Whether a row's item is the column's, or one of its prerequisites."""
    order = np.eye(len(structure.items), dtype=bool)
    for item, needed in enumerate(structure.core.necessary()):
        order[needed, item] = True
    return order


def is_partial_order(structure: Structure) -> bool:
    """Whether its direct links alone describe a structure."""
    if not structure.is_learning_space:
        return False
    clauses = structure.core.clauses()
    if clauses is not None and all(len(several) == 1 for several in clauses):
        return True
    order = Structure.from_prerequisites(direct_links(structure), structure.items)
    return order.core.count_up_to(structure.n_states) is not None


def without[T](links: set[tuple[T, T]], link: tuple[T, T]) -> list[set[tuple[T, T]]]:
    """The ways to drop a link, from the loosest to the one that keeps all else that it implied.

    The item may still need what its prerequisite needs, and its dependents the prerequisite.
    """
    needed, item = link
    below = {(other, item) for other, at in links if at == needed}
    above = {(needed, other) for at, other in links if at == item}
    return [links - {link} | kept for kept in (set(), below, above, below | above)]


def looser(structure: Structure, link: Link) -> Iterator[Structure]:
    """The distinct structures that dropping a link can leave.

    The first keeps every other link that the author gave, even if this one implied it. The second
    keeps all that it implied.
    """
    items, seen = list(structure.items), set()
    pair = items.index(link[0]), items.index(link[1])
    direct, clauses = set(structure.core.direct_prerequisites()), structure.core.clauses() or []
    given = {(one, at) for at, own in enumerate(clauses) if len(own) == 1 for one in own[0]}
    for links in ((direct | given) - {pair}, *reversed(without(direct, pair))):
        core = _core.Structure.from_prerequisites(items, sorted(links), False)
        if (key := frozenset(core.direct_prerequisites())) not in seen:
            seen.add(key)
            yield Structure(core)


def moved(model: Blim, structure: Structure) -> Blim:
    """A start on another structure: the same values, away from bounds that suit only the old."""
    prior = (model.for_group(model.groups[0]) if model.groups else model).prior
    if isinstance(prior, SimpleLearning):
        learn = np.clip(np.asarray(prior.learn), 0.1, 0.9)
        prior = SimpleLearning(learn, prior.levels, prior.spread)
    else:
        prior = None
    slip, guess = (np.clip(rate, 0.02, 0.3) for rate in (model.slip, model.guess))
    dont_know = model.core.values_of("dont_know")
    return Blim(structure, slip, guess, prior, dont_know=dont_know if dont_know.size else None)


def n_cheap_fits(model: StaticModel, responses: Responses, levels: int = 1) -> int:
    """How many models of this size a check fits unless it is told otherwise."""
    # A cell of a tree takes far longer than a listed state, and few people make no fit quick.
    size = model.cost.size * (10 if model.cost.engine == "tree" else 1)
    return min(int(REFIT_BUDGET / (size * max(responses.n_patterns, 2000) * levels)), MAX_REFITS)


def quick_fit(model: StaticModel, responses: Responses, threads: int | None) -> Fit[Any]:
    """One start, to the precision that a comparison needs."""
    return model.fit(responses, starts=1, tol=0.01, threads=threads, progress=False)
