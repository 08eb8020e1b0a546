"""The model of a course."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from ... import _core
from ...assess.sitting import Sitting
from ...data.frames import Frame, column_names
from ...data.log import Log
from ...data.names import Labels, Vocabulary, names_of, quoted
from ...data.responses import Responses
from ...data.structure import Structure
from ...data.times import Time, seconds_of
from ...errors import DataError, ModelError, TooLargeError
from ...runtime import Floats, Progress, Run, flag, run, running, whole
from ..static import Distributed
from ..storage import OPENERS
from ..tracing.base import ModelOverTime
from ..tracing.columns import keys_of, log_of, per_answer
from . import reading, tables
from .fit import CourseFit
from .learner import CourseLearner, about
from .shares import fit_course, is_large
from .simulation import simulate
from .spec import GROUP, Pairs, Spec, revised

#: The most people times topics in one `mastery`.
MAX_MASTERY = 1 << 30


class Course(ModelOverTime):
    """Topics with prerequisites, a bank of questions, and learners who differ, learn and forget.

    A log needs `person`, `correct`, and `item` or `skill`. It may have `order`, `time`, `grade` and
    `practice`, which is false for an answer that teaches nothing. `Course().fit(log)` is a whole
    program.

    Args:
        structure: From prerequisites. Its items are the topics. Without it they come from the log.
        items: The bank: a frame with `item` and `skill`, and several rows for a question on several
            topics. Without it each row's `skill` applies, or else an item is its own topic.
        soft: Pairs of `prerequisite` and `item`, or such a frame, whose strength is fitted.
        taught: For each topic, the grade in which it is taught.
        domain: For each topic, its strand. A learner's topics of one strand go together.
        covariates: Further columns of the log that describe the person, as numbers or as names.
        learning: `False` for one sitting, in which nothing is learned or forgotten.
    """

    def __init__(
        self,
        structure: Structure | None = None,
        items: Pairs | None = None,
        *,
        soft: Pairs | None = None,
        taught: Mapping[Any, float] | None = None,
        domain: Mapping[Any, object] | None = None,
        covariates: Iterable[str] = (),
        learning: bool = True,
    ) -> None:
        columns = list(dict.fromkeys(names_of(covariates, "covariates")))
        blank = Spec(columns=columns, learning=flag("learning", learning))
        self._core = _core.Course(revised(blank, structure, items, soft, taught, domain).to_json())

    @classmethod
    def from_core(cls, core: _core.Course) -> Self:
        self = cls.__new__(cls)
        self._core = core
        return self

    @property
    def core(self) -> _core.Course:  # type: ignore[override]
        return self._core

    @cached_property
    def spec(self) -> Spec:
        return Spec.of_json(self._core.spec())

    def _as(self, spec: Spec) -> Self:
        return self if spec == self.spec else self.from_core(self._core.revised(spec.to_json()))

    @cached_property
    def skills(self) -> tuple[str, ...]:
        """The topics. Those that come from a log follow the author's, sorted by name."""
        return tuple(self.spec.skills)

    @cached_property
    def items(self) -> tuple[str, ...]:
        """The questions of the bank, or else those of the logs that were fitted."""
        return tuple(self.spec.items)

    def revise(
        self,
        *,
        structure: Structure | None = None,
        items: Pairs | None = None,
        soft: Pairs | None = None,
        taught: Mapping[Any, float] | None = None,
        domain: Mapping[Any, object] | None = None,
    ) -> Self:
        """The course with some parts replaced, and every fitted value that still applies.

        A topic that a new structure lacks takes its links and its questions with it.
        """
        return self._as(revised(self.spec, structure, items, soft, taught, domain))

    @cached_property
    def labels(self) -> pl.DataFrame:
        schema = dict.fromkeys(["parameter", "item", "detail"], pl.String)
        labels = pl.DataFrame(self._core.labels(), schema, orient="col")
        return labels.with_columns(pl.col("item").replace("", None), is_prior=self._is_prior())

    def named_labels(self) -> pl.DataFrame:
        return self.labels.drop("is_prior")

    def parameters(self) -> pl.DataFrame:
        """Every effect in logits: its kind of `parameter`, `item`, any `detail`, and `value`."""
        return super().parameters()

    def skill_table(self) -> pl.DataFrame:
        """For each `skill`, an average learner's chances: `start`, `guess`, `slip` and `learn`.

        `last` is the chance that practice makes fresh mastery last, and `half_life` says how soon
        it fades otherwise: in days, or in answers if the log had no times.
        """
        return tables.skill_table(self.spec, tables.Values(self.parameters()))

    def item_table(self) -> pl.DataFrame:
        """For each `item` with its `skill`, an average learner's `guess`, `slip` and `learn`."""
        return tables.item_table(self.spec, tables.Values(self.parameters()))

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        if not isinstance(responses, Responses):
            has_groups = GROUP in self.spec.columns or bool(self.spec.levels_of(GROUP).names)
            group = GROUP if has_groups and GROUP in column_names(responses) else None
            options = {"keep": self.spec.columns, "group": group, "threads": threads}
            if hasattr(responses, "to_delayed"):
                return Distributed.of_dask(responses, item="item", **options)
            return Responses.from_long(responses, **options)  # type: ignore[arg-type]
        if not responses.is_log:
            raise DataError("a course needs a log with a row an answer; use Responses.from_long")
        if odd := [
            item for item, own in responses.codebooks.items() if own.size != 2 or own.right != 1
        ]:
            raise DataError(f"a course takes answers that are wrong or right, unlike {quoted(odd)}")
        return responses

    def names_in(self, responses: Responses) -> Iterable[tuple[Vocabulary, Labels]]:
        return reading.names_in(self.spec, responses)

    def with_unseen(self, responses: Responses) -> Self:
        return self._as(
            reading.with_names(self.spec, reading.survey(responses, self.spec).questions)
        )

    def _bound(self, responses: Responses) -> tuple[Self, reading.CourseColumns]:
        """This course with a log's new names, and the log's columns under it."""
        course = self.with_unseen(responses)
        return course, reading.course_columns(course.spec, responses)

    def bind(self, responses: Responses, run: Run) -> NoReturn:
        raise ModelError("this needs expected counts, which a course does not have")

    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Self, list[str]]:
        return self.with_unseen(responses), []

    def _is_prior(self) -> pl.Expr:
        return pl.col("parameter").str.contains("start|covariate")

    def fit(  # type: ignore[override]
        self,
        responses: Responses | Frame,
        *,
        epochs: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
        **others: object,
    ) -> CourseFit[Self]:
        """Estimates the effects. A fitted course goes on from its values, and keeps near them.

        Args:
            responses: A frame, a lazy frame of any size, `Responses` or a `Partitioned`.
            epochs: The passes over the log. By default from 3 if it is large to 200 if tiny.
            seed: Decides the order of the batches of learners.
            threads: The number of threads. The result does not depend on it.
            progress: `True` or `False` for a bar, or a function that is told the passes so far.
        """
        if others:
            raise ModelError(
                f"a course is fitted without {quoted(others)}; it takes epochs and seed"
            )
        options = (None if epochs is None else whole("epochs", epochs, 1), whole("seed", seed))
        log = responses if is_large(responses) else self.read(responses, threads)
        with running(threads, progress) as job:
            read = partial(self.read, threads=threads)
            found, survey = fit_course(self._core, self.spec, log, read, options, job)
        model = self.from_core(found["course"])
        if self.spec.has_bank:
            # Old answers to a question that was withdrawn must not bring it back.
            whole_log: Self = model
            banked = replace(model.spec, skills=self.spec.skills, items=self.spec.items)
            model = whole_log._as(banked)
            if model is not whole_log:
                errors = whole_log.labels.with_columns(se=found["errors"])
                kept = model.labels.join(
                    errors, model.labels.columns, "left", nulls_equal=True, maintain_order="left"
                )
                found["errors"] = kept["se"].to_numpy()
        again = partial(self.fit, epochs=epochs, seed=seed)
        return CourseFit(self, model, log, found, survey, again, threads)

    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """The log's rows in their order, with `mastery` and `chance` given earlier answers only.

        A row with a missing answer is forecast and tells nothing.
        """
        if isinstance(responses := self.read(responses, threads), Distributed):
            return responses.mapped(partial(self.predict, threads=threads), by_row=True)
        (course, columns), log = self._bound(responses), log_of(responses)
        found = course.core.predict(columns, run(threads))
        # The first row of an answer with several skills holds it, and comes before the others.
        mastery, chance = (per_answer(log, own, pl.col("chance").first()) for own in found)
        return keys_of(log).with_columns(mastery=mastery, chance=chance)

    def _terms(self, responses: Responses, threads: int | None) -> pl.DataFrame:
        """Each person's share of the log-likelihood."""
        (course, columns), log = self._bound(responses), log_of(responses)
        chance, answer = course.core.predict(columns, run(threads))[1], columns.common.answer
        terms = np.log(np.where(answer > 0, chance, 1 - chance)) * (answer >= 0)
        return pl.DataFrame(
            {"term": np.bincount(log.person, terms, responses.n_people) * responses.weights}
        )

    def log_likelihood(self, responses: Responses | Frame, *, threads: int | None = None) -> float:
        """The logarithm of the probability of all the answers, in nats."""
        responses, terms = self.read(responses, threads), partial(self._terms, threads=threads)
        found = (
            responses.mapped(terms, by_row=False)
            if isinstance(responses, Distributed)
            else terms(responses)
        )
        return float(found["term"].sum())

    def mastery(
        self, responses: Responses | Frame, at: Time | None = None, *, threads: int | None = None
    ) -> Floats:
        """People, by first appearance, by `skills`: mastery after each one's last answer.

        With `at`, it is the mastery at that time, given the answers until then.
        """
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            return responses.mapped(
                partial(self._mastery_frame, at, threads), by_row=False
            ).to_numpy(order="c")
        course, columns = self._bound(responses)
        if at is not None and not len(columns.time):
            raise DataError('at needs a log with a column "time"')
        shape = (responses.n_people, len(self.skills or course.skills))
        if shape[0] * shape[1] > MAX_MASTERY:
            raise TooLargeError(
                f"{shape[0]:,} people by {shape[1]:,} topics pass the limit of {MAX_MASTERY:,}"
            )
        found = np.empty(shape)
        course.core.mastery(columns, None if at is None else seconds_of(at), found, run(threads))
        return found

    def _mastery_frame(
        self, at: Time | None, threads: int | None, responses: Responses
    ) -> pl.DataFrame:
        return pl.DataFrame(self.mastery(responses, at, threads=threads), orient="row")

    def case(self, responses: Responses, run: Run) -> tuple[tuple[str, ...], _core.Case]:
        course, columns = self._bound(responses)
        return course.skills, course.core.case(columns, run)

    def families(self, log: Log) -> Labels | None:
        return None if log.roles.skill in (None, log.roles.item) else log.skills

    def simulate(
        self, n: int, seed: int | None = None, *, length: int = 60, states: bool = False
    ) -> pl.DataFrame:
        """A log in which `n` new people give `length` answers each.

        They take topics at random, three questions at a time and twelve a day. Grades and
        covariates are drawn too. With `states`, the column `mastered` holds the truth.
        """
        return simulate(self._core, self.spec, n, length, seed, flag("states", states))

    def learner(
        self,
        grade: float | None = None,
        *,
        covariates: Mapping[str, object] | None = None,
        group: object = None,
    ) -> CourseLearner:
        """A new learner. What is not given counts as average."""
        if not self.skills:
            raise ModelError("this course has no topics yet; fit it, or give it a structure")
        return CourseLearner(
            self, _core.CourseLearner(self._core, about(self.spec, grade, covariates, group))
        )

    def open_learner(self, text: str) -> CourseLearner:
        return CourseLearner(self, _core.CourseLearner.from_json(self._core, text))

    def sitting(
        self, group: str | None, covariates: Mapping[str, float], learner: str | None
    ) -> Sitting:
        own = (
            self.learner(covariates=covariates, group=group)
            if learner is None
            else self.open_learner(learner)
        )
        return own.sitting(None, {}, None)

    def __repr__(self) -> str:
        return f"<Course of {len(self.skills)} topics and {len(self.items)} questions>"


OPENERS["course"] = lambda saved: Course.from_core(_core.Course.open(saved))
