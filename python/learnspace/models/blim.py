"""The basic local independence model."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..assess.sitting import Sitting
from ..data.codebook import BINARY
from ..data.names import by_name, names_of, quoted
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import ModelError
from ..runtime import Floats, to_json, whole
from .static import Cost, StaticModel
from .storage import OPENERS

#: One number for all items, an array in their order, or a mapping by item.
type ByItem = float | ArrayLike | Mapping[Any, float]

#: Up to this many states, a fit without a given prior estimates a probability for each.
MAX_FREE_STATES = 100_000
DEFAULT_LEVELS = 7
_ITEM_KINDS = ("slip", "guess", "dont_know")


@dataclass(frozen=True, eq=False)
class SimpleLearning:
    """A prior with one parameter an item, for learning spaces of any size.

    Attributes:
        learn: The chance of having learned an item once its prerequisites are known.
        levels: Above 1, a hidden overall level shifts those chances:
            `logit learn(item, level) = logit learn(item) + spread * θ(level)`, with θ evenly
            spaced from -2 to 2.
        spread: How far the levels lie apart.
        weights: The probability of each level. By default they are equal.
    """

    learn: ByItem = 0.75
    levels: int = 1
    spread: float = 1.0
    weights: ArrayLike | None = None


def _numbers(name: str, values: object) -> Floats:
    try:
        return np.array(values, dtype=float)
    except TypeError, ValueError:
        raise ModelError(f"{name} must be numbers, got {values!r}") from None


def by_item(name: str, given: ByItem, items: tuple[str, ...]) -> Floats:
    """A probability for each item."""
    if isinstance(named := by_name(given, items), Mapping):
        if odd := named.keys() ^ set(items):
            raise ModelError(
                f"{name} must name exactly the items, and differs in {quoted(sorted(odd))}"
            )
        given = [named[item] for item in items]
    values = _numbers(name, given)
    if values.shape not in ((), (len(items),)):
        raise ModelError(f"{name} must be one number or {len(items)}, got the shape {values.shape}")
    values = np.broadcast_to(values, len(items))
    if (bad := np.flatnonzero(~((values >= 0) & (values <= 1)))).size:
        raise ModelError(f"{name} of {items[bad[0]]!r} is {values[bad[0]]}; expected a probability")
    return values


def _distribution(name: str, given: object, n: int) -> Floats:
    values = _numbers(name, given)
    if values.shape != (n,):
        raise ModelError(f"{name} must have {n} probabilities, got the shape {values.shape}")
    if (bad := np.flatnonzero(~(values >= 0))).size:
        raise ModelError(f"entry {bad[0]} of {name} is {values[bad[0]]}; expected a probability")
    if not abs(values.sum() - 1) <= 1e-6:
        raise ModelError(f"{name} sums to {values.sum()}; expected probabilities that sum to 1")
    return values if abs(values.sum() - 1) < 1e-12 and values.max() <= 1 else values / values.sum()


def _is_curriculum(structure: Structure) -> bool:
    """Whether its states are too many for a probability each, and `SimpleLearning` applies."""
    return (
        2 ** len(structure.items) > MAX_FREE_STATES
        and structure.core.count_up_to(MAX_FREE_STATES) is None
        and structure.is_learning_space
    )


def _prior(structure: Structure, prior: object) -> tuple[Any, dict[str, Floats]]:
    """The form of a prior, and the values of each kind of its parameters."""
    if prior is None:
        prior = SimpleLearning(levels=DEFAULT_LEVELS) if _is_curriculum(structure) else "uniform"
    if isinstance(prior, str):
        if prior != "uniform":
            raise ModelError(f'the only prior with a name is "uniform", got {prior!r}')
        return "uniform", {}
    if isinstance(prior, SimpleLearning):
        levels, learn = (
            whole("levels", prior.levels, 1),
            by_item("learn", prior.learn, structure.items),
        )
        if not structure.is_learning_space:
            raise ModelError(
                "SimpleLearning needs a learning space: a structure closed under union in which "
                "items are learned one at a time"
            )
        form = {"simple_learning": {"levels": levels}}
        if levels == 1:
            return form, {"learn": learn}
        with np.errstate(divide="ignore"):
            given = {
                "learn_logit": np.clip(np.log(learn) - np.log1p(-learn), -40, 40),
                "spread": _numbers("spread", [prior.spread]),
            }
        if prior.weights is not None:
            given["level"] = _distribution("weights", prior.weights, levels)
        return form, given
    if isinstance(prior, Mapping):
        aligned = np.zeros(len(structure.states()))
        for state, probability in prior.items():
            at = structure.core.position(structure.positions(state))
            if at is None:
                raise ModelError(
                    f"the prior names {set(state)}, which is not a state of the structure"
                )
            aligned[at] += _numbers("prior", probability)
        prior = aligned
    return "free", {"state": _distribution("prior", prior, structure.n_states)}


class Blim(StaticModel):
    """A learner is in one state of a structure, slips on mastered items and guesses on the others.

    Args:
        structure: The states.
        slip: The chance of a wrong answer to a mastered item: a number, an array or a mapping.
        guess: The chance of a right answer to any other. `slip + guess` must be below 1.
        prior: `"uniform"`, an array aligned with `structure.states()`, a mapping by state (those
            left out get 0), or `SimpleLearning`. `None` is uniform up to 100,000 states, and for a
            larger learning space `SimpleLearning` with 7 levels. A fit estimates the prior in the
            form given. From a uniform one it estimates a probability for each state, or past
            100,000 states that same `SimpleLearning`.
        dont_know: The chance of "don't know" on an item that is not mastered, if that is a third
            answer. On a mastered item it is 0.01.
        groups: Groups of learners that each get a copy of the prior. A fit to responses with a
            `group` column adds them by itself.
    """

    def __init__(
        self,
        structure: Structure,
        slip: ByItem = 0.1,
        guess: ByItem = 0.1,
        prior: ArrayLike | Mapping[Any, float] | SimpleLearning | Literal["uniform"] | None = None,
        *,
        dont_know: ByItem | None = None,
        groups: Iterable[object] = (),
    ) -> None:
        if not isinstance(structure, Structure):
            raise ModelError(f"expected a Structure, got {type(structure).__name__}")
        items = structure.items
        given = {"slip": by_item("slip", slip, items), "guess": by_item("guess", guess, items)}
        if (bad := np.flatnonzero(given["slip"] + given["guess"] >= 1)).size:
            slip, guess = given["slip"][bad[0]], given["guess"][bad[0]]
            raise ModelError(
                f"{items[bad[0]]!r} has slip {slip} and guess {guess}; slip + guess must be below "
                "1, or a right answer would speak against mastery"
            )
        if dont_know is not None:
            given["dont_know"] = by_item("dont_know", dont_know, items)
        form, of_prior = _prior(structure, prior)
        self._set(structure, form, names_of(groups, "groups"), given | of_prior)

    def _set(
        self, structure: Structure, form: Any, groups: list[str], given: dict[str, Floats]
    ) -> None:
        self._structure, self.prior_form, self._groups, self._given = structure, form, groups, given

    @classmethod
    def _of(
        cls, structure: Structure, form: Any, groups: list[str], given: dict[str, Floats]
    ) -> Blim:
        """A model of parts that need no checking."""
        self = cls.__new__(cls)
        self._set(structure, form, groups, given)
        return self

    @cached_property
    def core(self) -> _core.Model:
        """Compiled at first use, so that `cost` can be read before."""
        form = to_json([self.prior_form, "dont_know" in self._given, self._groups])
        return _core.Model.blim(self._structure.core, form, self._given)

    @classmethod
    def from_core(cls, core: _core.Model) -> Blim:
        form, _, groups = json.loads(core.spec())
        kinds = (*_ITEM_KINDS, "state", "learn", "learn_logit", "spread", "level")
        given = {kind: values for kind in kinds if (values := core.values_of(kind)).size}
        self = cls._of(Structure(core.structure()), form, groups, given)
        self.__dict__["core"] = core
        return self

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(
            self._structure.items, (*BINARY, "2") if "dont_know" in self._given else BINARY
        )

    @property
    def structure(self) -> Structure:
        """The states."""
        return self._structure

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that have a prior of their own, if any do."""
        return tuple(self._groups)

    @property
    def slip(self) -> Floats:
        """Each item's slip."""
        return self._given["slip"].copy()

    @property
    def guess(self) -> Floats:
        """Each item's guess."""
        return self._given["guess"].copy()

    @cached_property
    def cost(self) -> Cost:
        """Which engine would do the work and how large that work is, without doing any."""
        return Cost.from_json(_core.Model.blim_cost(self._structure.core, to_json(self.prior_form)))

    @property
    def prior(self) -> Floats | SimpleLearning | Literal["uniform"] | None:
        """The prior, in the form that `Blim` takes. With groups, use `for_group` first."""
        self._group(None)
        given = self._given
        if "learn_logit" in given:
            learn = 1 / (1 + np.exp(-given["learn_logit"]))
            return SimpleLearning(
                learn,
                self.prior_form["simple_learning"]["levels"],
                float(given["spread"][0]),
                self.core.values_of("level"),
            )
        if "learn" in given:
            return SimpleLearning(given["learn"].copy())
        if "state" in given:
            return given["state"].copy()
        return "uniform" if _is_curriculum(self._structure) else None

    def for_group(self, group: object) -> Blim:
        """The model of one group alone."""
        at, n = self._group(group), max(len(self._groups), 1)
        given = {
            kind: values if kind in _ITEM_KINDS else self.core.values_of(kind).reshape(n, -1)[at]
            for kind, values in self._given.items()
        }
        alone = self._of(self._structure, self.prior_form, [], given)
        return alone.with_covariates_of(self)

    def state_probabilities(self, group: object = None) -> Floats:
        """The prior probability of each row of `structure.states()`."""
        return self.core.state_probabilities(self._group(group))

    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Blim, list[str]]:
        structure, form, given, notes = self._structure, self.prior_form, self._given, []
        if form == "uniform" and responses.covariates.width and structure.is_learning_space:
            form, of_prior = _prior(structure, SimpleLearning(levels=DEFAULT_LEVELS))
            given = given | of_prior
            notes = [
                f"For the covariates, the prior is SimpleLearning with {DEFAULT_LEVELS} levels."
            ]
        if form == "uniform" and ("prior" not in fixed or np.ndim(fixed["prior"])):
            form = "free"
            if _is_curriculum(structure):
                form, of_prior = _prior(structure, SimpleLearning(levels=DEFAULT_LEVELS))
                given = given | of_prior
                notes = [
                    f"The structure has over {MAX_FREE_STATES:,} states, so the prior is "
                    f"SimpleLearning with {DEFAULT_LEVELS} levels."
                ]
        if responses.has_dont_know and "dont_know" not in given:
            given = given | {"dont_know": by_item("dont_know", 0.3, structure.items)}
        groups = self._groups or list(responses.groups)
        if (form, groups) == (self.prior_form, self._groups) and given is self._given:
            return self, notes
        return self._of(structure, form, groups, given), notes

    def sitting(
        self, group: str | None, covariates: Mapping[str, float], learner: str | None
    ) -> Sitting:
        return replace(super().sitting(group, covariates, learner), reports_on="item")

    def _is_prior(self) -> pl.Expr:
        return ~pl.col("parameter").is_in(_ITEM_KINDS)

    def named_labels(self) -> pl.DataFrame:
        labels = super().named_labels()
        names = None
        if self.prior_form == "free":
            names = (
                "{"
                + self._state_column(self._structure.states().view(np.uint8)).list.join(", ")
                + "}"
            )
        elif "learn_logit" in self._given:
            names = pl.int_range(self.prior_form["simple_learning"]["levels"], eager=True).cast(
                pl.String
            )
        if names is None:
            return labels
        places = labels["parameter"].is_in(["state", "level"]).arg_true()
        return labels.with_columns(
            labels["item"].scatter(places, pl.concat([names] * max(len(self._groups), 1)))
        )

    def known_trade_offs(self) -> list[tuple[str, str, str]]:
        if (
            self.prior_form == "uniform"
            or "learn_logit" in self._given
            or "dont_know" in self._given
            or len(self._groups) > 1
        ):
            return []
        other, items = ("state" if self.prior_form == "free" else "learn"), self._structure.items
        forward, backward = self._structure.core.graded_items()
        return [(items[at], "guess", other) for at in forward] + [
            (items[at], "slip", other) for at in backward
        ]

    def item_table(self) -> pl.DataFrame:
        columns = {kind: self._given[kind] for kind in _ITEM_KINDS if kind in self._given}
        if not self._groups and isinstance(prior := self.prior, SimpleLearning):
            columns["learn"] = np.asarray(prior.learn)
        return pl.DataFrame({"item": self._structure.items, **columns})

    def __repr__(self) -> str:
        prior = self.prior_form if isinstance(self.prior_form, str) else "SimpleLearning"
        levels = self.prior_form["simple_learning"]["levels"] if "spread" in self._given else 0
        extent = f" of {levels} levels" if levels else ""
        return f"<Blim of {len(self._structure.items)} items with a {prior} prior{extent}>"


OPENERS["blim"] = lambda saved: Blim.from_core(saved.model())
