"""One learner's belief, kept up answer by answer. No history is kept or replayed."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from ... import _core
from ...assess.assessment import Assessment
from ...data.codebook import DONT_KNOW, SKIPPED, Codebook
from ...data.names import Vocabulary, name_of, quoted
from ...errors import DataError, LearnspaceError, ModelError
from ...runtime import Floats, to_json
from ..static import StaticModel
from ..storage import as_text

_FORMAT = "learnspace learner"
#: Items, each with a category of answer or with `None` for "don't know".
type Evidence = list[tuple[int, int | None]]


class Learner(ABC):
    """What is believed of one person who learns. It can be saved, and opened beside its model."""

    @abstractmethod
    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`."""

    @abstractmethod
    def to_json(self) -> str:
        """The learner as a text."""

    @classmethod
    def from_json(cls, model: object, text: str | bytes) -> Self:
        """Opens a learner of any kind under `model`. A fit stands for its `predictive`."""
        opener = getattr(getattr(model, "predictive", model), "open_learner", None)
        if opener is None:
            raise ModelError(f"model must be a model over time or a fit of one, got {model!r}")
        if not isinstance(text, str | bytes):
            raise ModelError(f"text must be what a learner's to_json gave, got {text!r}")
        learner = opener(as_text(text))
        if not isinstance(learner, cls):
            raise ModelError(f"cannot open a {type(learner).__name__} as a {cls.__name__}")
        return learner


class _Model(Protocol):
    @property
    def core(self) -> _core.Tracing: ...
    @property
    def fingerprint(self) -> str: ...
    def for_learner(self, group: object) -> tuple[Self, int]: ...


class _Skills(_Model, Protocol):
    @property
    def skills(self) -> tuple[str, ...]: ...
    @property
    def vocabularies(self) -> Mapping[str | int, Vocabulary]: ...
    @property
    def with_any_name(self) -> Self: ...


class _Chain(_Model, Protocol):
    @property
    def slice(self) -> StaticModel: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def right(self) -> list[int]: ...
    def as_mastery(self, levels: Floats) -> Floats: ...
    def with_prior(self, probabilities: Floats) -> StaticModel: ...


class _Dynamic(_Chain, Protocol):
    @property
    def step(self) -> StaticModel: ...
    @property
    def next_nodes(self) -> dict[str, str]: ...
    @property
    def hidden(self) -> dict[str, int]: ...


def _evidence(items: Iterable[int], codebook: Codebook, correct: object, name: str) -> Evidence:
    if correct is None or correct is SKIPPED or correct != correct:
        return []
    category = None if correct is DONT_KNOW else codebook.category(correct, name)
    return [(item, category) for item in items]


def _written(logs: Iterable[float]) -> list[float | None]:
    return [None if log == -math.inf else log for log in logs]


def _read(logs: Iterable[float | None]) -> list[float]:
    return [-math.inf if log is None else float(log) for log in logs]


class MarkovLearner(Learner):
    """A belief in the core, whose text opens only under the model that wrote it."""

    _belief: _core.Learning

    def __init__(self, model: _Model, group: object = None) -> None:
        self._fingerprinted = model
        self._group = None if group is None else name_of(group)

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None: ...

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`."""
        return self._belief.mastery()

    def to_json(self) -> str:
        """The belief as a text, whose size does not grow with the number of answers."""
        header = {"format": _FORMAT, "version": 1, "kind": type(self).__name__}
        state = {"group": self._group} | self._state()
        return to_json(header | {"model": self._fingerprinted.fingerprint, "state": state})

    def __reduce__(self) -> tuple[Any, ...]:
        return Learner.from_json, (self._fingerprinted, self.to_json())

    @staticmethod
    def reopened(model: _Model, text: str, *kinds: type[MarkovLearner]) -> MarkovLearner:
        """Opens a text that holds one of the `kinds`."""
        try:
            saved = json.loads(text)
            kind = {kind.__name__: kind for kind in kinds}.get(saved["kind"])
            if (saved["format"], saved["version"]) != (_FORMAT, 1) or kind is None:
                raise ValueError(f"it holds a {saved['kind']} in version {saved['version']}")
            if saved["model"] != model.fingerprint:
                raise ValueError("it was saved under another model")
            learner: MarkovLearner = kind(model, saved["state"].get("group"))
            learner._restore(saved["state"])
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
            LearnspaceError,
        ) as error:
            raise ModelError(f"cannot open this as a learner of {model!r}: {error}") from None
        return learner


class SkillLearner(MarkovLearner):
    """One learner under `KnowledgeTracing`: two numbers for each skill that was practised.

    A skill, item, group or kind of resource that the model has not seen has effect zero.
    """

    def __init__(self, model: _Skills, group: object = None) -> None:
        super().__init__(model, group)
        self._names, self._n_skills = model.vocabularies, len(model.skills)
        #: The positions of skills that the model lacks, which follow its own.
        self._unseen: dict[str, int] = {}
        place = model.for_learner(group)[1]
        self._belief = _core.Learning.of_skills(model.with_any_name.core, place)

    def _place(self, kind: str | int, name: object) -> int:
        """A name's position, or that of any unseen one, if the rates go by such names."""
        names = self._names.get(kind)
        if names is None:
            return 0
        if name is None:
            raise DataError(f"expected the {names.kind}, such as {quoted(names.names)}")
        place = names.find(name)
        return len(names.names) if place is None else place

    def _items(self, skills: object, item: object) -> tuple[list[int], dict[str, int]]:
        """The core's item for each of the skills, and the positions of any new skills."""
        several = isinstance(skills, Iterable) and not isinstance(skills, str)
        items, new = dict[int, int](), dict[str, int]()
        for name in skills if several else [skills]:  # type: ignore[attr-defined]
            skill = self._place("skill", name)
            problem = self._place(skill, item)
            if skill == self._n_skills:
                following = skill + len(self._unseen) + len(new)
                known = self._unseen.get(name_of(name))
                skill = new.setdefault(name_of(name), following) if known is None else known
            items[skill] = skill * _core.Learning.PROBLEMS + problem
        if not items:
            raise DataError("an answer needs at least one skill")
        return list(items.values()), new

    def record(
        self, skills: object, correct: object, *, item: object = None, resource: object = None
    ) -> None:
        """Takes one answer on one skill or on several, and the learning that follows it.

        `None` is practice without an answer. `item` and `resource` are needed if the model's
        parameters go by them.
        """
        if resource is not None and "resource" not in self._names:
            raise ModelError(f"this model has no kinds of resource, but {resource!r} was given")
        (items, new), kind = self._items(skills, item), self._place("resource", resource)
        self._belief.observe(_evidence(items, Codebook.RIGHT_OR_WRONG, correct, "correct"))
        self._belief.advance(items, kind)
        self._unseen |= new

    def chance(self, skills: object, *, item: object = None) -> float:
        """The chance that the next answer is right. For several skills, the mean over them."""
        chances = [self._belief.chances(own)[1] for own in self._items(skills, item)[0]]
        return sum(chances) / len(chances)

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`, going into the next attempt."""
        return super().mastery()[: self._n_skills]

    def _state(self) -> dict[str, Any]:
        known, unseen, n = self._names["skill"].names, list(self._unseen), self._n_skills
        parts = self._belief.parts()
        return {"skills": {known[at] if at < n else unseen[at - n]: _written(p) for at, p in parts}}

    def _restore(self, state: dict[str, Any]) -> None:
        parts = []
        for name, logs in state["skills"].items():
            if (place := self._names["skill"].find(name)) is None:
                place = self._unseen[name] = self._n_skills + len(self._unseen)
            parts.append((place, _read(logs)))
        self._belief.restore(parts)


class SliceLearner(MarkovLearner):
    """A learner whose state stands still within a slice of time."""

    def __init__(self, model: _Chain, group: object = None) -> None:
        super().__init__(model, group)
        self._model = model
        self._practised: list[int] = []

    def _item(self, item: object) -> tuple[int, str]:
        items = self._model.vocabulary
        if item is None or (place := items.find(item)) is None:
            raise DataError(f"expected one of the items {quoted(items.names)}, got {item!r}")
        return place, items.names[place]

    def _observe(self, answers: Iterable[tuple[object, object]]) -> Evidence:
        evidence: Evidence = []
        for item, correct in answers:
            place, name = self._item(item)
            evidence += _evidence([place], self._model.slice.codebooks[name], correct, name)
        self._belief.observe(evidence)
        return evidence

    def record(self, item: str, correct: object) -> None:
        """Takes one answer in the current slice. `None` is practice without an answer."""
        self._observe([(item, correct)])
        self._practised.append(self._item(item)[0])

    def absorb(self, test: Assessment) -> None:
        """Takes the answers of a test as evidence in the current slice, but not as practice."""
        if not isinstance(test, Assessment):
            raise ModelError(f"test must be an Assessment, got {test!r}")

        def level(item: str, answer: object) -> object:
            codebook = test.sitting.codebooks.get(item, Codebook.RIGHT_OR_WRONG)
            return codebook.levels[answer] if isinstance(answer, int) else answer

        self._observe((shown.item, level(shown.item, answer)) for shown, answer in test.scored)

    def advance(self) -> None:
        """Ends the slice, lets the learner move, and begins the next."""
        self._belief.advance(self._practised, 0)
        self._practised = []

    def chance(self, item: str) -> float:
        """The chance that the next answer to `item` in this slice is fully right."""
        place = self._item(item)[0]
        return self._belief.chances(place)[self._model.right[place]]

    def mastery(self) -> Floats:
        """The mastery of each of the model's `skills`."""
        return self._model.as_mastery(super().mastery())


class JointLearner(SliceLearner):
    """One learner under a `DynamicNetwork` or `StructureTracing`: a number for each joint state."""

    def __init__(self, model: _Chain, group: object = None) -> None:
        super().__init__(model, group)
        grouped, place = model.for_learner(group)
        self._belief = _core.Learning.joint(grouped.core, place)

    def rollup(self) -> StaticModel:
        """A `Blim` or `Network` whose prior is this belief, as for the next `Assessment`."""
        probabilities = np.exp(self._belief.parts()[0][1])
        grouped = self._model.for_learner(self._group)[0]
        return grouped.with_prior(probabilities / probabilities.sum())

    def _state(self) -> dict[str, Any]:
        return {"belief": _written(self._belief.parts()[0][1]), "practised": self._practised}

    def _restore(self, state: dict[str, Any]) -> None:
        self._belief.restore([(0, _read(state["belief"]))])
        places: Sequence[int] = range(len(self._model.vocabulary.names))
        self._practised = [places.index(at) for at in state["practised"]]


class FactoredLearner(SliceLearner):
    """One learner under a `DynamicNetwork`, by the approximation of Boyen and Koller (1998).

    Within a slice inference is exact. Between slices each hidden node keeps its own probabilities
    and loses its ties to the others.
    """

    def __init__(self, model: _Dynamic, group: object = None) -> None:
        super().__init__(model, group)
        grouped, place = model.for_learner(group)
        first, step = grouped.slice.core, model.step.core
        self._belief = _core.Learning.factored(first, place, step, model.next_nodes)
        self._hidden = list(model.hidden)
        self._evidence: Evidence = []

    def _observe(self, answers: Iterable[tuple[object, object]]) -> Evidence:
        self._evidence += super()._observe(answers)
        return self._evidence

    def advance(self) -> None:
        """Ends the slice, carries each node's probabilities forward, and begins the next."""
        super().advance()
        self._evidence = []

    def _state(self) -> dict[str, Any]:
        answers, codebooks = dict[str, list[str | None]](), self._model.slice.codebooks
        for place, category in self._evidence:
            name = self._model.vocabulary.names[place]
            level = None if category is None else codebooks[name].levels[category]
            answers.setdefault(name, []).append(level)
        carried = {self._hidden[at]: own for at, own in self._belief.parts()}
        return {"carried": carried, "answers": answers}

    def _restore(self, state: dict[str, Any]) -> None:
        if carried := state["carried"]:
            self._belief.restore([(at, carried[name]) for at, name in enumerate(self._hidden)])
        self._observe(
            (item, DONT_KNOW if level is None else level)
            for item, levels in state["answers"].items()
            for level in ([levels] if isinstance(levels, str) else levels)
        )
