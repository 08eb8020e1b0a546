"""One learner's adaptive test."""

import enum
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..data.categories import BINARY, position_of
from ..data.names import by_name, name_of, names_of, quoted
from ..errors import ModelError
from ..estimate.fit import Fit
from ..models.blim import Blim
from ..models.static import StaticModel
from ..models.storage import as_text
from ..runtime import Floats, to_json, whole
from . import select as selection
from . import stop as stopping

type Instances = Mapping[Any, Iterable[str | int]]
type Custom = Callable[["Assessment"], ArrayLike]

#: A result calls an item or skill known from this mastery on, and unknown up to one minus it.
DECIDED = 0.8


class NonAnswer(enum.Enum):
    """What a learner can do besides answering."""

    SKIPPED = -1
    DONT_KNOW = -2


SKIPPED = NonAnswer.SKIPPED
"""The learner passed over the question, which is no evidence."""
DONT_KNOW = NonAnswer.DONT_KNOW
"""The learner said that they do not know, which speaks against mastery."""


class Question(NamedTuple):
    """An item, and which of its instances to show if the test has instances."""

    item: str
    instance: str | int | None = None


@dataclass(frozen=True)
class Quota:
    """A test puts `least` to `most` questions from these `items`. Minimums are served first."""

    items: Iterable[str]
    least: int = 0
    most: int | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """What a test has found.

    Attributes:
        state: The mastered items of the most likely state, or the skills above their lowest level.
        probability: That state's posterior probability.
        ready_to_learn: The state's outer fringe. In a network, the skills that could be one
            level higher while the others stay.
        recently_learned: The state's inner fringe.
        items: For each item or skill its `mastery`, its `level` in the state, and a `status`:
            `known` from 0.8, `unknown` up to 0.2, or `uncertain`.
        reason: Why the test stopped, or `None` if it has not: `probability`, `entropy`, `decided`,
            `gain`, `question_limit`, `pass`, `fail` or `pool_empty`.
        n_questions: The number of questions put.
    """

    state: frozenset[str]
    probability: float
    ready_to_learn: frozenset[str]
    recently_learned: frozenset[str]
    items: pl.DataFrame
    reason: str | None
    n_questions: int


def model_for_new_people(model: StaticModel | Fit[StaticModel]) -> StaticModel:
    model = model.predictive if isinstance(model, Fit) else model
    if not isinstance(model, StaticModel):
        raise ModelError(f"expected a Blim, a Network or a fit of one, got {type(model).__name__}")
    return model


def _pool(instances: Instances | None) -> dict[str, list[str | int]] | None:
    if instances is None:
        return None
    pool = {}
    for item, own in instances.items():
        pool[name_of(item)] = keys = (
            []
            if isinstance(own, str)
            else sorted(own, key=str)
            if isinstance(own, set | frozenset)
            else list(own)
        )
        if isinstance(own, str) or not set(map(type, keys)) <= {str, int, np.str_, np.int64}:
            raise ModelError(
                f"the instances of {item!r} must be a list of texts or integers, got {own!r}"
            )
    return pool


class Assessment:
    """An adaptive test of one learner. Many tests, on many threads, can share one model.

    Args:
        model: A `Blim`, a `Network`, or a fit of one, whose `predictive` model is then used.
        instances: Each item's interchangeable questions, as texts or integer keys. An item is
            asked until they run out, and never if it has none. Without this, each is asked once.
        select: A rule from `learnspace.select`, its name, or a function from this test to a score
            for each item. By default, information gain.
        stop: A rule from `learnspace.stop`. By default `Questions(30) | Probability(0.9) |
            Gain(0.01)`. A test also ends when no question is left.
        seed: Decides the instances and any random choice. By default a fresh one is drawn.
        group: The learner's group, if the model has groups.
        exclude: Items that are never asked.
        quotas: Limits on the questions from content areas.
        among_best: The item is drawn from this many with the highest scores.
        exposure: For some items, the share of tests in which they may be asked at all.
        costs: For some items, a cost or time other than 1. Scores are divided by it.
        budget: The most that the questions may cost together.
    """

    def __init__(
        self,
        model: StaticModel | Fit[StaticModel],
        instances: Instances | None = None,
        select: selection.Rule | str | Custom | None = None,
        stop: stopping.Rule | None = None,
        seed: int | None = None,
        *,
        group: object = None,
        exclude: Iterable[str] = (),
        quotas: Iterable[Quota] = (),
        among_best: int = 1,
        exposure: Mapping[str, float] | None = None,
        costs: Mapping[str, float] | None = None,
        budget: float | None = None,
    ) -> None:
        model = model_for_new_people(model)
        settings: dict[str, Any] = {
            "instances": _pool(instances),
            "group": None if group is None else name_of(group),
            "exclude": names_of(exclude, "exclude"),
            "quotas": [
                {"items": names_of(quota.items), "least": quota.least, "most": quota.most}
                for quota in quotas
            ],
            "among_best": whole("among_best", among_best, 1),
            "exposure": {} if exposure is None else by_name(exposure),
            "costs": {} if costs is None else by_name(costs),
            "budget": budget,
        }
        select = selection.BY_NAME.get(select, select) if isinstance(select, str) else select
        if isinstance(select, selection.Rule):
            settings["select"] = select.settings(model)
        elif callable(select) and not isinstance(select, type):
            settings["select"] = "custom"
        elif select is not None:
            raise ModelError(
                "select must be a rule such as select.Random(), a function or one of "
                f"{quoted(selection.BY_NAME, 20)}; got {select!r}"
            )
        if isinstance(stop, stopping.Rule):
            settings["stop"] = stop.settings(model)
        elif stop is not None:
            raise ModelError(
                "stop must be a rule such as stop.Questions(20) | stop.Probability(0.9), got "
                f"{stop!r}"
            )
        seed = secrets.randbits(64) if seed is None else whole("seed", seed)
        self._set(
            model,
            _core.Assessment(model.core, to_json(settings), seed),
            select if callable(select) else None,
        )

    def _set(self, model: StaticModel, core: _core.Assessment, custom: Custom | None) -> None:
        self._model, self.core, self._custom, self._items = model, core, custom, model.items
        self._answers = {} if isinstance(model, Blim) else model.levels

    @property
    def model(self) -> StaticModel:
        """The model in use."""
        return self._model

    def next_question(self) -> Question | None:
        """The question to put, or `None` when the test is over. It stays until it is answered."""
        shown, awaits_scores = self.core.next(None)
        if awaits_scores:
            if self._custom is None:
                raise ModelError(
                    "this test has a selection rule of your own; pass it to from_json as select="
                )
            shown = self.core.next(np.asarray(self._custom(self), dtype=float).ravel().tolist())[0]
        return None if shown is None else Question(self._items[shown[0]], shown[1])

    def record(self, question: Question | str, correct: bool | int | str | NonAnswer) -> None:
        """Adds an answer: right or wrong, a level, `SKIPPED` or `DONT_KNOW`.

        An item's name stands for the pending question if that is on the item, and for an answer
        out of turn otherwise. Recording a question again changes nothing, and recording it with
        another answer is an error.
        """
        item, instance = question if isinstance(question, tuple) else (name_of(question), None)
        self.core.record(item, instance, self._code(item, correct))

    def _code(self, item: str, correct: object) -> int:
        if isinstance(correct, NonAnswer):
            return correct.value
        return position_of(item, self._answers.get(item, BINARY), correct)

    def undo(self) -> None:
        """Takes the last answer back."""
        self.core.undo()

    @property
    def history(self) -> list[tuple[Question, int | NonAnswer]]:
        """The questions so far, each with the position of its answer among the item's levels."""
        history = self.core.history()
        return [
            (Question(self._items[item], instance), code if code >= 0 else NonAnswer(code))
            for (item, instance), code in history
        ]

    def mastery(self) -> Floats:
        """The posterior mastery of each item of a `Blim`, or each skill of a `Network`."""
        return self.core.mastery()

    def information_gain(self) -> Floats:
        """What one more answer to each item is expected to tell, in bits."""
        return self.core.information_gain()

    def scores(self) -> Floats:
        """Each item's score under this test's built-in rule, before any constraint or cost."""
        return self.core.scores()

    def entropy(self) -> float:
        """The entropy of all that is hidden, in bits. That includes overall levels and contexts."""
        return self.core.entropy()

    def result(self) -> Result:
        """What is known now. It can be asked for at any time."""
        levels, probability, reason = self.core.state()
        reported, mastery = self._model.reported, self.mastery()
        state = frozenset(name for name, level in zip(reported, levels, strict=True) if level)
        inner, outer = self._model.fringes(levels)
        items = pl.DataFrame(
            {
                "item" if isinstance(self._model, Blim) else "skill": list(reported),
                "mastery": mastery,
                "level": [
                    names[level] for names, level in zip(reported.values(), levels, strict=True)
                ],
                "status": np.select(
                    [mastery >= DECIDED, mastery <= 1 - DECIDED], ["known", "unknown"], "uncertain"
                ).tolist(),
            }
        )
        return Result(state, probability, outer, inner, items, reason, len(self.core.history()))

    def to_json(self, *, instances: bool = True) -> str:
        """The whole test but its model, as a small text.

        With `instances=False` only their checksum is kept, and `from_json` must be given them.
        """
        return self.core.to_json(instances)

    @classmethod
    def from_json(
        cls,
        model: StaticModel | Fit[StaticModel],
        text: str | bytes,
        *,
        instances: Instances | None = None,
        select: Custom | None = None,
    ) -> Assessment:
        """Resumes a test exactly, on the model that it began with or that model's saved copy.

        `select` is for a rule of your own, which no text can hold.
        """
        model, self = model_for_new_people(model), cls.__new__(cls)
        self._set(
            model,
            _core.Assessment.from_json(model.core, as_text(text), to_json(_pool(instances))),
            select,
        )
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _resume, (self._model, self.to_json(), self._custom)

    def __repr__(self) -> str:
        return f"<Assessment after {len(self.core.history())} questions>"


def _resume(model: StaticModel, text: str, select: Custom | None) -> Assessment:
    return Assessment.from_json(model, text, select=select)
