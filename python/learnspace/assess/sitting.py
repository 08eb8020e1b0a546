"""What an adaptive test needs of a model or a learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, cast, runtime_checkable

from .. import _core
from ..data.codebook import Codebook, codebook_of
from ..errors import ModelError


@dataclass(frozen=True)
class Sitting:
    """Where a test starts.

    Attributes:
        model: The model under which the stored test opens.
        belief: What is believed before the first answer.
        learner: The stored learner whose belief that is, for `model` to reopen.
        codebooks: Those of the items that are not just right or wrong.
        best_first: The places of the skills whose best level the core takes for the lowest.
        unordered: The variables whose levels are mere names.
        reports_on: What a result calls its rows.
    """

    model: Examinee
    belief: _core.Belief
    learner: str | None = None
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)
    best_first: Sequence[int] = ()
    unordered: frozenset[str] = frozenset()
    reports_on: Literal["skill", "item"] = "skill"

    def level(self, variable: str, value: object) -> str:
        """The name of the level of a variable that `value` stands for."""
        levels = tuple(self.belief.levels(variable))
        codebook = codebook_of(levels, ordered=variable not in self.unordered)
        return levels[codebook.category(value, variable)]

    def state(self, levels: Sequence[int]) -> frozenset[str]:
        """The skills above their worst level. A trait is not one."""
        skills = self.belief.skills()
        worst = {at: len(self.belief.levels(skills[at])) - 1 for at in self.best_first}
        held = (skills[at] for at, level in enumerate(levels) if level != worst.get(at, 0))
        return frozenset(held).difference(self.belief.traits())

    def fringes(self, lower: list[int], higher: list[int]) -> tuple[frozenset[str], frozenset[str]]:
        """The inner and the outer fringe, from the skills that could be a level lower or higher."""
        skills, turned = self.belief.skills(), set(self.best_first)
        inner = set(lower) - turned | set(higher) & turned
        outer = set(higher) - turned | set(lower) & turned
        return frozenset(skills[at] for at in inner), frozenset(skills[at] for at in outer)


class Examinee(Protocol):
    """A model, which stands for a new learner, or a learner."""

    def sitting(
        self, group: str | None, covariates: Mapping[str, float], learner: str | None
    ) -> Sitting:
        """The start of a test. A stored test hands back the `learner` that it began with."""


class Fitted(Protocol):
    """A fit, which stands for its predictive model."""

    @property
    def predictive(self) -> Examinee: ...


@runtime_checkable
class Population(Protocol):
    """A model whose prior may depend on who the learner is."""

    @property
    def groups(self) -> tuple[str, ...]: ...
    @property
    def covariates(self) -> tuple[str, ...]: ...


def for_new_people(given: Examinee | Fitted) -> Examinee:
    model = getattr(given, "predictive", given)
    if isinstance(model, type) or not callable(getattr(model, "sitting", None)):
        raise ModelError(
            "model must be a Blim, a Network, a Course, a fit of one or a learner of a course; "
            f"got {type(model).__name__}"
        )
    return cast(Examinee, model)


def reopened(
    given: Examinee | Fitted,
    group: str | None,
    covariates: Mapping[str, float],
    learner: str | None,
) -> Sitting:
    """The start of a stored test, under a model whose groups and covariates may have changed."""
    model = for_new_people(given)
    if learner is None and isinstance(model, Population):
        unseen = "(a group that the model never saw)"
        group = (unseen if group is None else group) if model.groups else None
        covariates = {name: covariates[name] for name in covariates if name in model.covariates}
    return model.sitting(group, covariates, learner)
