"""Refits of one neighbourhood of a large structure, with every other parameter held.

A fit hides a badly false link. It takes the prerequisite as mastered by all and often slipped on,
or the item as out of reach and often guessed, and either spreads along the neighbouring links. No
derivative at such a fit shows much. So the links between large error rates are tried first, from a
start at which those rates are ordinary, and a few passes then tell.

Dropping a true link beside a false one also gains, since it cuts the same chain. So a link that
gains must beat its neighbours, and then stays dropped while the others are judged.
"""

import contextlib
import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.responses import Responses
from ..errors import ConvergenceWarning, TooLargeError
from ..estimate.fit import Fit
from ..estimate.protocols import Data
from ..models.blim import Blim
from ..runtime import Floats, run
from ._evidence import expected_answers
from ._neighbours import Link, looser

#: Items up to this many links from either end are refitted.
REFIT_RADIUS = 2
#: The passes of a first try, and of each fit that follows a hopeful one.
FIRST_PASSES, FURTHER_PASSES = 2, 6
#: With few answers a person EM crawls, and a refit that is still undecided gets this many more.
LAST_PASSES = 20
#: A try is hopeful if this many more steps like its last would make it gain.
STEPS_AHEAD = 5
#: A link whose refit gains this much stays dropped, unless one of so many beside it gains more.
DECISIVE_GAIN, NEIGHBOURS_TRIED = 10.0, 2
#: By default the refits end when this many links have held.
HELD_TO_STOP = 12
#: An error rate is pulled to the usual one as if by this many answers.
PRIOR_ANSWERS = 100.0
#: An item with a rate this far above the usual one starts again from there.
BENT_EXCESS = 0.08
#: A z of 1 is as suspicious as an excess of this size.
EXCESS_PER_Z = 0.04


class _Base:
    """A BLIM under `SimpleLearning`, against which refits are measured."""

    def __init__(self, model: Blim, responses: Responses, threads: int | None) -> None:
        self._model, self.responses, self._job = model, responses, run(threads)
        self._data = model.bind(responses, self._job)
        self.log_likelihood, answers = expected_answers(model, self._data, self._job)
        rates = np.array([model.guess, model.slip])
        is_known = answers >= np.median(answers, axis=1, keepdims=True)
        self._usual = np.nanmedian(np.where(is_known, rates, np.nan), axis=1).clip(0.02, 0.3)
        #: How far each guess, and each slip, lies above the usual one.
        self.excess = (
            np.maximum(rates - self._usual[:, None], 0) * answers / (answers + PRIOR_ANSWERS)
        )

    def _around(self, link: Link) -> NDArray[np.bool_]:
        links = np.array(self._model.structure.core.direct_prerequisites())
        near = np.isin(self._model.items, link)
        for _ in range(REFIT_RADIUS):
            near[links[near[links].any(axis=1)]] = True
        return near

    def _unbent(self, link: Link) -> Floats:
        """The model's values, but ordinary ones where the link may have bent them."""
        model, is_end = self._model, np.isin(self._model.items, link)
        bent = is_end | self._around(link) & (self.excess > BENT_EXCESS).any(axis=0)
        values, kinds = model.values.copy(), model.labels["parameter"]
        for kind, usual in zip(("guess", "slip"), self._usual, strict=True):
            places = (kinds == kind).arg_true().to_numpy()[bent]
            values[places] = values[places].clip(0.02, usual)
        is_learning = kinds.is_in(["learn", "learn_logit"])
        for of_group in is_learning.arg_true().to_numpy().reshape(-1, len(bent)):
            values[of_group[bent]] = np.median(values[of_group])
        return values

    def _fit(self, start: Blim, data: Data, link: Link, passes: int) -> Fit[Blim]:
        labels, values = start.labels, start.values
        is_near = labels["item"].is_in(np.array(start.items)[self._around(link)].tolist())
        held = (~is_near.fill_null(False) | (labels["parameter"] == "level")).arg_true()
        bounds = [(at, values[at], values[at]) for at in held]
        constraints = {"informative": True, "bounds": bounds, "ties": []}
        options = {"accelerate": True, "starts": 1, "max_iter": passes, "tol": 0.5}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return Fit(start, self.responses, "ml", constraints, 0, options, [], self._job, data)

    def attempt(self, link: Link) -> Fit[Blim] | None:
        """The first passes without a link, in the way of dropping it that starts best."""
        form, values, starts = self._model.core.spec(), self._unbent(link), []
        for structure in looser(self._model.structure, link):
            with contextlib.suppress(TooLargeError):
                core = _core.Model.blim(structure.core, form, {})
                starts.append(Blim.from_core(core.with_values(values)))
        if not starts:
            return None
        bound = ((one, one.bind(self.responses, self._job)) for one in starts)
        best = max(bound, key=lambda pair: pair[1].expect(pair[0].core, self._job)[0])
        return self._fit(*best, link, FIRST_PASSES)

    def finish(self, link: Link, fit: Fit[Blim]) -> tuple[float, Blim]:
        """What an attempt gains in the end, and its model."""
        passes = FURTHER_PASSES
        for more in (FURTHER_PASSES, LAST_PASSES):
            gain = fit.log_likelihood - self.log_likelihood
            if gain + STEPS_AHEAD * np.ptp(fit.trace[-2:]) <= 0 or (
                more == LAST_PASSES and gain > DECISIVE_GAIN
            ):
                break
            fit, passes = self._fit(fit.model, fit.data, link, more), more
        best, model = self.log_likelihood, self._model
        if fit.log_likelihood > best + 1:
            # The base may be short of its maximum, or at a lesser one.
            again = self._fit(model.with_values(fit.model.values), self._data, link, passes)
            best = max(best, again.log_likelihood)
        return fit.log_likelihood - best, fit.model


def local_gains(
    model: Blim,
    responses: Responses,
    links: Sequence[Link],
    z: Floats,
    refits: int | None,
    threads: int | None,
) -> list[float | None]:
    """The log-likelihood gained by dropping each of the most suspicious links."""
    index = {item: at for at, item in enumerate(model.items)}
    ends = np.array([[index[name] for name in link] for link in links])
    gains: list[float | None] = [None] * len(links)
    base, from_z = _Base(model, responses, threads), EXCESS_PER_Z * np.nan_to_num(z)
    n_held, attempts = 0, dict[int, Fit[Blim] | None]()

    def reach(at: int) -> float:
        if at not in attempts:
            attempts[at] = base.attempt(links[at])
        return fit.log_likelihood if (fit := attempts[at]) else -math.inf

    for _ in range(len(links) if refits is None else min(refits, len(links))):
        if refits is None and n_held == HELD_TO_STOP:
            break
        suspicion = base.excess[1, ends[:, 0]] + base.excess[0, ends[:, 1]] + from_z
        order = np.argsort(-suspicion, kind="stable")[: np.isfinite(from_z).sum()]
        at, last = int(order[0]), None
        while at != last and reach(at) > base.log_likelihood + DECISIVE_GAIN:
            beside = order[np.isin(ends[order], ends[at]).any(axis=1) & (order != at)]
            last, at = at, max([at, *beside[:NEIGHBOURS_TRIED].tolist()], key=reach)
        from_z[at], gain = -math.inf, -math.inf
        if fit := attempts.pop(at):
            gain, dropped = base.finish(links[at], fit)
            gains[at] = gain
        if gain > DECISIVE_GAIN:
            base = _Base(dropped, responses, threads)
            attempts.clear()
        else:
            n_held += 1
    return gains
