"""Rules that end a test. `a | b` stops when either holds, and `a & b` when both do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..runtime import number, whole
from .select import Hypothesis, hypothesis_settings
from .sitting import Sitting


class Rule(ABC):
    """A stopping rule."""

    @abstractmethod
    def settings(self, start: Sitting) -> object: ...

    def __or__(self, other: Rule) -> Rule:
        return _Combined("any", (self, other)) if isinstance(other, Rule) else NotImplemented

    def __and__(self, other: Rule) -> Rule:
        return _Combined("all", (self, other)) if isinstance(other, Rule) else NotImplemented


@dataclass(frozen=True)
class _Combined(Rule):
    how: str
    rules: tuple[Rule, ...]

    def settings(self, start: Sitting) -> object:
        return {self.how: [rule.settings(start) for rule in self.rules]}


@dataclass(frozen=True)
class Probability(Rule):
    """The reported state has at least this `probability`."""

    probability: float = 0.9

    def settings(self, start: Sitting) -> object:
        return {"probability": number("probability", self.probability)}


@dataclass(frozen=True)
class Entropy(Rule):
    """The entropy is at most this many `bits`."""

    bits: float

    def settings(self, start: Sitting) -> object:
        return {"entropy": number("bits", self.bits)}


@dataclass(frozen=True)
class Decided(Rule):
    """Every item or skill has a level of at least this `probability`."""

    probability: float = 0.9

    def settings(self, start: Sitting) -> object:
        return {"decided": number("probability", self.probability)}


@dataclass(frozen=True)
class Gain(Rule):
    """No question that is left would gain this many `bits`."""

    bits: float = 0.01

    def settings(self, start: Sitting) -> object:
        return {"gain": number("bits", self.bits)}


@dataclass(frozen=True)
class StandardError(Rule):
    """The posterior standard deviation of every trait is at most `se`."""

    se: float = 0.3

    def settings(self, start: Sitting) -> object:
        return {"standard_error": number("se", self.se)}


@dataclass(frozen=True)
class Questions(Rule):
    """`n` questions were put, with skipped ones and without pilot ones."""

    n: int

    def settings(self, start: Sitting) -> object:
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

    def settings(self, start: Sitting) -> object:
        hypothesis = hypothesis_settings(self.hypothesis, start)
        return {
            "sprt": {
                "hypothesis": hypothesis,
                "false_pass": number("false_pass", self.false_pass),
                "false_fail": number("false_fail", self.false_fail),
            }
        }
