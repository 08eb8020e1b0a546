"""What the models that follow one joint state share."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ... import _core
from ...data.frames import Frame
from ...data.responses import Responses
from ...errors import DataError
from ...runtime import Floats, run
from ..static import StaticModel
from ._columns import Columns, columns_of, keys_of, log_of, read_log, renumber
from ._model import ModelOverTime, simulation

#: The core's answer for a row that only tags another row's answer with one more skill.
_TAG = np.int8(-2)


class ChainModel(ModelOverTime):
    """A learner's rows with the same `order` are one slice of time, in which nothing is learned."""

    @property
    def core(self) -> _core.Chain:
        core: _core.Chain = self._compiled
        return core

    @property
    @abstractmethod
    def slice(self) -> StaticModel:
        """The model of the first slice."""

    @property
    @abstractmethod
    def hidden(self) -> dict[str, int]:
        """The variables of the joint state, and their numbers of levels."""

    @abstractmethod
    def with_prior(self, probabilities: Floats) -> StaticModel:
        """The model of one slice whose listed states have these probabilities."""

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return self.slice.items

    @property
    def checked_items(self) -> tuple[str, ...]:
        return self.items

    @cached_property
    def skills(self) -> tuple[str, ...]:
        """What reports cover: a network's skills, or a structure's items."""
        return tuple(self.slice.reported)

    @cached_property
    def item_places(self) -> dict[str, int]:
        return {item: at for at, item in enumerate(self.items)}

    @cached_property
    def state_levels(self) -> NDArray[np.uint8]:
        return self.core.states()

    @cached_property
    def reported(self) -> list[int]:
        places = {name: at for at, name in enumerate(self.hidden)}
        return [places[name] for name in self.skills]

    def as_mastery(self, levels: Floats) -> Floats:
        """From the expected levels of all hidden variables to those of the skills, from 0 to 1."""
        scaled = levels / (np.array(list(self.hidden.values())) - 1)
        mastery: Floats = np.minimum(scaled[..., self.reported], 1)
        return mastery

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        log = read_log(responses, threads, levels=self.slice.codebooks)
        return self.slice.read(log, threads)

    def _columns(self, responses: Responses) -> Columns:
        log = log_of(responses)
        return columns_of(responses)._replace(
            item=renumber(log.items, log.item, self.items, "items"),
            answer=log.answers if log.is_tag is None else np.where(log.is_tag, _TAG, log.answers),
        )

    def _report(
        self, responses: Responses, smooth: bool, threads: int | None
    ) -> tuple[Floats, NDArray[np.uint32], Floats]:
        chance, rows, levels = self.core.report(self._columns(responses), smooth, run(threads))
        return chance, rows, self.as_mastery(levels.reshape(-1, len(self.hidden)))

    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """Each row of the log, in its order, with the `chance` of a fully right answer given the
        learner's earlier slices."""
        responses = self.read(responses, threads)
        chance = self._report(responses, False, threads)[0]
        return keys_of(log_of(responses)).with_columns(chance=chance)

    def trajectories(
        self, responses: Responses | Frame, *, smooth: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """A row for each person and slice, and a column of mastery for each of the `skills`.

        Mastery is given the answers up to and in that slice or, with `smooth`, given them all.
        """
        responses = self.read(responses, threads)
        log, (_, rows, mastery) = log_of(responses), self._report(responses, bool(smooth), threads)
        keys = keys_of(log)[[name for name in (log.roles.person, log.roles.order) if name]][rows]
        if clash := set(keys.columns) & set(self.skills):
            raise DataError(f"{clash.pop()!r} names a skill and a column of the log; rename one")
        return keys.hstack(pl.DataFrame(dict(zip(self.skills, mastery.T, strict=True))))

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """People, by first appearance, by `skills`: mastery in each one's last slice."""
        responses = self.read(responses, threads)
        _, rows, mastery = self._report(responses, False, threads)
        is_last = pl.Series(log_of(responses).person[rows]).is_last_distinct()
        return mastery.compress(is_last.to_numpy(), axis=0)

    def simulate(
        self,
        n: int,
        seed: int | None = None,
        *,
        length: int = 5,
        per_slice: int | None = None,
        states: bool = False,
    ) -> pl.DataFrame:
        """A log of `n` new people over `length` slices.

        Each slice has every item, or `per_slice` of them at random. With `states`, the column
        `state` holds the true level of each of the `skills`.
        """
        width = len(self.items)
        if per_slice is not None and per_slice not in range(1, width + 1):
            raise DataError(f"per_slice must be from 1 to {width}, got {per_slice!r}")
        log, item, seed = simulation(n, length, width, seed)
        if per_slice is not None:
            shuffled = np.random.default_rng(seed).permuted(item.reshape(-1, width), axis=1)
            kept = item < per_slice
            log = Columns(log.person[kept], log.order[kept], log.answer[kept], log.weights)
            item = shuffled.ravel()[kept]
        answers, truth = self.core.simulate(log._replace(item=item), seed)
        correct = np.zeros(len(item), dtype=np.int64)
        for at, codebook in enumerate(self.slice.codebooks.values()):
            correct[item == at] = codebook.values(answers[item == at])
        names = pl.Series(self.items).gather(item)
        frame = pl.DataFrame(
            {"person": log.person, "order": log.order, "item": names, "correct": correct}
        )
        if not states:
            return frame
        levels_of = dict(zip(self.skills, self.state_levels[:, self.reported].T, strict=True))
        return frame.with_columns(state=pl.DataFrame(levels_of).to_struct().gather(truth))
