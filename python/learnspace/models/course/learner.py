"""One learner of a course, from the first day to the last."""

import numbers
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

import numpy as np
import polars as pl

from ... import _core
from ...assess.assessment import Assessment, Question
from ...assess.sitting import Examinee, Sitting
from ...data.codebook import DONT_KNOW, SKIPPED, Codebook
from ...data.names import by_name, name_of, names_of, quoted
from ...data.times import Time, seconds_of
from ...errors import DataError, ModelError
from ...runtime import Floats, number, to_json, whole
from ..tracing.learners import Learner
from .spec import GROUP, Spec


class _Course(Examinee, Protocol):
    @property
    def core(self) -> _core.Course: ...
    @property
    def spec(self) -> Spec: ...
    def open_learner(self, text: str) -> CourseLearner: ...


def about(spec: Spec, grade: object, covariates: object, group: object) -> str:
    """A new learner's grade and covariates, as the core takes them."""
    given = by_name({} if covariates is None else covariates)
    if not isinstance(given, dict):
        raise ModelError(f"covariates must be a mapping by column, got {covariates!r}")
    if foreign := given.keys() - set(spec.columns):
        raise ModelError(f"covariates names {quoted(foreign)}, which this course does not read")
    if group is not None:
        if not spec.levels_of(GROUP).names:
            raise ModelError(f"this course has no groups, but group {group!r} was given")
        given[GROUP] = group
    values: dict[str, float | str] = {}
    for name, value in given.items():
        is_text = isinstance(value, str) and all(own.name != name for own in spec.covariates)
        if (levels := spec.levels_of(name)).names or is_text:
            place = levels.find(value)
            values[name] = name_of(value) if place is None else levels.names[place]
        else:
            values[name] = number(f"covariates[{name!r}]", value)
    return to_json(
        {"grade": None if grade is None else number("grade", grade), "covariates": values}
    )


def _seconds(at: Time | None) -> float | None:
    return None if at is None else seconds_of(at)


def _times(name: str, like: Time | None) -> pl.Expr:
    """Seconds since 1970 as datetimes, or in the form of the time that the caller gave."""
    if isinstance(like, numbers.Real):
        return pl.col(name)
    times = (pl.col(name) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    is_zoned = isinstance(like, datetime) and like.tzinfo is not None
    return times.dt.replace_time_zone("UTC") if is_zoned else times


class CourseLearner(Learner):
    """One learner under a `Course`, as `course.learner()` makes it.

    It holds the answers by name, so its text opens under any refit or revision. No clock is read:
    `at=None` is the time of the last answer.
    """

    def __init__(self, course: _Course, core: _core.CourseLearner) -> None:
        self._course, self._spec, self._core = course, course.spec, core

    def _question(self, item: object, skill: object) -> tuple[str, list[str]]:
        """An item and the topics that the caller gives it. Slips of the pen are refused."""
        name = name_of(item.item if isinstance(item, Question) else item)
        given = [] if skill is None else sorted(set(_names(skill, "skill")))
        if self._spec.known_items.find(name) is None or given:
            for topic in given or [name]:
                self._spec.known_skills.find(topic)
        return name, given

    def record(
        self,
        item: object,
        correct: object,
        at: Time | None = None,
        practice: bool = True,
        key: object = None,
        *,
        skill: object = None,
    ) -> None:
        """Takes an answer. One that arrives late takes its place in time.

        Args:
            item: The question.
            correct: Right or wrong. `DONT_KNOW` is wrong, and `None` or `SKIPPED` tells nothing.
            at: When it was given.
            practice: `False` for an answer that teaches nothing, as in a test.
            key: Names this answer. One whose key was seen before changes nothing.
            skill: The topic or topics of a question that the bank lacks.
        """
        if not isinstance(practice, bool | np.bool_):
            raise ModelError(f"practice must be True or False, got {practice!r}")
        question, time = self._question(item, skill), _seconds(at)
        if (
            correct is None
            or correct is SKIPPED
            or (isinstance(correct, float) and np.isnan(correct))
        ):
            return
        right = correct is not DONT_KNOW and Codebook.RIGHT_OR_WRONG.category(correct) == 1
        self._core.record(
            question, right, time, bool(practice), None if key is None else name_of(key)
        )

    def absorb(self, test: Assessment, at: Time | None = None, key: object = None) -> None:
        """Takes the scored answers of a test as evidence, but not as practice.

        With a `key`, absorbing the same test again adds only the answers that are new.
        """
        if not isinstance(test, Assessment):
            raise ModelError(f"test must be an Assessment, got {type(test).__name__}")
        answers = test.scored
        for question, answer in answers:
            self._question(question, None)
            if isinstance(answer, int) and answer > 1:
                raise DataError(f"a course takes right and wrong answers, unlike {question.item!r}")
        for place, (question, answer) in enumerate(answers):
            self.record(question, answer, at, False, None if key is None else f"{key}\0{place}")

    def chance(self, item: object, at: Time | None = None, *, skill: object = None) -> float:
        """The chance of a right answer to a question in practice."""
        return self._core.chance(self._question(item, skill), _seconds(at))

    def mastery(self, at: Time | None = None) -> Floats:
        """The mastery of each of the course's `skills` at a time, given the answers until then."""
        return self._core.mastery(_seconds(at))

    def _places(self, topics: object, argument: str) -> list[int]:
        names, known = [] if topics is None else _names(topics, argument), self._spec.known_skills
        places = [known.find(name) for name in names]
        if None in places or (topics is not None and not names):
            raise ModelError(
                f"{argument} must be among the topics {quoted(known.names)}, got {topics!r}"
            )
        return [place for place in places if place is not None]

    def _frame(self, rows: Iterable[tuple[Any, ...]], *columns: str) -> pl.DataFrame:
        named = [(self._spec.skills[place], *rest) for place, *rest in rows]
        schema = {"skill": pl.String, **dict.fromkeys(columns, pl.Float64)}
        return pl.DataFrame(named, schema, orient="row")

    def to_learn(self, goal: object = None, at: Time | None = None) -> pl.DataFrame:
        """The topics with a `mastery` below 0.8, the most worthwhile first.

        `ready` is the chance that the prerequisites of the `skill` are known. With a `goal` of one
        topic or several, these are only the topics on the way there, each after its prerequisites.
        """
        return self._frame(
            self._core.to_learn(self._places(goal, "goal"), _seconds(at)), "mastery", "ready"
        )

    def to_review(self, at: Time | None = None) -> pl.DataFrame:
        """Topics that can fade, the most urgent first: `skill`, `mastery` and `due`.

        A topic is due when it has lost about a tenth of its mastery, or half of what can fade.
        Without times, in the answers or in the log that the course was fitted to, `due` is null.
        """
        rows = self._core.to_review(_seconds(at))
        return self._frame(rows, "mastery", "due").with_columns(_times("due", at))

    def next_item(self, goal: object = None, at: Time | None = None) -> str:
        """The question to practise now. None on a topic is repeated while it has fresh ones."""
        place = self._core.next_item(self._places(goal, "goal"), _seconds(at))
        return self._spec.known_items.names[place]

    def explain(self, skill: object, n: int = 10) -> pl.DataFrame:
        """The `n` answers that moved the belief in a topic most, the largest move first.

        Each has its `item`, `correct` and `time`, the `change` that it made when it came, with
        what was learned from it, and the `mastery` after it.
        """
        (place,) = self._places([name_of(skill)], "skill")
        numbers = dict.fromkeys(["time", "change", "mastery"], pl.Float64)
        schema = {"item": pl.String, "correct": pl.Boolean, **numbers}
        rows = self._core.explain(place, whole("n", n))
        return pl.DataFrame(rows, schema, orient="row").with_columns(_times("time", None))

    def sitting(
        self, group: str | None, covariates: Mapping[str, float], learner: str | None
    ) -> Sitting:
        if group is not None or covariates:
            raise ModelError(
                "a learner has its group and covariates already; give them to learner()"
            )
        if learner is not None:
            return self._course.sitting(None, {}, learner)
        return Sitting(self._course, self._core.sitting(), self.to_json())

    def to_json(self) -> str:
        """The learner's evidence as a text, which `Learner.from_json` opens under any course."""
        return self._core.to_json()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._course.open_learner, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<CourseLearner after {self._core.n_answers()} answers>"


def _names(given: object, argument: str) -> list[str]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return names_of(given if is_several else [given], argument)
