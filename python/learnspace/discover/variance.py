"""PVAF: how much of an item's variance between profiles some skills account for.

The method is de la Torre and Chiu's (2016). Each profile's chance of success is estimated from the
posteriors, whatever rule the model gives the item.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ..data.frames import Frame
from ..data.responses import Responses
from ..errors import ModelError, TooLargeError
from ..measure.subject import Fitted, refuse_covariates, static, statistics
from ..runtime import Floats, number, run

#: Every set of skills is tried, which for so many takes three to their power steps an item.
MAX_SKILLS = 12


class Variances:
    """For each set of a network's binary skills, the share of each item's variance that it has."""

    def __init__(self, network: Any, responses: Responses, threads: int | None) -> None:
        self._skills, n_items = list(network.reported), len(network.items)
        refuse_covariates(network, "PVAF")
        if odd := [name for name, levels in network.reported.items() if len(levels) != 2]:
            raise ModelError(f"PVAF needs binary skills, and {odd[0]!r} is not one")
        if (n := len(self._skills)) > MAX_SKILLS:
            raise TooLargeError(f"PVAF takes up to {MAX_SKILLS} skills, and this model has {n}")
        sums = np.zeros((2**n, 1 + 2 * n_items))
        for levels, found in statistics(network, responses, threads).profiles(run(threads)):
            profiles = levels.reshape(-1, n) @ (1 << np.arange(n))
            np.add.at(sums, profiles, found.reshape(-1, len(profiles)).T)
        # Weighted by the answers, a coarser set can never have more variance than a finer one.
        answers, scores = sums[:, 1::2], sums[:, 2::2]
        squares = np.empty((2**n, n_items))

        def visit(kept: int, first: int, table: Floats) -> None:
            """Fills in a set, and those that also lack some of the skills from `first` on."""
            counts, totals = table.reshape(2, -1, n_items)
            squares[kept] = (totals**2 / np.maximum(counts, 1e-300)).sum(axis=0)
            for skill in range(first, n):
                visit(kept & ~(1 << skill), skill + 1, table.sum(axis=n - skill, keepdims=True))

        visit(2**n - 1, 0, np.stack([answers, scores]).reshape(2, *[2] * n, n_items))
        between = squares - squares[0]
        #: Sets, as bits, by items. NaN for an item that does not vary between profiles.
        self.shares: Floats = (between / np.where(between[-1] > 1e-9, between[-1], np.nan)).clip(
            0, 1
        )

    def bits(self, skills: Sequence[str]) -> int:
        return sum(1 << at for at, name in enumerate(self._skills) if name in skills)

    def names(self, bits: int) -> list[str]:
        return [name for at, name in enumerate(self._skills) if bits >> at & 1]


def pvaf(
    fit: Fitted,
    responses: Responses | Frame | None = None,
    *,
    cutoff: float = 0.95,
    threads: int | None = None,
) -> pl.DataFrame:
    """For each item, the fewest skills that account for most of its variance between profiles.

    This is a description and no test: in small samples it asks for too many skills, where
    `check_qmatrix` holds its level.

    Args:
        fit: A fit of a network of up to 12 binary skills, best under `"gdina"`.
        responses: By default those of the fit.
        cutoff: The share that is enough.

    Returns:
        A row an `item`, the lowest `pvaf` first: its `skills` and their `pvaf`, the `suggested`
        skills and their `suggested_pvaf`, and whether that is a `change`.
    """
    if not isinstance(fit, Fitted) or not hasattr(fit.model, "parents"):
        raise ModelError(f"pvaf needs a fit of a Network, got {fit!r:.80}")
    if not 0 < number("cutoff", cutoff) <= 1:
        raise ModelError(f"cutoff must be above 0 and at most 1, got {cutoff!r}")
    network: Any = static(fit.model, "pvaf", "Fit a Network to one sitting")
    answers = fit.responses if responses is None else network.read(responses, threads)
    variances, rows = Variances(network, answers, threads), []
    sizes = np.bitwise_count(np.arange(len(variances.shares)))
    for item, shares in zip(network.items, variances.shares.T, strict=True):
        now = variances.bits(network.parents(item))
        enough = np.flatnonzero(shares >= cutoff - 1e-12)
        best = int(min(enough, key=lambda bits: (sizes[bits], -shares[bits]), default=now))
        own, suggested = ((variances.names(bits), shares[bits]) for bits in (now, best))
        rows.append((item, *own, *suggested, best != now))
    names = pl.List(pl.String)
    schema: dict[str, Any] = {"item": str, "skills": names, "pvaf": float, "suggested": names}
    table = pl.DataFrame(rows, schema | {"suggested_pvaf": float, "change": bool}, orient="row")
    return table.fill_nan(None).sort("pvaf", nulls_last=True, maintain_order=True)
