"""Refits of one neighbourhood of a large structure, with every other parameter held.

A fit hides a badly false link. It takes the prerequisite as mastered by all and often slipped on,
or the item as out of reach and often guessed, and either spreads along the neighbouring links. No
derivative at such a fit shows much, and it may be nearly as likely as the truth. So the refits have
a prior against unusual values. The links between the most unusual rates are tried first, from a
start at which those are ordinary.

Dropping a true link beside a false one also gains, since it cuts the same chain. So a link that
gains must beat its neighbours, and then stays dropped while the others are judged.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _core
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import TooLargeError
from ..models.blim import Blim
from ..runtime import Floats, Run, to_json
from ._anchor import Anchor
from ._neighbours import Link, looser, order_of

#: Items up to this many links from either end are refitted.
REFIT_RADIUS = 2
#: The passes that bring the whole model near its maximum, at first and after a link is dropped.
WHOLE_PASSES, PASSES_AFTER_DROP = 20, 5
#: So many ways of dropping a link get so many passes. The other ways follow if one of these gains.
FIRST_WAYS, FIRST_PASSES = 2, 2
#: Each further round is made if so many steps like the last would gain, and has so many passes.
ROUNDS = ((2, 4), (10, 16), (10, 16))
#: The passes that the old structure gets to make up for a gain.
CONTROL_PASSES = 5
#: A link whose refit gains this much stays dropped, unless one of so many beside it gains more.
DECISIVE_GAIN, NEIGHBOURS_TRIED = 10.0, 2
#: By default the refits end when this many links have held.
HELD_TO_STOP = 12
#: An item with a rate that costs this many nats under the prior starts again from the usual one.
BENT = 1.0


@dataclass(frozen=True)
class _Point:
    """A model with its answers. After a climb, `height` is its log-likelihood plus log-prior."""

    model: Blim
    data: _core.Data
    anchor: Anchor
    job: Run
    height: float = -math.inf
    last_gain: float = math.inf

    def climbed(self, passes: int, held: Iterable[int] = ()) -> _Point:
        problem = self.anchor.problem(self.model, self.data, list(held))
        found = problem.maximise(to_json({"starts": 1, "max_iter": passes, "tol": 0.3}), self.job)
        trace, model = found["trace"], self.model.with_values(found["values"])
        last_gain = 0 if found["converged"] else np.ptp(trace[-2:])
        return replace(self, model=model, height=trace[-1], last_gain=last_gain)

    def moved(self, model: Blim, items: Iterable[str]) -> _Point:
        """Another model, with the people who answered any of some `items`."""
        return replace(self, model=model, data=self.data.rebound(model.core, list(items), self.job))


def _promise(point: _Point) -> float:
    return point.height + point.last_gain


def _surroundings(whole: _Point, link: Link) -> tuple[list[str], list[int], Floats]:
    """The items whose answers a refit changes, the parameters that it holds, and its start."""
    model, anchor = whole.model, whole.anchor
    links, order = np.array(model.structure.core.direct_prerequisites()), order_of(model.structure)
    is_end = np.isin(model.items, link)
    is_free = is_end.copy()
    for _ in range(REFIT_RADIUS):
        is_free[links[is_free[links].any(axis=1)]] = True
    in_scope = is_free | order[is_end].any(axis=0)
    is_bent = is_end | in_scope & (anchor.costs(model) > BENT).any(axis=0)
    is_free |= is_bent
    # The chance of learning an item bears on every answer to it or above it.
    can_learn = is_free & ~(order & ~in_scope).any(axis=1)

    values, is_held = model.values.copy(), np.ones(len(model.values), dtype=bool)
    for kind, usual in zip(("guess", "slip"), anchor.usual, strict=True):
        places = np.array(model.named.positions(kind))
        values[places[is_bent]] = values[places[is_bent]].clip(0.02, usual)
        is_held[places[is_free]] = False
    for places in anchor.learning:
        bent = places[is_bent & can_learn]
        values[bent] = values[bent].clip(max=np.median(values[places]))
        is_held[places[can_learn]] = False
    scope = itertools.compress(model.items, in_scope & anchor.is_answered)
    return list(scope), np.flatnonzero(is_held).tolist(), values


class _Trial:
    """The refit without one link, to the people whom that concerns.

    It has no `point` if there is nobody, or every way of dropping the link is out of reach.
    """

    def __init__(self, whole: _Point, link: Link) -> None:
        self._whole, self._ways = whole, looser(whole.model.structure, link)
        self._scope, self._held, values = _surroundings(whole, link)
        first_ways = itertools.islice(self._ways, FIRST_WAYS if self._scope else 0)
        self.point = max(self._tried(first_ways, values), key=_promise, default=None)
        if self.point:
            self._base = whole.moved(whole.model, self._scope).climbed(0)

    def _tried(self, structures: Iterable[Structure], values: Floats) -> Iterator[_Point]:
        """The first passes from `values`, on each of the `structures` that is within reach."""
        for structure in structures:
            with contextlib.suppress(TooLargeError):
                core = _core.Model.blim(structure.core, self._whole.model.core.spec(), {})
                start = self._whole.moved(Blim.from_core(core.with_values(values)), self._scope)
                yield start.climbed(FIRST_PASSES, self._held)

    @property
    def gain(self) -> float:
        """What has been gained so far."""
        return self.point.height - self._base.height if self.point else -math.inf

    def finish(self, point: _Point) -> tuple[float, Blim]:
        """What is gained in the end from the first `point`, and the model there."""
        base = self._base
        for steps_ahead, passes in ROUNDS:
            ahead = steps_ahead * point.last_gain
            if ahead <= 1 or point.height + ahead <= base.height + 1:
                break
            point = point.climbed(passes, self._held)
        if point.height <= base.height + 1:
            return point.height - base.height, point.model
        point = max([point, *self._tried(self._ways, point.model.values)], key=_promise)
        # The base may be short of its maximum, or at a lesser one.
        unbent = replace(base, model=base.model.with_values(point.model.values))
        again = (start.climbed(CONTROL_PASSES, self._held) for start in (base, unbent))
        return point.height - max(own.height for own in again), point.model


def local_gains(
    model: Blim,
    responses: Responses,
    links: Sequence[Link],
    z: Floats,
    refits: int | None,
    is_fitted: bool,
    job: Run,
) -> list[float | None]:
    """The nats gained by dropping each of the most suspicious links."""
    index = {item: at for at, item in enumerate(model.items)}
    ends = np.array([[index[name] for name in link] for link in links])
    gains: list[float | None] = [None] * len(links)
    data = model.bind_here(responses, job)
    # Only estimates tell which prior suits them.
    for _ in range(1 if is_fitted else 2):
        whole = _Point(model, data, Anchor(model, data, job), job).climbed(WHOLE_PASSES)
        model = whole.model
    from_z = np.nan_to_num(z).clip(0) ** 2 / 2
    n_held, doubt, trials = 0, np.ones(len(index)), dict[int, _Trial]()

    def first_gain(at: int) -> float:
        if at not in trials:
            trials[at] = _Trial(whole, links[at])
        return trials[at].gain

    for _ in range(len(links) if refits is None else min(refits, len(links))):
        if refits is None and n_held == HELD_TO_STOP:
            break
        costs = doubt * whole.anchor.costs(whole.model)
        suspicion = costs[1, ends[:, 0]] + costs[0, ends[:, 1]] + from_z
        order = np.argsort(-suspicion, kind="stable")[: np.isfinite(from_z).sum()]
        at, last = int(order[0]), None
        while at != last and first_gain(at) > DECISIVE_GAIN:
            beside = order[np.isin(ends[order], ends[at]).any(axis=1) & (order != at)]
            last, at = at, max([at, *beside[:NEIGHBOURS_TRIED].tolist()], key=first_gain)
        trial, from_z[at], gain = trials.pop(at), -math.inf, -math.inf
        if trial.point:
            gain, dropped = trial.finish(trial.point)
            gains[at] = gain
        if gain > DECISIVE_GAIN:
            whole = whole.moved(dropped, model.items).climbed(PASSES_AFTER_DROP)
            trials.clear()
        else:
            n_held += 1
            # Large rates that one link does not explain are less likely due to the next.
            doubt[ends[at]] /= 2
    return gains
