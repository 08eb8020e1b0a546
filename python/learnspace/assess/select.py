"""Rules that choose the next item. The highest score wins, and item order breaks a tie.

A rule of your own is any function from an `Assessment` to a score for each item.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from ..data.names import name_of, names_of
from ..errors import ModelError
from .sitting import Sitting

#: Names that are all mastered, or a mapping from names to `True`, `False` or a level.
type Hypothesis = str | Iterable[str] | Mapping[str, bool | int | str]


def hypothesis_settings(hypothesis: Hypothesis, start: Sitting) -> dict[str, str]:
    if not isinstance(hypothesis, Mapping):
        names = [hypothesis] if isinstance(hypothesis, str) else hypothesis
        hypothesis = dict.fromkeys(names_of(names, "hypothesis"), True)
    return {name_of(name): start.level(name_of(name), level) for name, level in hypothesis.items()}


class Rule:
    """A built-in selection rule."""

    #: What the core calls the rule.
    name: ClassVar[str]

    def settings(self, start: Sitting) -> object:
        return self.name


@dataclass(frozen=True)
class _Targeted(Rule):
    targets: Iterable[str] | None = None

    def settings(self, start: Sitting) -> object:
        return {
            self.name: {
                "targets": None
                if self.targets is None
                else sorted(names_of(self.targets, "targets"))
            }
        }


class InformationGain(_Targeted):
    """The mutual information between the answer and the `targets` together. The default rule.

    Without `targets`, those are a BLIM's state, or a network's skills without its contexts.
    """

    name = "information_gain"


class PosteriorVariance(_Targeted):
    """The expected fall in the sum of the variances of the `targets`."""

    name = "posterior_variance"


class ClassificationError(_Targeted):
    """The expected fall in the number of `targets` whose most likely level is wrong."""

    name = "classification_error"


@dataclass(frozen=True)
class WeightOfEvidence(Rule):
    """The expected weight of evidence for a `hypothesis`, if it holds."""

    hypothesis: Hypothesis

    def settings(self, start: Sitting) -> object:
        return {"weight_of_evidence": hypothesis_settings(self.hypothesis, start)}


@dataclass(frozen=True)
class _Utility(Rule):
    combine: Literal["sum", "max"] = "sum"

    def settings(self, start: Sitting) -> object:
        if self.combine not in ("sum", "max"):
            raise ModelError(f'combine must be "sum" or "max", got {self.combine!r}')
        return {"utility": {"kind": self.name, "sum": self.combine == "sum"}}


class SuccessGap(_Utility):
    """`|P(right | master) − P(right | non-master)|`, combined over the item's skills."""

    name = "success_gap"


class PredictiveGap(_Utility):
    """`|P(master | right) − P(master | not right)|`, combined over the item's skills."""

    name = "predictive_gap"


class Agreement(_Utility):
    """Sensitivity with specificity, each weighted by how likely its case is now:
    `P(right, master) + P(not right, non-master)`, combined over the item's skills."""

    name = "agreement"


class MostUncertain(Rule):
    """The entropy of the item's most uncertain skill."""

    name = "most_uncertain"


class RoundRobin(Rule):
    """`1 / (1 + n)` for the fewest questions n that one of the item's skills has had."""

    name = "round_robin"


class LeastSimilar(Rule):
    """`1 / (1 + s)`, where s sums the Jaccard overlap of the item's skills with those of each
    question so far. In a BLIM, an item's skills are itself and its prerequisites."""

    name = "least_similar"


class Random(Rule):
    """Any item, by the test's seed."""

    name = "random"


#: The rules that need no argument, by the names that `select=` also takes.
BY_NAME: dict[str, Rule] = {
    rule.name: rule()
    for rule in (
        InformationGain,
        PosteriorVariance,
        ClassificationError,
        SuccessGap,
        PredictiveGap,
        Agreement,
        MostUncertain,
        RoundRobin,
        LeastSimilar,
        Random,
    )
}
