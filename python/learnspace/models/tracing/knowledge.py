"""Bayesian knowledge tracing."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from ... import _core
from ...data.categories import BINARY
from ...data.frames import Frame, labels_of
from ...data.log import Log, Numbers, number
from ...data.names import names_of, quoted
from ...data.responses import Responses
from ...errors import DataError, ModelError
from ...runtime import Floats, run, to_json
from ..blim import ByItem, by_item
from ..storage import OPENERS
from ._columns import NONE, Columns, columns_of, keys_of, log_of, read_log, renumber, same_answer
from ._model import ModelOverTime, simulation
from .learners import SkillLearner

_KINDS = ("initial", "learn", "forget", "slip", "guess")
#: Numbering a long column of names costs as much as a fit, so it is done once for each log.
_SKILLS = WeakKeyDictionary[Log, tuple[list[str], Numbers]]()


def _named(column: pl.Series) -> tuple[list[str], Numbers]:
    names, codes = number(column)
    return labels_of(names).to_list(), codes


def _skills(log: Log) -> tuple[list[str], Numbers]:
    """What is traced: the log's skills, or its items if it has none."""
    name = log.roles.skill
    if name is None or name == log.roles.item:
        return log.items, log.item
    if log not in _SKILLS:
        _SKILLS[log] = _named(log.frame[name])
    return _SKILLS[log]


def _pairs(log: Log, skill: Numbers) -> tuple[list[tuple[int, str]], Numbers]:
    """The distinct pairs of a skill's position and an item, and each row's place among them."""
    n = len(log.items)
    keys, codes = number(pl.Series(skill.astype(np.int64) * n + log.item))
    return [(key // n, log.items[key % n]) for key in keys], codes


class KnowledgeTracing(ModelOverTime):
    """Each skill is mastered or not, and may be learned or forgotten after each attempt.

    The values are where a fit starts. Each is one number, or a mapping by skill.

    Args:
        forgetting: Whether mastery can be lost.
        skills: The skills. By default those of a mapping among the values, or else of the log.
        initial: The chance of mastery at the first attempt.
        learn: The chance of gaining mastery after an attempt.
        forget: The chance of losing it, if there is `forgetting`. By default 0.05.
        slip: The chance of a wrong answer with mastery.
        guess: The chance of a right answer without it.
        by_problem: Whether each item of a skill has a slip and a guess of its own.
        resource: The column of the log that tells each row's kind of resource. Each kind then has
            its own learning and forgetting.
        groups: Groups of learners with their own initial mastery. A fit to responses with a
            `group` column adds them by itself.
    """

    def __init__(
        self,
        forgetting: bool = False,
        *,
        skills: Iterable[object] | None = None,
        initial: ByItem = 0.35,
        learn: ByItem = 0.15,
        forget: ByItem | None = None,
        slip: ByItem = 0.1,
        guess: ByItem = 0.2,
        by_problem: bool = False,
        resource: str | None = None,
        groups: Iterable[object] = (),
    ) -> None:
        if forget is not None and not forgetting:
            raise ModelError("a rate of forgetting needs forgetting=True")
        given = (initial, learn, 0.05 if forget is None else forget, slip, guess)
        if skills is None:
            skills = next((own for own in given if isinstance(own, Mapping)), ())
        names = names_of(skills, "skills")
        owners = tuple(names) or ("every skill",)
        start = np.column_stack(
            [by_item(kind, own, owners) for kind, own in zip(_KINDS, given, strict=True)]
        )
        if (bad := np.flatnonzero(start[:, 3] + start[:, 4] >= 1)).size:
            raise ModelError(
                f"slip + guess must be below 1 for {owners[bad[0]]!r}, or a right answer would "
                "speak against mastery"
            )
        spec = {
            "skills": names,
            "forgetting": bool(forgetting),
            "by_problem": bool(by_problem),
            "problems": [],
            "resource": resource,
            "resources": [],
            "groups": names_of(groups, "groups"),
            "start": start,
        }
        self._compiled = _core.Tracing(to_json(spec))

    @property
    def core(self) -> _core.Tracing:
        core: _core.Tracing = self._compiled
        return core

    @property
    def skills(self) -> tuple[str, ...]:
        """The skills' names. A model that takes them from the log has none until it is fitted."""
        return tuple(self.spec["skills"])

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that have their own initial mastery, if any do."""
        return tuple(self.spec["groups"])

    @property
    def checked_items(self) -> tuple[str, ...]:
        return self.skills

    def families(self, log: Log) -> tuple[list[str], Numbers] | None:
        return None if log.roles.skill in (None, log.roles.item) else _skills(log)

    @cached_property
    def places(self) -> dict[Any, dict[str, int]]:
        """The positions of skills, resources and groups, and by its position a skill's problems."""
        lists = {kind: self.spec[f"{kind}s"] for kind in ("skill", "resource", "group")}
        return {
            key: {name: at for at, name in enumerate(names)}
            for key, names in [*lists.items(), *enumerate(self.spec["problems"])]
        }

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        responses = read_log(
            responses, threads, grouped=bool(self.groups), extra=self.spec["resource"]
        )
        if odd := [item for item, own in responses.levels.items() if len(own) != len(BINARY)]:
            raise DataError(f"tracing needs answers that are right or wrong, unlike {quoted(odd)}")
        return responses

    def completed(self, responses: Responses, *, grouped: bool = False) -> KnowledgeTracing:
        """This model, with any names that it has left open taken from the log."""
        log, spec = log_of(responses), dict(self.spec)
        if not spec["skills"]:
            spec["skills"] = _skills(log)[0]
        if spec["by_problem"] and not spec["problems"]:
            spec["problems"] = [[] for _ in spec["skills"]]
            for skill, item in _pairs(log, renumber(*_skills(log), spec["skills"], "skills"))[0]:
                spec["problems"][skill].append(item)
        if spec["resource"] is not None and not spec["resources"]:
            spec["resources"] = sorted(_named(log.column(spec["resource"]))[0])
        if grouped and log.roles.group is not None and not spec["groups"]:
            spec["groups"] = sorted(_named(log.frame[log.roles.group])[0])
        if spec == self.spec:
            return self
        if self.skills:
            spec["start"] = self.item_table().drop("item").to_numpy()
        return self.from_core(_core.Tracing(to_json(spec)))

    def for_fitting(
        self, responses: Responses, fixed: Mapping[Any, Any]
    ) -> tuple[KnowledgeTracing, list[str]]:
        model = self.completed(responses, grouped=True)
        varies = model.spec["problems"] or model.spec["resources"] or model.groups
        note = "The table shows each skill's means; fit.model.parameters() has every value."
        return model, [note] if varies else []

    def _columns(self, responses: Responses) -> Columns:
        log, spec = log_of(responses), self.spec
        skill = renumber(*_skills(log), spec["skills"], "skills")
        item = resource = group = NONE
        if spec["problems"]:
            pairs, codes = _pairs(log, skill)
            if foreign := [name for own, name in pairs if name not in self.places[own]]:
                raise DataError(f"the model has no slip and guess for the items {quoted(foreign)}")
            item = np.array([self.places[own][name] for own, name in pairs], np.uint32)[codes]
        if spec["resources"]:
            kinds = _named(log.column(spec["resource"]))
            resource = renumber(*kinds, spec["resources"], "kinds of resource")
        if self.groups:
            if (column := log.of_people(log.roles.group)) is None:
                raise DataError(f"this model needs each learner's group: {quoted(self.groups)}")
            group = renumber(*_named(column), self.groups, "groups")
        return columns_of(responses)._replace(
            skill=skill, item=item, resource=resource, group=group
        )

    def _is_prior(self) -> pl.Expr:
        return pl.col("parameter") == "initial"

    def named_labels(self) -> pl.DataFrame:
        labels, spec = super().named_labels(), self.spec
        problems = [name for own in spec["problems"] for name in own or [None]]
        for column, kinds, names in (
            ("resource", ("learn", "forget"), spec["resources"] * len(self.skills)),
            ("problem", ("slip", "guess"), problems),
        ):
            if names:
                rank = pl.int_range(pl.len()).over("parameter")
                place = labels.select(pl.when(pl.col("parameter").is_in(kinds)).then(rank))
                own = pl.Series(column, names, pl.String).gather(place.to_series())
                labels = labels.with_columns(own)
        return labels

    def item_table(self) -> pl.DataFrame:
        return self._means(*_KINDS)

    def log_likelihood(self, responses: Responses | Frame, *, threads: int | None = None) -> float:
        """The logarithm of the probability of all the answers, in nats."""
        responses = self.read(responses, threads)
        return ModelOverTime.log_likelihood(self.completed(responses), responses, threads=threads)

    def predict(
        self, responses: Responses | Frame, *, smooth: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """Each row of the log, in its order, with `mastery` and the `chance` of a right answer
        before that answer is seen.

        The rows of an answer with several skills share one `chance`, the mean over those skills.
        With `smooth`, `smoothed` is mastery at that attempt given all the learner's answers.
        """
        responses = self.read(responses, threads)
        model, log = self.completed(responses), log_of(responses)
        mastery, chance, smoothed = model.core.predict(
            model._columns(responses), bool(smooth), run(threads)
        )
        forecast = pl.Series("chance", chance)
        if log.is_tag is not None:
            keys = pl.DataFrame(same_answer(log))
            mean = pl.col("chance").mean().over(keys.columns)
            forecast = keys.with_columns(forecast).select(mean).to_series()
        table = keys_of(log).with_columns(mastery=mastery, chance=forecast)
        return table.with_columns(smoothed=smoothed) if smooth else table

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """People, by first appearance, by `skills`: mastery going into the next attempt."""
        responses = self.read(responses, threads)
        model = self.completed(responses)
        found = model.core.mastery(model._columns(responses), run(threads))
        return found.reshape(responses.n_people, len(model.skills))

    def _need_skills(self) -> None:
        if not self.skills:
            raise ModelError("this model has no skills yet; fit it, or give it skills=[...]")

    def learner(self, group: object = None) -> SkillLearner:
        """A new learner, to be followed answer by answer."""
        self._need_skills()
        return SkillLearner(self, group)

    def simulate(
        self, n: int, seed: int | None = None, *, length: int = 10, states: bool = False
    ) -> pl.DataFrame:
        """A log in which `n` new people make `length` attempts at each skill.

        Problems, kinds of resource and groups are drawn evenly. With `states`, the column
        `mastered` holds the truth.
        """
        self._need_skills()
        spec = self.spec
        log, skill, seed = simulation(n, length, len(self.skills), seed)
        log, random = log._replace(skill=skill), np.random.default_rng(seed)
        skills = pl.Series(self.skills)
        table = {"person": log.person, "order": log.order, "skill": skills.gather(skill)}
        table["item"] = table["skill"]
        if spec["problems"]:
            problems = [own or [name] for own, name in zip(spec["problems"], skills, strict=True)]
            # Skills may share a problem, and rows alike in order would be read as one answer.
            table["order"] = log.order * len(skills) + skill
            sizes = np.array([len(own) for own in problems])
            log = log._replace(item=random.integers(sizes[skill], dtype=np.uint32))
            flat = pl.Series([name for own in problems for name in own])
            table["item"] = flat.gather((np.cumsum(sizes) - sizes)[skill] + log.item)
        if kinds := spec["resources"]:
            log = log._replace(resource=random.integers(0, len(kinds), len(skill), np.uint32))
            table[spec["resource"]] = pl.Series(kinds).gather(log.resource)
        if self.groups:
            log = log._replace(group=random.integers(0, len(self.groups), n, np.uint32))
            table["group"] = pl.Series(self.groups).gather(log.group[log.person])
        answers, truth = self.core.simulate(log, seed)
        frame = pl.DataFrame(table).with_columns(correct=answers)
        return frame.with_columns(mastered=truth.astype(bool)) if states else frame

    def __repr__(self) -> str:
        forgetting = " with forgetting" if self.spec["forgetting"] else ""
        return f"<KnowledgeTracing of {len(self.skills)} skills{forgetting}>"


OPENERS["knowledge_tracing"] = lambda saved: KnowledgeTracing.from_core(_core.Tracing.open(saved))
