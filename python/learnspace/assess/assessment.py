"""One learner's adaptive test."""

import numbers
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..data.codebook import Codebook, NonAnswer
from ..data.names import by_name, name_of, names_of, quoted
from ..errors import DataError, ModelError
from ..runtime import Floats, number, to_json, whole
from . import select as selection
from . import stop as stopping
from .sitting import Examinee, Fitted, Sitting, for_new_people, reopened

type Instances = Mapping[Any, Iterable[str | int]]
type Custom = Callable[["Assessment"], ArrayLike]

#: A result calls an item or skill known from this mastery on, and unknown up to one minus it.
DECIDED = 0.8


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
        state: The state with the fewest expected errors: its mastered items, or its skills above
            their lowest level. A trait is never among them.
        probability: That state's posterior probability.
        ready_to_learn: The state's outer fringe. In a network, the skills that could be one
            level higher while the others stay.
        recently_learned: The state's inner fringe.
        items: For each item or skill its `mastery`, its `level` in the state, and a `status`:
            `known` from 0.8, `unknown` up to 0.2, or `uncertain`.
        reason: Why the test stopped, or `None` if it has not: `probability`, `entropy`, `decided`,
            `gain`, `standard_error`, `question_limit`, `pass`, `fail` or `pool_empty`.
        n_questions: The number of questions put, without the pilot ones.
        ability: The posterior mean of the model's trait, or an array for several traits.
        se: Its posterior standard deviation. Both are `None` without a trait.
    """

    state: frozenset[str]
    probability: float
    ready_to_learn: frozenset[str]
    recently_learned: frozenset[str]
    items: pl.DataFrame
    reason: str | None
    n_questions: int
    ability: float | Floats | None = None
    se: float | Floats | None = None


def _pool(instances: Instances | None) -> dict[str, list[str | int]] | None:
    if instances is None:
        return None
    if not hasattr(instances, "items"):
        raise ModelError(f"instances must map each item to its instances, got {instances!r}")
    pool = {}
    for item, own in instances.items():
        is_collection = isinstance(own, Iterable) and not isinstance(own, str)
        keys = list(own) if is_collection else []
        if not is_collection or not set(map(type, keys)) <= {str, int, np.str_, np.int64}:
            raise ModelError(
                f"the instances of {item!r} must be a list of texts or integers, got {own!r}"
            )
        pool[name_of(item)] = sorted(keys, key=str) if isinstance(own, set | frozenset) else keys
    return pool


def _numbers(argument: str, given: Mapping[str, float] | None) -> dict[str, float]:
    named = {} if given is None else by_name(given)
    if not isinstance(named, dict):
        raise ModelError(f"{argument} must map names to numbers, got {given!r}")
    return {name: number(f"{argument}[{name!r}]", value) for name, value in named.items()}


def _quotas(quotas: Iterable[Quota]) -> list[dict[str, object]]:
    listed = list(quotas) if isinstance(quotas, Iterable) else None
    if listed is None or not all(isinstance(quota, Quota) for quota in listed):
        raise ModelError(f"quotas must be a list of ls.Quota, got {quotas!r}")
    return [
        {
            "items": names_of(quota.items, "the items of a quota"),
            "least": whole("least", quota.least),
            "most": None if quota.most is None else whole("most", quota.most),
        }
        for quota in listed
    ]


def _listed(names: Iterable[str], argument: str) -> list[str]:
    """Names in an order that is the same in every process."""
    return sorted(set(names_of(names, argument)))


class Assessment:
    """An adaptive test of one learner. Many tests, on many threads, can share one model.

    Args:
        model: A `Blim`, a `Network`, a `Course`, or a fit of one, whose `predictive` model is then
            used. Or a learner of a course, from whose belief the test starts.
        instances: Each item's interchangeable questions, as texts or integer keys. An item is
            asked until they run out, and never if it has none. Without this, each is asked once.
        select: A rule from `learnspace.select`, its name, or a function from this test to a score
            for each item. By default, information gain.
        stop: A rule from `learnspace.stop`. By default `Questions(30) | Probability(0.9) |
            Gain(0.01)`. A test also ends when no question is left.
        seed: Decides the instances and any random choice. By default a fresh one is drawn.
        group: The learner's group, if the model has groups.
        covariates: The learner's value of each covariate, if the model has any.
        pilot: Items that are mixed in and logged, and not scored. The model need not have them.
        n_pilot: How many of those are put. By default all, up to half the test's length.
        exclude: Items that are never asked.
        quotas: Limits on the questions from content areas.
        among_best: The item is drawn from this many with the highest scores.
        exposure: For some items, the share of tests in which they may be asked at all.
        costs: For some items, a cost or time other than 1. Scores are divided by it.
        budget: The most that the questions may cost together.
    """

    def __init__(
        self,
        model: Examinee | Fitted,
        instances: Instances | None = None,
        select: selection.Rule | str | Custom | None = None,
        stop: stopping.Rule | None = None,
        seed: int | None = None,
        *,
        group: object = None,
        covariates: Mapping[str, float] | None = None,
        pilot: Iterable[str] | None = None,
        n_pilot: int | None = None,
        exclude: Iterable[str] = (),
        quotas: Iterable[Quota] = (),
        among_best: int = 1,
        exposure: Mapping[str, float] | None = None,
        costs: Mapping[str, float] | None = None,
        budget: float | None = None,
    ) -> None:
        group = None if group is None else name_of(group)
        covariates = _numbers("covariates", covariates)
        sitting = for_new_people(model).sitting(group, covariates, None)
        settings: dict[str, object] = {
            "instances": _pool(instances),
            "group": group,
            "covariates": covariates,
            "learner": sitting.learner,
            "pilot": [] if pilot is None else _listed(pilot, "pilot"),
            "n_pilot": None if n_pilot is None else whole("n_pilot", n_pilot),
            "exclude": _listed(exclude, "exclude"),
            "quotas": _quotas(quotas),
            "among_best": whole("among_best", among_best, 1),
            "exposure": _numbers("exposure", exposure),
            "costs": _numbers("costs", costs),
            "budget": None if budget is None else number("budget", budget),
        }
        select = selection.BY_NAME.get(select, select) if isinstance(select, str) else select
        if isinstance(select, selection.Rule):
            settings["select"] = select.settings(sitting)
        elif callable(select) and not isinstance(select, type):
            settings["select"] = "custom"
        elif select is not None:
            raise ModelError(
                "select must be a rule such as select.Random(), a function or one of "
                f"{quoted(selection.BY_NAME, 20)}; got {select!r}"
            )
        if isinstance(stop, stopping.Rule):
            settings["stop"] = stop.settings(sitting)
        elif stop is not None:
            raise ModelError(
                "stop must be a rule such as stop.Questions(20) | stop.Probability(0.9), got "
                f"{stop!r}"
            )
        seed = secrets.randbits(64) if seed is None else whole("seed", seed)
        core = _core.Assessment(sitting.belief, to_json(settings), seed)
        self._set(sitting, core, select if callable(select) else None)

    def _set(self, sitting: Sitting, core: _core.Assessment, custom: Custom | None) -> None:
        self.sitting, self.core, self._custom = sitting, core, custom

    @property
    def model(self) -> Examinee:
        """The model in use."""
        return self.sitting.model

    @property
    def seed(self) -> int:
        """The seed that was given or drawn."""
        return self.core.seed()

    @property
    def pilot(self) -> frozenset[str]:
        """The items whose answers are logged and not scored."""
        return frozenset(self.core.pilot())

    def next_question(self) -> Question | None:
        """The question to put, or `None` when the test is over. It stays until it is answered."""
        shown, awaits_scores = self.core.next(None)
        if awaits_scores:
            if self._custom is None:
                raise ModelError(
                    "this test has a selection rule of your own; pass it to from_json as select="
                )
            scores = np.asarray(self._custom(self))
            if scores.dtype.kind not in "biuf":
                raise ModelError(f"select must give a number for each item, got {scores!r}")
            shown = self.core.next(scores.astype(float).ravel().tolist())[0]
        return None if shown is None else Question(*shown)

    def record(self, question: Question | str, correct: bool | int | str | NonAnswer) -> None:
        """Adds an answer: right or wrong, a level, `SKIPPED` or `DONT_KNOW`.

        An item's name stands for the pending question if that is on the item, and for an answer
        out of turn otherwise. Recording a question again changes nothing, and recording it with
        another answer is an error.
        """
        match question:
            case (item, str() | numbers.Integral() | None as instance):
                if isinstance(instance, int) and not -(2**63) <= instance < 2**63:
                    raise DataError(f"item {item!r} has no instance {instance} in this test")
            case tuple() | list() | None:
                raise DataError(f"question must be a Question or an item's name, got {question!r}")
            case item:
                instance = None
        self.core.record(name_of(item), instance, self._code(name_of(item), correct))

    def _code(self, item: str, correct: object) -> int:
        if isinstance(correct, NonAnswer):
            return correct.value
        return self.sitting.codebooks.get(item, Codebook.RIGHT_OR_WRONG).category(correct, item)

    def undo(self) -> None:
        """Takes the last answer back."""
        self.core.undo()

    @property
    def history(self) -> list[tuple[Question, int | NonAnswer]]:
        """The questions so far, each with the position of its answer among the item's levels."""
        return [_answer(shown, code) for shown, code, _ in self.core.history()]

    @property
    def scored(self) -> list[tuple[Question, int | NonAnswer]]:
        """The `history` without pilot items, and without answers that a newer model cannot use."""
        return [_answer(shown, code) for shown, code, scored in self.core.history() if scored]

    def mastery(self) -> Floats:
        """The posterior mastery of each item of a `Blim`, or else of each skill."""
        mastery = self.core.mastery()
        for at in self.sitting.best_first:
            mastery[at] = 1 - mastery[at]
        return mastery

    def information_gain(self) -> Floats:
        """What one more answer to each item is expected to tell, in bits."""
        return self.core.information_gain()

    def scores(self) -> Floats:
        """Each item's score under this test's built-in rule, before any constraint or cost."""
        return self.core.scores()

    def entropy(self) -> float:
        """The entropy of all that is hidden, in bits. That includes overall levels and contexts."""
        return self.core.entropy()

    def most_likely_state(self) -> frozenset[str]:
        """The single most probable state. On a large model, `result().state` has fewer errors."""
        return self.sitting.state(self.core.most_likely_levels())

    def result(self) -> Result:
        """What is known now. It can be asked for at any time."""
        found, mastery = self.core.report(), self.mastery()
        status = np.select(
            [mastery >= DECIDED, mastery <= 1 - DECIDED], ["known", "unknown"], "uncertain"
        )
        items = {
            self.sitting.reports_on: self.sitting.belief.skills(),
            "mastery": mastery,
            "level": found["level_names"],
            "status": status.tolist(),
        }
        ability: float | Floats | None
        se: float | Floats | None
        match found["abilities"]:
            case []:
                ability = se = None
            case [only]:
                ability, se = only
            case several:
                ability, se = np.transpose(several)
        inner, outer = self.sitting.fringes(found["inner"], found["outer"])
        return Result(
            self.sitting.state(found["levels"]),
            found["probability"],
            outer,
            inner,
            pl.DataFrame(items),
            found["reason"],
            found["length"],
            ability,
            se,
        )

    def to_json(self, *, instances: bool = True) -> str:
        """The whole test but its model, as a small text.

        With `instances=False` only their checksum is kept, and `from_json` must be given them.
        """
        return self.core.to_json(bool(instances))

    @classmethod
    def from_json(
        cls,
        model: Examinee | Fitted,
        text: str | bytes,
        *,
        instances: Instances | None = None,
        select: Custom | None = None,
        migrate: bool = False,
    ) -> Self:
        """Resumes a test exactly, on the model that it began with or that model's saved copy.

        With `migrate=True` it goes on under any model, such as a refit or one with items added or
        removed, and `instances` may be new ones. Every answer stays in the `history`, and those
        that the model can use are `scored`. `select` is for a rule of your own, which no text can
        hold.
        """
        if not isinstance(text, str | bytes):
            raise DataError(f"text must be what to_json gave, got {type(text).__name__}")
        if select is not None and not callable(select):
            raise ModelError(f"select must be a function; a built-in rule is stored: {select!r}")
        stored = _core.StoredAssessment(
            text.encode(errors="surrogatepass") if isinstance(text, str) else text
        )
        sitting, self = reopened(model, *stored.start()), cls.__new__(cls)
        core = stored.resume(sitting.belief, to_json(_pool(instances)), bool(migrate))
        self._set(sitting, core, select)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _resume, (self.model, self.to_json(), self._custom)

    def __repr__(self) -> str:
        return f"<Assessment after {len(self.core.history())} questions>"


def _answer(shown: tuple[str, str | int | None], code: int) -> tuple[Question, int | NonAnswer]:
    return Question(*shown), code if code >= 0 else NonAnswer(code)


def _resume(model: Examinee, text: str, select: Custom | None) -> Assessment:
    return Assessment.from_json(model, text, select=select)
