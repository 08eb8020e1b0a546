"""What `Blim` and `Network` share: models of knowledge at one time, which can score people."""

import json
import math
import numbers
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
import polars as pl

from .. import _core
from ..assess.sitting import Sitting
from ..data.codebook import BINARY, Codebook, Codebooks, codebook_of
from ..data.fingerprint import Fingerprint
from ..data.frames import Frame, column_names, joined
from ..data.names import Labels, Vocabulary, name_of, quoted
from ..data.numbering import labelled
from ..data.responses import Responses
from ..data.wide import Part
from ..errors import DataError, ModelError, TooLargeError
from ..estimate.coefficients import Coefficient, slopes, standardised
from ..estimate.protocols import Data
from ..runtime import Floats, Run, flag, run, to_json, whole
from .base import Model

#: Places among the core's marginals, and their weights.
Output = list[tuple[int, float]]
#: From cells to the log-likelihood and the expected counts.
type Pass = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class Cost:
    """What exact work on a model takes.

    Attributes:
        engine: `"listed"`, `"tree"`, or `None` if the model is too dense and would be refused.
        size: The states of the list or the feasible cells of the tree. Time grows in proportion.
        width: The most variables that the tree joins at once, if one was planned.
        costly_links: For a large tree, the links whose removal would save most, the best first.
    """

    engine: str | None
    size: float
    width: int | None
    costly_links: list[tuple[str, str]]

    @classmethod
    def from_json(cls, text: str) -> Cost:
        cost = json.loads(text)
        size = np.inf if cost["size"] is None else cost["size"]
        return cls(
            cost["engine"], size, cost["width"], [tuple(link) for link in cost["costly_links"]]
        )


class Distributed(Responses, ABC):
    """Answers on other machines, to which a model sends its work."""

    #: Takes a Dask frame and the arguments of `Responses`. The `cluster` package sets it.
    of_dask: ClassVar[Callable[..., Responses]]

    @abstractmethod
    def bound(self, model: StaticModel) -> Data: ...

    @abstractmethod
    def score_batches(self, model: StaticModel) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def expectations(self, model: StaticModel, outputs: list[Output]) -> Floats: ...

    @abstractmethod
    def passes(self, model: Model) -> tuple[list[tuple[Pass, float]], float]:
        """For a model over time: each part's pass with its cycles, and the people by weight."""

    @abstractmethod
    def held(self, make: Callable[[Responses], object]) -> Callable[..., list[Any]]:
        """Keeps what `make` gives for each share on its worker. The result calls a function on each
        of those, with any further arguments."""

    @abstractmethod
    def excerpt(self) -> Responses:
        """A few rows of a log, in its order, that have every name in it."""

    @abstractmethod
    def mapped(self, work: Callable[[Responses], pl.DataFrame], *, by_row: bool) -> pl.DataFrame:
        """What `work` gives for each row of a log, or else for each person, in input order."""


class StaticModel(Model):
    """A prior over hidden knowledge, and items that report on it with error."""

    @property
    @abstractmethod
    def core(self) -> _core.Model: ...

    @property
    @abstractmethod
    def levels(self) -> dict[str, tuple[str, ...]]:
        """Each item's categories of answer."""

    def sitting(
        self, group: str | None, covariates: Mapping[str, float], learner: str | None
    ) -> Sitting:
        """Where a test of a new learner starts."""
        if group is not None and (place := self._known_groups.find(group)) is not None:
            group = self.groups[place]
        codebooks = self.codebooks.values() if self.unordered else ()
        turned = [at for at, own in enumerate(codebooks) if own.is_best_first]
        belief = _core.Belief(self.core, group, covariates, learner, turned)
        return Sitting(self, belief, None, self.codebooks, self.best_first, self.unordered)

    @property
    def unordered(self) -> frozenset[str]:
        """The items and variables whose levels are mere names."""
        return frozenset()

    @cached_property
    def codebooks(self) -> Codebooks:
        """What each item's answers mean."""
        unordered = self.unordered
        if set(self.levels.values()) == {(*BINARY, "2")} and self.core.values_of("dont_know").size:
            with_dont_know = codebook_of(BINARY, has_dont_know=True)
            return Codebooks.of_model((item, with_dont_know) for item in self.levels)
        return Codebooks.of_model(
            (item, codebook_of(own, ordered=item not in unordered))
            for item, own in self.levels.items()
        )

    @cached_property
    def reported_codebooks(self) -> dict[str, Codebook]:
        """The same for each variable that reports cover."""
        unordered = self.unordered
        return {
            name: codebook_of(tuple(own), ordered=name not in unordered)
            for name, own in self.reported.items()
        }

    @cached_property
    def best_first(self) -> list[int]:
        """The places of the reported variables whose best level the core takes for the lowest."""
        if not self.unordered:
            return []
        return [at for at, own in enumerate(self.reported_codebooks.values()) if own.is_best_first]

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The columns about the person that shift the prior, if any do."""
        return tuple(own["name"] for own in json.loads(self.core.covariates()))

    def with_covariates_of(self, model: Self, responses: Responses | None = None) -> Self:
        known = json.loads(model.core.covariates())
        if responses is not None:
            known += standardised(responses, model.covariates)
        if not known:
            return self
        core = self.core.with_covariates(to_json(known)).with_parameters([model.named])
        return self.from_core(core)

    def given(self, covariates: Mapping[str, float]) -> Self:
        """The model of a learner with these covariates. It takes none itself."""
        if not isinstance(covariates, Mapping) or not all(
            isinstance(value, numbers.Real) for value in covariates.values()
        ):
            raise ModelError(
                f'covariates must be a mapping such as {{"x": 1.5}}, got {covariates!r}'
            )
        named = {name_of(name): float(value) for name, value in covariates.items()}
        return self.from_core(self.core.given(named))

    def coefficients(self) -> list[Coefficient]:
        return slopes(self.core, self.named, list(self.traits), self.values)

    @cached_property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return tuple(self.levels)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that have a prior of their own, if any do."""
        return tuple(self.core.groups())

    @property
    def cost(self) -> Cost:
        """Which engine does the work, and how large that work is."""
        return Cost.from_json(self.core.cost())

    @cached_property
    def reported(self) -> dict[str, list[str]]:
        """The levels of each variable that reports cover."""
        return {name: levels for name, levels, reported in self.core.variables() if reported}

    @cached_property
    def _known_items(self) -> Vocabulary:
        return Vocabulary("item", self.items)

    @cached_property
    def _known_groups(self) -> Vocabulary:
        return Vocabulary("group", self.groups)

    @cached_property
    def traits(self) -> dict[str, Floats]:
        """The points of each trait's grid."""
        return {name: np.array(points) for name, points in self.core.traits()}

    def _group(self, group: object) -> int:
        if group is None:
            return self.core.group(None)
        place = self._known_groups.find(group)
        return self.core.group(name_of(group)) if place is None else place

    def _with_groups(self, names: Iterable[str]) -> Self:
        """This model with a prior at effect zero for each of these groups that it never saw."""
        known = self._known_groups
        unseen = known.match(Labels.of(names)).unseen if known.names else []
        return self.from_core(self.core.with_groups(unseen)) if unseen else self

    def with_unseen(self, responses: Responses) -> Self:
        return self._with_groups(responses.groups) if self._known_groups.names else self

    def _of_frame(self, frame: Frame, threads: int | None) -> Responses:
        """A plain frame, wide or long, whose other columns have their usual names."""
        present = column_names(frame)
        others = {name for name in present if name not in self.codebooks}
        options: dict[str, Any] = {
            "group": "group" if "group" in others and self.groups else None,
            "covariates": self.covariates,
            "categories": self.codebooks,
            "threads": threads,
        }
        is_dask = hasattr(frame, "to_delayed")
        if "correct" in others and others & {"item", "skill"}:
            if is_dask:
                return Distributed.of_dask(frame, item="item", **options)
            return Responses.from_long(frame, **options)
        items, person = self.items if present else None, "person" if "person" in others else None
        return (Distributed.of_dask if is_dask else Responses)(frame, items, person, **options)

    def read_new(self, responses: Responses | Frame, threads: int | None) -> Responses:
        """Like `read`, but a log may also have items that this model never saw."""
        if not isinstance(responses, Responses):
            responses = self._of_frame(responses, threads)
        responses = responses.under(self.codebooks)
        ours, theirs = self.codebooks.keys(), responses.codebooks.keys()
        if not responses.is_log and not ours <= theirs:
            absent = (item for item in ours if item not in theirs)
            raise DataError(f"no column for {quoted(absent)}; there are {quoted(theirs)}")
        if responses.is_log and not theirs <= ours:
            self._known_items.match(Labels.of(theirs), some_known=True)
        return responses

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        responses = self.read_new(responses, threads)
        if responses.is_log and not responses.codebooks.keys() <= self.codebooks.keys():
            foreign = (item for item in responses.items if item not in self.codebooks)
            raise DataError(
                f"the log has answers to {quoted(foreign)}, which the model lacks; filter those "
                "rows out or add the items"
            )
        return responses

    def names_in(self, responses: Responses) -> Iterator[tuple[Vocabulary, Labels]]:
        log, groups = responses.log, responses.person_groups
        if isinstance(responses, Distributed):
            raise DataError("this needs the answers on one machine; pass them as a lazy frame")
        if log is not None:
            yield self._known_items, log.labels(log.roles.item)
        if self.groups and groups is not None:
            names, codes = labelled(groups)
            yield self._known_groups, Labels(names, codes if log is None else codes[log.person])

    def fingerprint_of(self, responses: Responses) -> Fingerprint:
        return Fingerprint(responses.fingerprint(self.items))

    def placed(self, responses: Responses) -> list[tuple[int, Part]]:
        """Each part of the responses with the prior that it falls under."""
        return [(self._prior_of(part), part) for part in responses.parts_with(self.covariates)]

    def _prior_of(self, part: Part) -> int:
        if not self._known_groups.names:
            return self._group(None)
        if part.group is None:
            raise DataError(
                f"this model has a prior for each of the groups {quoted(self.groups)}, so the "
                'answers need a column "group", or Responses(frame, group=...)'
            )
        return self._group(part.group)

    def bind(self, responses: Responses, run: Run) -> Data:
        """A `_core.Data`, or what stands for it on a cluster."""
        if isinstance(responses, Distributed):
            return responses.bound(self)
        return self.bind_here(responses, run)

    def bind_here(self, responses: Responses, run: Run) -> _core.Data:
        """`bind` for answers on this machine."""
        # An answer beyond the model's categories can be traced to a person only in the parts.
        is_wider = responses.has_dont_know and not any(
            own.has_dont_know for own in self.codebooks.kinds
        )
        if is_wider or self.covariates:
            placed = self.placed(responses)
        else:
            placed = [(self._prior_of(part), part) for part in responses.patterns]
        return _core.Data(self.core, [(prior, part.core) for prior, part in placed], run)

    def trade_offs(self, constraints: str, run: Run) -> set[int]:
        try:
            return {
                at
                for group in _core.identifiability(self.core, constraints, run)[2]
                for at in group
            }
        except TooLargeError:
            return set()

    def n_possible_patterns(self) -> int:
        return math.prod(categories for _, categories in self.core.items())

    def expectations(
        self, responses: Responses | Frame, outputs: list[Output], threads: int | None
    ) -> Floats:
        responses = self.read_new(responses, threads)
        model = self.with_unseen(responses)
        if isinstance(responses, Distributed):
            return responses.expectations(model, outputs)
        if responses.source is not None:
            pieces = responses.pieces()
            return np.concatenate([model.expectations(one, outputs, threads) for one in pieces])
        matrix = np.empty((responses.n_people, len(outputs)))
        for group, part in model.placed(responses):
            own = matrix if part.rows is None else np.empty((len(part.rows), len(outputs)))
            model.core.expectations(part.core, group, outputs, own, run(threads))
            if part.rows is not None:
                matrix[part.rows] = own
        return matrix

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """Posterior mastery, people by items for a `Blim` and by skills for a `Network`.

        For a skill with several levels, this is its expected level from 0 to 1.
        """
        mastery = self.expectations(responses, self.core.mastery_outputs(), threads)
        if self.best_first:
            mastery[:, self.best_first] = 1 - mastery[:, self.best_first]
        return mastery

    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """The chance that each person's next answer to each item is fully right."""
        outputs = self.core.success_outputs()
        for at, (item, own) in enumerate(self.codebooks.items()) if self.unordered else ():
            if own.is_best_first:
                outputs[at] = self.core.chance_outputs(item)[0]
        return self.expectations(responses, outputs, threads)

    def _state_column(self, levels: np.ndarray[tuple[int, ...], np.dtype[np.uint8]]) -> pl.Series:
        """For each row of levels, the variables above their lowest, as `name` or `name=level`."""
        names = [
            [name if len(own) == 2 else f"{name}={level}" for level in own]
            for name, own in self.reported.items()
        ]
        if not len(levels):
            return pl.Series("state", [], pl.List(pl.String))
        starts = np.cumsum([0] + [len(own) for own in names[:-1]], dtype=np.uint32)
        labels = pl.Series([label for own in names for label in own])
        held = levels > 0
        for at in self.best_first:
            held[:, at] = levels[:, at] < len(names[at]) - 1
        ends = np.cumsum(held.sum(axis=1))
        flat = labels.gather((starts + levels)[held]).implode()
        if len(levels) == 1:
            return flat.alias("state")
        spans = pl.DataFrame({"start": np.concatenate([[0], ends])[:-1], "end": ends})
        return spans.select(
            state=pl.lit(flat).list.slice("start", pl.col("end") - pl.col("start"))
        ).to_series()

    def score(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """A row a person, in input order: who, the `state` with the fewest expected errors, its
        `probability`, and the `entropy` of their posterior in bits.

        A state lists what is mastered. A skill with more than two levels appears as `name=level`.
        """
        return joined(self.score_batches(responses, threads))

    def score_batches(
        self, responses: Responses | Frame, threads: int | None
    ) -> Iterator[pl.DataFrame]:
        """The rows of `score`, in batches."""
        responses = self.read_new(responses, threads)
        model: StaticModel = self.with_unseen(responses)
        if isinstance(responses, Distributed):
            return responses.score_batches(model)
        pieces = (one for one in responses.pieces() if one.n_people or one is responses)
        return (model._score(one, threads) for one in pieces)

    def _score(self, responses: Responses, threads: int | None) -> pl.DataFrame:
        frames, rows = [], []
        for group, part in self.placed(responses):
            people, levels, probability, entropy = self.core.score(part.core, group, run(threads))
            state = self._state_column(levels.reshape(-1, len(self.reported)))
            frames.append(
                pl.DataFrame({"state": state, "probability": probability, "entropy": entropy})[
                    people
                ]
            )
            rows += [] if part.rows is None else [part.rows]
        scores = (
            frames[0] if len(frames) == 1 else pl.concat(frames)[np.argsort(np.concatenate(rows))]
        )
        people_column = responses.people
        return scores.insert_column(
            0, people_column.alias("person") if people_column.name in scores else people_column
        )

    @overload
    def simulate(
        self,
        n: int,
        seed: int | None = None,
        *,
        states: Literal[False] = False,
        group: object = None,
        threads: int | None = None,
    ) -> pl.DataFrame: ...
    @overload
    def simulate(
        self,
        n: int,
        seed: int | None = None,
        *,
        states: Literal[True],
        group: object = None,
        threads: int | None = None,
    ) -> tuple[pl.DataFrame, pl.DataFrame]: ...
    def simulate(
        self,
        n: int,
        seed: int | None = None,
        *,
        states: bool = False,
        group: object = None,
        threads: int | None = None,
    ) -> pl.DataFrame | tuple[pl.DataFrame, pl.DataFrame]:
        """The answers of `n` new people to every item, as numbers.

        With `states=True`, also a frame of their true mastery or levels.
        """
        states = flag("states", states)
        seed = secrets.randbits(63) if seed is None else whole("seed", seed)
        answers, levels = self.core.simulate(whole("n", n), self._group(group), seed, run(threads))
        frame = pl.DataFrame(
            [
                pl.Series(item, own.values(column))
                for (item, own), column in zip(self.codebooks.items(), answers, strict=True)
            ]
        )
        return (
            (frame, pl.DataFrame(dict(zip(self.reported, levels, strict=True))))
            if states
            else frame
        )
