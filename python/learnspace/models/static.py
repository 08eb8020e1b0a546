"""What `Blim` and `Network` share: models of knowledge at one time, which can score people."""

import json
import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, overload

import numpy as np
import polars as pl

from .. import _core
from ..assess.sitting import Sitting
from ..data.categories import level_numbers
from ..data.frames import Frame, column_names, joined
from ..data.names import name_of, quoted
from ..data.responses import Part, Responses
from ..errors import DataError, TooLargeError
from ..runtime import Floats, Run, run, whole
from .base import Data, Model

#: Places among the core's marginals, and their weights.
Output = list[tuple[int, float]]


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
    def _from_json(cls, text: str) -> Cost:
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
    def _bound(self, model: StaticModel) -> Data: ...

    @abstractmethod
    def score_batches(self, model: StaticModel) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def expectations(self, model: StaticModel, outputs: list[Output]) -> Floats: ...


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
        belief = _core.Belief(self.core, group, covariates, learner)
        return Sitting(self, belief, levels=self.levels)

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
        return Cost._from_json(self.core.cost())

    @cached_property
    def reported(self) -> dict[str, list[str]]:
        """The levels of each variable that reports cover."""
        return {name: levels for name, levels, reported in self.core.variables() if reported}

    def _group(self, group: object) -> int:
        return self.core.group(None if group is None else name_of(group))

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        levels = self.levels
        if not isinstance(responses, Responses):
            columns = set(column_names(responses)) - set(levels)
            person, group = (
                ("person" if "person" in columns else None),
                ("group" if "group" in columns and self.groups else None),
            )
            if {"item", "correct"} <= columns:
                raise DataError("this frame looks like a log; pass it through Responses.from_long")
            kind = Distributed.of_dask if hasattr(responses, "to_delayed") else Responses
            return kind(
                responses,
                levels if column_names(responses) else None,
                person,
                group=group,
                categories=levels,
                threads=threads,
            )
        responses = responses.spelled_as(levels)
        if not responses.is_log and (
            absent := [item for item in levels if item not in responses.levels]
        ):
            raise DataError(f"no column for {quoted(absent)}; there are {quoted(responses.items)}")
        if responses.is_log and (
            foreign := [item for item in responses.items if item not in levels]
        ):
            raise DataError(
                f"the log has answers to {quoted(foreign)}, which the model lacks; filter those "
                "rows out or add the items"
            )
        for item, given in responses.levels.items():
            own, plain = levels.get(item, given), tuple(map(str, range(len(given))))
            if given != own[: len(given)] and (
                given != plain or level_numbers(own) != list(range(len(own)))
            ):
                raise DataError(
                    f"{item!r} has the levels {given} in the responses and {own} in the model; "
                    "pass categories= to Responses"
                )
        return responses

    def placed(self, responses: Responses) -> list[tuple[int, Part]]:
        """Each part of the responses with the prior that it falls under."""
        return [(self._prior_of(part), part) for part in responses.parts]

    def _prior_of(self, part: Part) -> int:
        if self.groups and part.group is None:
            raise DataError(
                f"this model has a prior for each of the groups {quoted(self.groups)}, so the "
                'answers need a column "group", or Responses(frame, group=...)'
            )
        return self._group(part.group if self.groups else None)

    def bind(self, responses: Responses, run: Run) -> Any:
        """A `_core.Data`, or what stands for it on a cluster."""
        if isinstance(responses, Distributed):
            return responses._bound(self)
        sizes = dict(zip(responses.levels, responses.sizes, strict=True))
        # An answer beyond the model's categories can be traced to a person only in the parts.
        is_wider = any(sizes.get(item, 0) > n for item, n in self.core.items())
        parts = responses.parts if is_wider else responses.patterns
        return _core.Data(self.core, [(self._prior_of(part), part.core) for part in parts], run)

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
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            return responses.expectations(self, outputs)
        if responses.source is not None:
            pieces = responses.pieces()
            return np.concatenate([self.expectations(one, outputs, threads) for one in pieces])
        matrix = np.empty((responses.n_people, len(outputs)))
        for group, part in self.placed(responses):
            own = matrix if part.rows is None else np.empty((len(part.rows), len(outputs)))
            self.core.expectations(part.core, group, outputs, own, run(threads))
            if part.rows is not None:
                matrix[part.rows] = own
        return matrix

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """Posterior mastery, people by items for a `Blim` and by skills for a `Network`.

        For a skill with several levels, this is its expected level from 0 to 1.
        """
        return self.expectations(responses, self.core.mastery_outputs(), threads)

    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """The chance that each person's next answer to each item is fully right."""
        return self.expectations(responses, self.core.success_outputs(), threads)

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
        ends = np.cumsum(held.sum(axis=1))
        flat = labels.gather((starts + levels)[held]).implode()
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
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            return responses.score_batches(self)
        pieces = (one for one in responses.pieces() if one.n_people or one is responses)
        return (self._score(one, threads) for one in pieces)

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
        seed = secrets.randbits(63) if seed is None else whole("seed", seed)
        answers, levels = self.core.simulate(whole("n", n), self._group(group), seed, run(threads))
        frame = pl.DataFrame(
            [
                _as_given(item, own, column)
                for (item, own), column in zip(self.levels.items(), answers, strict=True)
            ]
        )
        return (
            (frame, pl.DataFrame(dict(zip(self.reported, levels, strict=True))))
            if states
            else frame
        )


def _as_given(
    item: str, levels: tuple[str, ...], positions: np.ndarray[tuple[int, ...], np.dtype[np.int8]]
) -> pl.Series:
    """Levels that are numbers, such as 1 to 5, come back as those numbers."""
    numbers = level_numbers(levels)
    return (
        pl.Series(item, positions)
        if numbers == list(range(len(levels)))
        else pl.Series(item, numbers).gather(positions)
    )
