"""Rules that end a test. `a | b` stops when either holds, and `a & b` when both do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..runtime import whole
from .select import Hypothesis, hypothesis_settings

if TYPE_CHECKING:
    from ..models.static import StaticModel


class Rule(ABC):
    """A stopping rule."""

    @abstractmethod
    def settings(self, model: StaticModel) -> Any: ...

    def __or__(self, other: Rule) -> Rule:
        return _Combined("any", (self, other)) if isinstance(other, Rule) else NotImplemented

    def __and__(self, other: Rule) -> Rule:
        return _Combined("all", (self, other)) if isinstance(other, Rule) else NotImplemented


@dataclass(frozen=True)
class _Combined(Rule):
    how: str
    rules: tuple[Rule, ...]

    def settings(self, model: StaticModel) -> Any:
        return {self.how: [rule.settings(model) for rule in self.rules]}


@dataclass(frozen=True)
class Probability(Rule):
    """The most likely state has at least this `probability`."""

    probability: float = 0.9

    def settings(self, model: StaticModel) -> Any:
        return {"probability": self.probability}


@dataclass(frozen=True)
class Entropy(Rule):
    """The entropy is at most this many `bits`."""

    bits: float

    def settings(self, model: StaticModel) -> Any:
        return {"entropy": self.bits}


@dataclass(frozen=True)
class Decided(Rule):
    """Every item or skill has a level of at least this `probability`."""

    probability: float = 0.9

    def settings(self, model: StaticModel) -> Any:
        return {"decided": self.probability}


@dataclass(frozen=True)
class Gain(Rule):
    """No question that is left would gain this many `bits`."""

    bits: float = 0.01

    def settings(self, model: StaticModel) -> Any:
        return {"gain": self.bits}


@dataclass(frozen=True)
class Questions(Rule):
    """`n` questions were put, skipped ones included."""

    n: int

    def settings(self, model: StaticModel) -> Any:
        return {"questions": whole("the number of questions", self.n)}


@dataclass(frozen=True)
class Sprt(Rule):
    """Wald's sequential probability ratio test, which ends in `"pass"` or `"fail"`.

    Attributes:
        hypothesis: What passing means.
        false_pass: The chance of passing a learner for whom it does not hold.
        false_fail: The chance of failing one for whom it does.
    """

    hypothesis: Hypothesis
    false_pass: float = 0.05
    false_fail: float = 0.05

    def settings(self, model: StaticModel) -> Any:
        hypothesis = hypothesis_settings(self.hypothesis, model)
        return {
            "sprt": {
                "hypothesis": hypothesis,
                "false_pass": self.false_pass,
                "false_fail": self.false_fail,
            }
        }
