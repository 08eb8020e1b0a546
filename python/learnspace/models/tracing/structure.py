"""Knowledge structures over time."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import polars as pl

from ... import _core
from ...data.frames import labels_of
from ...data.names import names_of, quoted
from ...data.structure import Structure
from ...errors import ModelError
from ...estimate.fit import Fit
from ...runtime import Floats, to_json
from ..blim import Blim, ByItem, by_item
from ..storage import OPENERS
from ._chain import ChainModel, assigned
from .learners import JointLearner, Learner, MarkovLearner


class StructureTracing(ChainModel):
    """A learner is in one state of a listed structure, and moves into its outer fringe.

    Args:
        start: A `Blim`, or a fit of one, that gives the slips, the guesses and the probabilities
            of the first state. A `Structure` stands for `Blim(structure)`.
        learn: The chance of learning an item of the outer fringe, when it has its turn.
        moves: Whose turn it is after a slice. With `"practised"`, that of each item in the slice.
            With `"any"`, that of one item of the outer fringe, drawn evenly.
        groups: Groups of learners with their own first state, by default those of the `Blim`. A
            fit to responses with a `group` column adds them by itself.
    """

    kind = "structure_tracing"

    def __init__(
        self,
        start: Structure | Blim | Fit[Blim],
        learn: ByItem = 0.2,
        moves: Literal["practised", "any"] = "practised",
        *,
        groups: Iterable[object] = (),
    ) -> None:
        blim = start.predictive if isinstance(start, Fit) else start
        blim = Blim(blim) if isinstance(blim, Structure) else blim
        if not isinstance(blim, Blim):
            raise ModelError(f"expected a Structure, a Blim or a fit of one, got {start!r}")
        if any(own.has_dont_know for own in blim.codebooks.values()):
            raise ModelError('a model of learning has no "don\'t know"; leave dont_know out')
        names = names_of(groups, "groups") or list(blim.groups)
        if blim.groups and set(names) != set(blim.groups):
            raise ModelError(f"groups must be those of the Blim, {quoted(blim.groups)}")
        if moves not in ("practised", "any"):
            raise ModelError(f'moves must be "practised" or "any", got {moves!r}')
        spec = {
            "structure": json.loads(blim.structure.core.__getnewargs__()[0]),
            "practised": moves == "practised",
            "groups": names,
            "prerequisites_first": True,
        }
        model = self.from_core(_core.Tracing(to_json({self.kind: spec})))
        rates = {
            "slip": blim.slip,
            "guess": blim.guess,
            "learn": by_item("learn", learn, blim.items),
        }
        for kind, values in rates.items():
            model = assigned(model, kind, values)
        for group in tuple(names) or (None,):
            first = blim.state_probabilities(group if blim.groups else None)
            model = assigned(model, "state", first, group)
        self._compiled = model.core

    @cached_property
    def structure(self) -> Structure:
        """The states."""
        return Structure(_core.Structure(to_json(self.spec["structure"])))

    @cached_property
    def slice(self) -> Blim:
        first = self.core.parameters().get("state", None, next(iter(self.groups), None))
        blim = Blim(self.structure, prior=first, groups=self.groups)
        return Blim.from_core(blim.core.with_parameters([self.core.parameters()]))

    @property
    def hidden(self) -> dict[str, int]:
        return dict.fromkeys(self.structure.items, 2)

    def with_prior(self, probabilities: Floats) -> Blim:
        blim = Blim(self.structure, prior=probabilities)
        return assigned(assigned(blim, "slip", self.slice.slip), "guess", self.slice.guess)

    @property
    def placement(self) -> Blim:
        """The model of a learner who has just arrived, for a placement test."""
        return self.slice

    def learner(self, group: object = None) -> JointLearner:
        """A new learner, to be followed answer by answer."""
        return JointLearner(self, group)

    def open_learner(self, text: str) -> Learner:
        return MarkovLearner.reopened(self, text, JointLearner)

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


OPENERS[StructureTracing.kind] = StructureTracing.open
