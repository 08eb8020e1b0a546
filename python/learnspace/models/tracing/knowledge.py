"""Bayesian knowledge tracing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import polars as pl

from ... import _core
from ...data.codebook import Codebooks
from ...data.frames import Frame
from ...data.log import Log
from ...data.names import Labels, Numbers, Vocabulary, names_of, quoted
from ...data.numbering import number
from ...data.responses import Responses
from ...errors import DataError, ModelError
from ...runtime import Floats, flag, run, to_json
from ..blim import ByItem, by_item
from ..static import Distributed
from ..storage import OPENERS
from ._markov import UNSEEN, MarkovModel, in_order
from .columns import NONE, Columns, columns_of, keys_of, log_of, per_answer, schedule
from .learners import Learner, MarkovLearner, SkillLearner

_KINDS = ("initial", "learn", "forget", "slip", "guess")
_INITIAL, _LEARN, _FORGET, _SLIP, _GUESS = _core.Tracing.defaults()


class KnowledgeTracing(MarkovModel):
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

    kind = "knowledge_tracing"

    def __init__(
        self,
        forgetting: bool = False,
        *,
        skills: Iterable[object] | None = None,
        initial: ByItem = _INITIAL,
        learn: ByItem = _LEARN,
        forget: ByItem | None = None,
        slip: ByItem = _SLIP,
        guess: ByItem = _GUESS,
        by_problem: bool = False,
        resource: str | None = None,
        groups: Iterable[object] = (),
    ) -> None:
        if forget is not None and not forgetting:
            raise ModelError("a rate of forgetting needs forgetting=True")
        given = (initial, learn, _FORGET if forget is None else forget, slip, guess)
        if not isinstance(resource, str | None):
            raise ModelError(f"resource must be the name of a column, got {resource!r}")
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
            "forgetting": flag("forgetting", forgetting),
            "by_problem": flag("by_problem", by_problem),
            "problems": [],
            "resource": resource,
            "resources": [],
            "groups": names_of(groups, "groups"),
            "start": start,
        }
        self._compiled = _core.Tracing(to_json({self.kind: spec}))

    @cached_property
    def skills(self) -> tuple[str, ...]:
        """The skills' names. A model that takes them from the log has none until it is fitted."""
        return tuple(self.spec["skills"])

    @property
    def checked_items(self) -> tuple[str, ...]:
        return self.skills

    def families(self, log: Log) -> Labels | None:
        return None if log.roles.skill in (None, log.roles.item) else log.skills

    @cached_property
    def vocabularies(self) -> dict[str | int, Vocabulary]:
        """The skills, any kinds of resource, and by its position any problems of a skill."""
        found: dict[str | int, Vocabulary] = {"skill": Vocabulary("skill", self.skills)}
        if self.spec["resources"]:
            found["resource"] = Vocabulary("resource", self.spec["resources"])
        problems = enumerate(self.spec["problems"])
        return found | {skill: Vocabulary("item", own) for skill, own in problems if own}

    @cached_property
    def with_any_name(self) -> Self:
        """This model with one more name in each list, which stands for any that it has not seen."""
        spec = self.spec | {"skills": [*self.skills, UNSEEN], "start": self.spec["start"][:1]}
        if spec["resources"]:
            spec["resources"] = [*spec["resources"], UNSEEN]
        if spec["problems"]:
            spec["problems"] = [*([*own, UNSEEN] for own in spec["problems"]), [UNSEEN]]
        return self.revised(spec, [UNSEEN] if self.groups else [])

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        keep = [] if self.spec["resource"] is None else [self.spec["resource"]]
        responses = self._read(responses, threads, keep=keep)
        if odd := [item for item, own in responses.codebooks.items() if own.size != 2]:
            raise DataError(f"tracing needs answers that are right or wrong, unlike {quoted(odd)}")
        return responses.under(Codebooks().of(responses.items))

    def _problems(self, log: Log, skill: Numbers, n_skills: int) -> tuple[list[list[str]], Numbers]:
        """Each skill's problems with those that the log adds, and each row's place among them."""
        problems = [list(own) for own in self.spec["problems"]]
        problems += [[] for _ in range(len(problems), n_skills)]
        pairs, codes = number(pl.Series(skill.astype(np.int64) * len(log.items) + log.item))
        places = []
        for pair in pairs:
            own, item = divmod(pair, len(log.items))
            known = self.vocabularies.get(own)
            if known is None or (place := known.find(log.items[item])) is None:
                place = len(problems[own])
                problems[own].append(log.items[item])
            places.append(place)
        return problems, np.array(places, np.uint32)[codes]

    def _named(self, responses: Responses) -> tuple[dict[str, Any], Columns]:
        log, spec, item, resource = log_of(responses), dict(self.spec), NONE, NONE
        skill, unseen = self.vocabularies["skill"].match(log.skills, some_known=bool(self.skills))
        if unseen:
            spec |= {"skills": [*self.skills, *unseen], "start": spec["start"][:1]}
        if spec["by_problem"]:
            spec["problems"], item = self._problems(log, skill, len(spec["skills"]))
        if spec["resource"] is not None:
            known = Vocabulary("resource", spec["resources"])
            resource, unseen = in_order(known, log.labels(spec["resource"]))
            spec["resources"] = [*spec["resources"], *unseen]
        return spec, columns_of(responses)._replace(skill=skill, item=item, resource=resource)

    def names_in(self, responses: Responses) -> Iterator[tuple[Vocabulary, Labels]]:
        log, spec = log_of(responses), self.spec
        yield self.vocabularies["skill"], log.skills
        if spec["by_problem"]:
            items = dict.fromkeys(item for own in spec["problems"] for item in own)
            yield Vocabulary("item", items), Labels(log.items, log.item)
        if spec["resource"] is not None:
            yield Vocabulary("resource", spec["resources"]), log.labels(spec["resource"])
        if self.groups and log.roles.group is not None:
            yield Vocabulary("group", self.groups), log.labels(log.roles.group)

    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Self, list[str]]:
        model = super().for_fitting(responses, fixed)[0]
        varies = model.spec["problems"] or model.spec["resources"] or model.groups
        note = "The table shows each skill's means; fit.model.parameters() has every value."
        return model, [note] if varies else []

    def centred(self, responses: Responses, threads: int | None) -> Self:
        """Problems and resources without values of their own yet are centred on a fit by skill.

        From anywhere else, thin data let their effects stand in for the learners' states.
        """
        alike = {"by_problem": False, "problems": [], "resource": None, "resources": []}
        by_skill = self.revised(self.spec | alike)
        if len(by_skill.values) == len(self.values):
            return self
        if not np.array_equal(by_skill.revised(self.spec).values, self.values):
            return self
        return by_skill.fit(responses, starts=1, threads=threads).predictive.revised(self.spec)

    def _is_prior(self) -> pl.Expr:
        return pl.col("parameter") == "initial"

    def named_labels(self) -> pl.DataFrame:
        details = zip(("resource", "problem"), self.core.details(), strict=True)
        used = (pl.Series(kind, own, pl.String) for kind, own in details if self.spec[f"{kind}s"])
        return super().named_labels().with_columns(used)

    def item_table(self) -> pl.DataFrame:
        return self._means(*_KINDS)

    def predict(
        self, responses: Responses | Frame, *, smooth: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """Each row of the log, in its order, with `mastery` and the `chance` of a right answer
        before that answer is seen.

        The rows of an answer with several skills share one `chance`, the mean over those skills.
        With `smooth`, `smoothed` is mastery at that attempt given all the learner's answers.
        """
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            work = partial(self.with_unseen(responses).predict, smooth=smooth, threads=threads)
            return responses.mapped(work, by_row=True)
        (model, columns), log = self.placed(responses), log_of(responses)
        mastery, chance, smoothed = model.core.predict(
            columns, flag("smooth", smooth), run(threads)
        )
        chance = per_answer(log, chance, pl.col("chance").mean())
        table = keys_of(log).with_columns(mastery=mastery, chance=chance)
        return table.with_columns(smoothed=smoothed) if smooth else table

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """People, by first appearance, by `skills`: mastery going into the next attempt."""
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            widened: KnowledgeTracing = self.with_unseen(responses)
            found = widened._mastery_on(responses, threads)
        else:
            model, columns = self.placed(responses)
            found = model.core.mastery(columns, run(threads))
            found = found.reshape(responses.n_people, len(model.skills))
        return found[:, : len(self.skills) or None]

    def _need_skills(self) -> None:
        if not self.skills:
            raise ModelError("this model has no skills yet; fit it, or give it skills=[...]")

    def learner(self, group: object = None) -> SkillLearner:
        """A new learner, to be followed answer by answer."""
        self._need_skills()
        return SkillLearner(self, group)

    def open_learner(self, text: str) -> Learner:
        return MarkovLearner.reopened(self, text, SkillLearner)

    def simulate(
        self, n: int, seed: int | None = None, *, length: int = 10, states: bool = False
    ) -> pl.DataFrame:
        """A log in which `n` new people make `length` attempts at each skill.

        Problems, kinds of resource and groups are drawn evenly. With `states`, the column
        `mastered` holds the truth.
        """
        self._need_skills()
        spec, states = self.spec, flag("states", states)
        log, skill, seed = schedule(n, length, len(self.skills), seed)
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
        log, groups = self._draw_groups(log, seed)
        answers, truth = self.core.simulate(log, seed)
        frame = pl.DataFrame(table | groups).with_columns(correct=answers)
        return frame.with_columns(mastered=truth.astype(bool)) if states else frame

    def __repr__(self) -> str:
        forgetting = " with forgetting" if self.spec["forgetting"] else ""
        return f"<KnowledgeTracing of {len(self.skills)} skills{forgetting}>"


OPENERS[KnowledgeTracing.kind] = KnowledgeTracing.open
