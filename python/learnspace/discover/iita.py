"""Inductive item tree analysis."""

from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from .. import _core
from ..data.frames import Frame, column_names
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import ModelError
from ..runtime import Floats, run, to_json, whole

Variant = Literal["original", "corrected", "minimized"]


def _as_responses(responses: Responses | Frame, threads: int | None) -> Responses:
    """Responses from a frame in which every column but `person` is an item."""
    if isinstance(responses, Responses):
        return responses
    person = "person" if "person" in column_names(responses) else None
    return Responses(responses, person=person, threads=threads)


class ItemTree:
    """A chain of ever larger quasi orders, and the one that fits best.

    Attributes:
        items: The items' names.
        counterexamples: The people who failed a row's item and solved the column's.
        selected: The row of `candidates` with the least `diff`.
        diff: That candidate's mean squared error in the counterexamples.
        error_rate: Its estimated share of counterexamples where a link holds.
    """

    def __init__(self, responses: Responses, variant: Variant, threads: int | None) -> None:
        parts = [part.core for part in responses.parts]
        against, entries, fits = _core.item_tree(parts, to_json(variant), run(threads))
        self.items = responses.items
        self.counterexamples: Floats = against.reshape(len(self.items), -1)
        self._entries, self._fits = entries.reshape(len(self.items), -1), np.array(fits)
        self.selected = int(self._fits[:, 0].argmin())
        self.diff: float = fits[self.selected][0]
        self.error_rate: float = fits[self.selected][1]

    @cached_property
    def candidates(self) -> pl.DataFrame:
        """A row a quasi order: its `n_pairs`, `diff` and `error_rate`."""
        sizes = np.bincount(self._entries[self._entries < len(self._fits)].astype(np.intp))
        diff, error_rate = self._fits.T
        return pl.DataFrame({"n_pairs": sizes.cumsum(), "diff": diff, "error_rate": error_rate})

    def implications(self, candidate: int | None = None) -> pl.DataFrame:
        """Every `prerequisite` and `item` of a candidate, by default the selected one."""
        at = self.selected if candidate is None else whole("candidate", candidate)
        if at >= len(self._fits):
            raise ModelError(f"there are {len(self._fits)} candidates, so none is number {at}")
        names, (needed, item) = pl.Series(self.items), np.nonzero(self._entries <= at)
        return pl.DataFrame({"prerequisite": names.gather(needed), "item": names.gather(item)})

    @cached_property
    def structure(self) -> Structure:
        """The selected order. Items that imply each other are learned together."""
        return Structure.from_prerequisites(self.implications(), self.items, learned_together=True)

    def __repr__(self) -> str:
        return f"<ItemTree of {len(self.items)} items and {len(self._fits)} candidates>"


def item_tree_analysis(
    responses: Responses | Frame, variant: Variant = "minimized", *, threads: int | None = None
) -> ItemTree:
    """Finds prerequisites in right and wrong answers alone.

    Each pair is judged on the people who answered both of its items, so gaps must not depend on
    the answers. For adaptive tests, use `search_prerequisites`.

    Args:
        variant: `"original"`, `"corrected"`, or `"minimized"` for the minimised corrected one.
    """
    if variant not in ("original", "corrected", "minimized"):
        raise ModelError(f'variant must be "original", "corrected" or "minimized", got {variant!r}')
    return ItemTree(_as_responses(responses, threads), variant, threads)
