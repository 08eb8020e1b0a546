"""Knowledge structures over time."""

import json
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from ... import _core
from ...data.frames import labels_of
from ...data.structure import Structure
from ...errors import ModelError
from ...estimate.fit import Fit
from ...runtime import Floats, to_json
from ..blim import Blim, ByItem, by_item
from ..storage import OPENERS
from ._chain import ChainModel
from .learners import JointLearner


class StructureTracing(ChainModel):
    """A learner is in one state of a listed structure, and moves into its outer fringe.

    Args:
        start: A `Blim`, or a fit of one, that gives the slips, the guesses and the probabilities
            of the first state. A `Structure` stands for `Blim(structure)`.
        learn: The chance of learning an item of the outer fringe, when it has its turn.
        moves: Whose turn it is after a slice. With `"practised"`, that of each item in the slice.
            With `"any"`, that of one item of the outer fringe, drawn evenly.
    """

    def __init__(
        self,
        start: Structure | Blim | Fit[Blim],
        learn: ByItem = 0.2,
        moves: Literal["practised", "any"] = "practised",
    ) -> None:
        blim = start.predictive if isinstance(start, Fit) else start
        blim = Blim(blim) if isinstance(blim, Structure) else blim
        if not isinstance(blim, Blim):
            raise ModelError(f"expected a Structure, a Blim or a fit of one, got {start!r}")
        if blim.groups or "dont_know" in blim._given:
            raise ModelError(
                "expected a Blim without groups or dont_know; for one group, use for_group"
            )
        if moves not in ("practised", "any"):
            raise ModelError(f'moves must be "practised" or "any", got {moves!r}')
        spec = {
            "structure": json.loads(blim.structure.core.__getnewargs__()[0]),
            "practised": moves == "practised",
        }
        core = _core.Chain(to_json({"structure_tracing": spec}))
        rates = np.column_stack([blim.slip, blim.guess, by_item("learn", learn, blim.items)])
        values = np.concatenate([rates.ravel(), blim.state_probabilities()])
        self._compiled = core.with_values(values)

    @cached_property
    def structure(self) -> Structure:
        """The states."""
        return Structure(_core.Structure(to_json(self.spec["structure_tracing"]["structure"])))

    @cached_property
    def slice(self) -> Blim:
        return self.with_prior(self.values[3 * len(self.structure.items) :])

    @property
    def hidden(self) -> dict[str, int]:
        return dict.fromkeys(self.structure.items, 2)

    def with_prior(self, probabilities: Floats) -> Blim:
        rates = self.values[: 3 * len(self.structure.items)].reshape(-1, 3).T.copy()
        given = {"slip": rates[0], "guess": rates[1], "state": probabilities}
        return Blim.__new__(Blim)._set(self.structure, "free", [], given)

    @property
    def placement(self) -> Blim:
        """The model of a learner who has just arrived, for a placement test."""
        return self.slice

    def learner(self) -> JointLearner:
        """A new learner, to be followed answer by answer."""
        return JointLearner(self)

    def _is_prior(self) -> pl.Expr:
        return pl.col("parameter") == "state"

    def named_labels(self) -> pl.DataFrame:
        labels, states = super().named_labels(), self.slice.named_labels()
        names = labels_of(states.filter(parameter="state")["item"])
        return labels.with_columns(pl.concat([labels["item"].drop_nulls(), names]))

    def item_table(self) -> pl.DataFrame:
        return self._means("slip", "guess", "learn")

    def __repr__(self) -> str:
        return f"<StructureTracing of {len(self.structure.items)} items>"


OPENERS["structure_tracing"] = lambda saved: StructureTracing.from_core(_core.Chain.open(saved))
