"""What an adaptive test needs of a model or a learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, cast

from .. import _core
from ..data.codebook import Codebook
from ..errors import ModelError


@dataclass(frozen=True)
class Sitting:
    """Where a test starts.

    Attributes:
        model: The model under which the stored test opens.
        belief: What is believed before the first answer.
        learner: The stored learner whose belief that is, for `model` to reopen.
        codebooks: Those of the items that are not just right or wrong.
        reports_on: What a result calls its rows.
        best_first: The places of the skills whose best level the core takes for the lowest.
    """

    model: Examinee
    belief: _core.Belief
    learner: str | None = None
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)
    reports_on: Literal["skill", "item"] = "skill"
    best_first: Sequence[int] = ()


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


def for_new_people(given: Examinee | Fitted) -> Examinee:
    model = getattr(given, "predictive", given)
    if isinstance(model, type) or not hasattr(model, "sitting"):
        raise ModelError(
            "model must be a Blim, a Network, a Course, a fit of one or a learner of a course; "
            f"got {type(model).__name__}"
        )
    return cast(Examinee, model)
