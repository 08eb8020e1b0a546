"""One learner's belief, kept up answer by answer. No history is kept or replayed."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...assess.assessment import Assessment
from ...data.categories import BINARY, position_of
from ...data.codebook import DONT_KNOW, SKIPPED
from ...data.names import name_of, quoted
from ...errors import DataError, ModelError
from ...estimate.fit import Fit
from ...runtime import Floats, to_json

if TYPE_CHECKING:
    from ..network import Network
    from ._chain import ChainModel
    from ._model import ModelOverTime
    from .dynamic import DynamicNetwork
    from .knowledge import KnowledgeTracing

_FORMAT = "learnspace learner"


def _place(places: dict[str, int], name: object, what: str) -> int:
    if name is None or name_of(name) not in places:
        raise DataError(f"expected one of the {what} {quoted(places)}, got {name!r}")
    return places[name_of(name)]


def _code(name: str, levels: tuple[str, ...], correct: object) -> int:
    """An answer's category, or -1 for none."""
    if correct is None or correct is SKIPPED or correct != correct:
        return -1
    return 0 if correct is DONT_KNOW else position_of(name, levels, correct)


def _written(logs: Iterable[float]) -> list[float | None]:
    return [None if log == -math.inf else log for log in logs]


def _read(logs: list[float | None], n: int) -> list[float]:
    found = [-math.inf if log is None else float(log) for log in logs]
    if len(found) != n or not abs(sum(map(math.exp, found)) - 1) < 1e-6:
        raise ValueError("a belief does not sum to 1")
    return found


class Learner(ABC):
    """A belief that can be saved, and opened again beside its model."""

    _model: ModelOverTime

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _resumed(cls, model: Any, state: dict[str, Any]) -> Self: ...

    def to_json(self) -> str:
        """The belief as a text, whose size does not grow with the number of answers."""
        header = {"format": _FORMAT, "version": 1, "kind": type(self).__name__}
        return to_json(header | {"model": self._model.fingerprint, "state": self._state()})

    @classmethod
    def from_json(cls, model: ModelOverTime | Fit[Any], text: str) -> Self:
        """Opens what `to_json` gave, under the same model. A fit stands for its `predictive`."""
        own = model.predictive if isinstance(model, Fit) else model
        try:
            saved = json.loads(text)
            if (saved["format"], saved["version"], saved["kind"]) != (_FORMAT, 1, cls.__name__):
                raise ValueError(f"it holds a {saved['kind']} in version {saved['version']}")
            if saved["model"] != own.fingerprint:
                raise ValueError("it was saved under another model")
            return cls._resumed(own, saved["state"])
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise ModelError(f"cannot open this as a {cls.__name__}: {error}") from None


class SkillLearner(Learner):
    """One learner under `KnowledgeTracing`: two numbers for each skill that was practised."""

    _model: KnowledgeTracing

    def __init__(self, model: KnowledgeTracing, group: object = None) -> None:
        if group is not None and not model.groups:
            raise ModelError(f"this model has no groups, but group {group!r} was given")
        self._model, self._group_name = model, None if group is None else name_of(group)
        self._group = _place(model.places["group"], group, "groups") if model.groups else 0
        self._beliefs: dict[int, list[float]] = {}

    def _attempts(self, skills: object, item: object) -> list[tuple[int, int]]:
        """The position of each skill, and of the item among its problems."""
        several = isinstance(skills, Iterable) and not isinstance(skills, str)
        places, names = self._model.places, list(skills) if several else [skills]  # type: ignore[call-overload]
        found = dict.fromkeys(_place(places["skill"], name, "skills") for name in names)
        if not found:
            raise DataError("an answer needs at least one skill")
        return [(at, _place(places[at], item, "items") if places.get(at) else 0) for at in found]

    def _expect(self, skill: int, problem: int = 0) -> tuple[float, float]:
        attempt = (skill, problem, 0, self._group, -1)
        return self._model.core.expect(attempt, self._beliefs.get(skill))

    def record(
        self, skills: object, correct: object, *, item: object = None, resource: object = None
    ) -> None:
        """Takes one answer on one skill or on several, and the learning that follows it.

        `None` is practice without an answer. `item` and `resource` are needed if the model's
        parameters go by them.
        """
        kinds, answer = self._model.places["resource"], _code("correct", BINARY, correct)
        kind = _place(kinds, resource, "kinds of resource") if kinds else 0
        update, beliefs = self._model.core.update, self._beliefs
        beliefs.update(
            {
                skill: update((skill, problem, kind, self._group, answer), beliefs.get(skill))
                for skill, problem in self._attempts(skills, item)
            }
        )

    def chance(self, skills: object, *, item: object = None) -> float:
        """The chance that the next answer is right. For several skills, the mean over them."""
        chances = [self._expect(*attempt)[1] for attempt in self._attempts(skills, item)]
        return sum(chances) / len(chances)

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`, going into the next attempt."""
        return np.array([self._expect(skill)[0] for skill in range(len(self._model.skills))])

    def _state(self) -> dict[str, Any]:
        names = self._model.spec["skills"]
        beliefs = {names[skill]: _written(own) for skill, own in self._beliefs.items()}
        return {"group": self._group_name, "skills": beliefs}

    @classmethod
    def _resumed(cls, model: KnowledgeTracing, state: dict[str, Any]) -> Self:
        self, places = cls(model, state["group"]), model.places["skill"]
        self._beliefs = {places[name]: _read(own, 2) for name, own in state["skills"].items()}
        return self


class JointLearner(Learner):
    """One learner under a `DynamicNetwork` or `StructureTracing`: a number for each joint state."""

    _model: ChainModel

    def __init__(self, model: ChainModel) -> None:
        self._model, self._belief = model, model.core.start()
        self._practised: list[int] = []

    def _item(self, item: object) -> int:
        return _place(self._model.item_places, item, "items")

    def _after(self, belief: Floats, item: str, correct: object) -> Floats:
        place = self._item(item)
        answer = _code(item, self._model.slice.levels[name_of(item)], correct)
        return self._model.core.update(belief, place, answer)

    def record(self, item: str, correct: object) -> None:
        """Takes one answer in the current slice. `None` is practice without an answer."""
        self._belief = self._after(self._belief, item, correct)
        self._practised.append(self._item(item))

    def absorb(self, test: Assessment) -> None:
        """Takes the answers of a test as evidence in the current slice, but not as practice."""
        belief, levels = self._belief, self._model.slice.levels
        for question, answer in test.history:
            self._item(question.item)
            level = levels[question.item][answer] if isinstance(answer, int) else answer
            belief = self._after(belief, question.item, level)
        self._belief = belief

    def advance(self) -> None:
        """Ends the slice, lets the learner move, and begins the next."""
        self._belief = self._model.core.advance(self._belief, self._practised)
        self._practised = []

    def chance(self, item: str) -> float:
        """The chance that an answer to `item` in this slice is fully right."""
        return self._model.core.chance(self._belief, self._item(item))

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`."""
        return self._model.as_mastery(np.exp(self._belief) @ self._model.state_levels)

    def rollup(self) -> Any:
        """A `Blim` or `Network` whose prior is this belief, as for the next `Assessment`."""
        probabilities = np.exp(self._belief)
        return self._model.with_prior(probabilities / probabilities.sum())

    def _state(self) -> dict[str, Any]:
        return {"belief": _written(self._belief.tolist()), "practised": self._practised}

    @classmethod
    def _resumed(cls, model: ChainModel, state: dict[str, Any]) -> Self:
        self = cls(model)
        self._belief = np.array(_read(state["belief"], len(self._belief)))
        self._practised = [range(len(model.items)).index(at) for at in state["practised"]]
        return self


class FactoredLearner(Learner):
    """One learner under a `DynamicNetwork`, by the approximation of Boyen and Koller (1998).

    Within a slice inference is exact. Between slices each hidden node keeps its own probabilities
    and loses its ties to the others. An item can be answered once in a slice.
    """

    _model: DynamicNetwork

    def __init__(self, model: DynamicNetwork) -> None:
        self._model = model
        #: Each hidden node's probabilities in the slice before, if there was one.
        self._carried: dict[str, list[float]] = {}
        self._answers: dict[str, str] = {}
        self._posterior = self._given({})

    def _given(self, answers: dict[str, str]) -> dict[str, Floats]:
        model = self._model
        network: Network = model.step if self._carried else model.slice
        found = network.posterior({**self._carried, **answers})
        return found | {old: found[new] for old, new in model.next_nodes.items() if self._carried}

    def record(self, item: str, correct: object) -> None:
        """Takes one answer in the current slice."""
        _place(self._model.item_places, item, "items")
        if item in self._answers:
            raise DataError(f"{item!r} was answered in this slice already; advance() first")
        levels = self._model.slice.levels[item]
        if (answer := _code(item, levels, correct)) >= 0:
            self._posterior = self._given(self._answers | {item: levels[answer]})
            self._answers[item] = levels[answer]

    def advance(self) -> None:
        """Ends the slice, carries each node's probabilities forward, and begins the next."""
        self._carried = {name: self._posterior[name].tolist() for name in self._model.hidden}
        self._answers = {}
        self._posterior = self._given({})

    def chance(self, item: str) -> float:
        """The chance that the answer to `item` in this slice is fully right."""
        _place(self._model.item_places, item, "items")
        return float(self._posterior[item][-1])

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`."""
        levels = [self._posterior[name] @ np.arange(n) for name, n in self._model.hidden.items()]
        return self._model.as_mastery(np.array(levels))

    def _state(self) -> dict[str, Any]:
        return {"carried": self._carried, "answers": self._answers}

    @classmethod
    def _resumed(cls, model: DynamicNetwork, state: dict[str, Any]) -> Self:
        self = cls(model)
        self._carried, self._answers = dict(state["carried"]), dict(state["answers"])
        self._posterior = self._given(self._answers)
        return self
