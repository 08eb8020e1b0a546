"""What knowledge tracing, dynamic networks and structures over time share: one kind of core."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ... import _core
from ...data.codebook import Codebooks
from ...data.frames import Frame, column_names
from ...data.names import Labels, Matched, Numbers, Vocabulary, quoted
from ...data.numbering import labelled
from ...data.responses import Responses
from ...errors import DataError, ModelError
from ...runtime import Floats, Run, to_json
from ..static import Distributed
from .base import ModelOverTime
from .columns import NONE, Columns, log_of

#: Stands for any name that a model has not seen.
UNSEEN = "\0unseen"


@dataclass(frozen=True)
class Bound:
    """A log that is bound to a model, as `Fit` uses it."""

    core: _core.TracingData
    run: Run

    def expect(self, model: _core.Tracing, run: Run) -> tuple[float, Floats]:
        return self.core.expect(model, run)

    def saturated(self) -> tuple[float | None, str | None]:
        return None, "a log over time is no table of patterns"

    def has_repeats(self) -> bool:
        return True

    def problem(
        self, model: _core.Tracing, method: str, constraints: str, smoothing: float
    ) -> _core.Problem:
        if method != "ml":
            raise ModelError(f'a model of learning is fitted by "ml" alone, not by {method!r}')
        return self.core.problem(model, constraints, smoothing, self.run)


def in_order(vocabulary: Vocabulary, labels: Labels) -> Matched:
    """Matches names that are listed alphabetically, whichever a log has first."""
    unseen = sorted(name for name in labels.names if vocabulary.find(name) is None)
    whole = Vocabulary(vocabulary.kind, [*vocabulary.names, *unseen])
    return Matched(whole.match(labels).codes, unseen)


class MarkovModel(ModelOverTime):
    """A hidden state that answers report on, and that may change between them."""

    #: The name under which the spec is saved.
    kind: ClassVar[str]
    _compiled: _core.Tracing

    @property
    def core(self) -> _core.Tracing:
        return self._compiled

    @classmethod
    def from_core(cls, core: _core.Tracing) -> Self:
        self = cls.__new__(cls)
        self._compiled = core
        return self

    @classmethod
    def open(cls, saved: _core.Saved) -> Self:
        return cls.from_core(_core.Tracing.open(saved))

    @cached_property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = json.loads(self.core.spec())[self.kind]
        return spec

    @cached_property
    def fingerprint(self) -> str:
        return str(json.loads(self.to_json())["checksum"])

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The groups that begin in states of their own, if any do."""
        return tuple(self.core.groups())

    @property
    @abstractmethod
    def checked_items(self) -> tuple[str, ...]:
        """What the checks take for items: the rows of `Fit.items`."""

    @abstractmethod
    def _named(self, responses: Responses) -> tuple[dict[str, Any], Columns]:
        """The spec with any names that the log adds, and the log by positions among those."""

    @abstractmethod
    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """People, by first appearance, by skills."""

    def _with_groups(self, spec: dict[str, Any], groups: list[str]) -> dict[str, Any]:
        return spec | {"groups": groups}

    def revised(self, spec: dict[str, Any], groups: Iterable[str] = ()) -> Self:
        """This model under a spec with further names, and further groups, of effect zero."""
        spec = self._with_groups(spec, [*self.groups, *groups]) if groups else spec
        if spec == self.spec:
            return self
        return self.from_core(self.core.revised(to_json({self.kind: spec})))

    def _read(
        self,
        responses: Responses | Frame,
        threads: int | None,
        categories: Codebooks | None = None,
        keep: Iterable[str] = (),
    ) -> Responses:
        if not isinstance(responses, Responses):
            group = "group" if self.groups and "group" in column_names(responses) else None
            options: dict[str, Any] = {"keep": list(keep), "group": group, "categories": categories}
            if hasattr(responses, "to_delayed"):
                return Distributed.of_dask(responses, item="item", **options, threads=threads)
            return Responses.from_long(responses, **options, threads=threads)
        if not responses.is_log:
            raise DataError("a model of learning needs a log; use Responses.from_long")
        if responses.has_dont_know:
            raise DataError('a model of learning has no "don\'t know"; count those as wrong')
        return responses

    def placed(self, responses: Responses, *, grouped: bool = False) -> tuple[Self, Columns]:
        """This model with the names that a log adds, and that log by positions in it.

        A model without groups takes those of the log only if `grouped`.
        """
        spec, columns = self._named(responses)
        groups, unseen = NONE, list[str]()
        if (self.groups or grouped) and (column := responses.person_groups) is not None:
            groups, unseen = in_order(Vocabulary("group", self.groups), labelled(column))
        elif self.groups:
            raise DataError(
                f"this model has the groups {quoted(self.groups)}, so the log needs a column "
                '"group", or Responses.from_long(frame, group=...)'
            )
        return self.revised(spec, unseen), columns._replace(group=groups)

    def with_unseen(self, responses: Responses, *, grouped: bool = False) -> Self:
        if isinstance(responses, Distributed):
            responses = self.read(responses.excerpt(), None)
        return self.placed(responses, grouped=grouped)[0]

    def for_fitting(self, responses: Responses, fixed: Mapping[Any, Any]) -> tuple[Self, list[str]]:
        if names := responses.covariates.columns:
            raise ModelError(
                f"a {type(self).__name__} has no trait that the covariates {quoted(names)} could "
                "shift; leave them out, or use groups or a Course"
            )
        return self.with_unseen(responses, grouped=True), []

    def bind(self, responses: Responses, run: Run) -> Bound:
        """A log whose names this model has, ready for passes."""
        if isinstance(responses, Distributed):
            return Bound(self.core.bind_remote(*responses.passes(self)), run)
        return Bound(self.core.bind(self.placed(responses)[1], run), run)

    def case(self, responses: Responses, run: Run) -> tuple[tuple[str, ...], _core.Case]:
        (model, columns), is_tag = self.placed(responses), log_of(responses).is_tag
        counts_twice = is_tag is not None and bool((columns.answer[is_tag] >= 0).any())
        return model.checked_items, model.core.case(columns, counts_twice, run)

    def _mastery_on(self, shares: Distributed, threads: int | None) -> Floats:
        def work(own: Responses) -> pl.DataFrame:
            return pl.DataFrame(self.mastery(own, threads=threads), orient="row")

        return shares.mapped(work, by_row=False).to_numpy(order="c", writable=True)

    def for_learner(self, group: object) -> tuple[Self, int]:
        """This model with a learner's group, if that is unseen, and the group's position."""
        if not self.groups:
            if group is not None:
                raise ModelError(f"this model has no groups, but group {group!r} was given")
            return self, 0
        if group is None:
            raise DataError(f"expected the learner's group, such as {quoted(self.groups)}")
        place = Vocabulary("group", self.groups).find(group)
        return (self._with_any_group, len(self.groups)) if place is None else (self, place)

    @cached_property
    def _with_any_group(self) -> Self:
        return self.revised(self.spec, [UNSEEN])

    def _draw_groups(self, log: Columns, seed: int) -> tuple[Columns, dict[str, pl.Series]]:
        """An empty log with its people dealt evenly to the groups, and the column that says so."""
        if not self.groups:
            return log, {}
        random = np.random.default_rng([seed, 1])
        group: Numbers = random.integers(0, len(self.groups), len(log.weights), np.uint32)
        return log._replace(group=group), {
            "group": pl.Series(self.groups).gather(group[log.person])
        }

    def _means(self, *kinds: str) -> pl.DataFrame:
        """For each owner of parameters, its mean value of each kind, or 0 if it has none."""
        return (
            self.labels.with_columns(value=self.values)
            .drop_nulls("item")
            .group_by("item", maintain_order=True)
            .agg(
                pl.col("value").filter(pl.col("parameter") == kind).mean().fill_null(0).alias(kind)
                for kind in kinds
            )
        )
