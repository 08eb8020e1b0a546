"""What the models that follow one joint state share."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...data.frames import Frame
from ...data.names import Labels, Vocabulary, quoted
from ...data.responses import Responses
from ...errors import DataError
from ...estimate.validation import Forecasts
from ...runtime import Floats, flag, run
from ..base import Model
from ..static import Distributed, StaticModel
from ._markov import MarkovModel
from .columns import Columns, columns_of, keys_of, log_of, per_answer, schedule

#: The core's answer for a row that only tags another row's answer with one more skill.
_TAG = np.int8(-2)


def assigned[M: Model](model: M, kind: str, values: Floats, group: str | None = None) -> M:
    """`model` with other values for its parameters of one kind."""
    every = model.values.copy()
    every[model.core.parameters().positions(kind, None, group)] = values
    return model.with_values(every)


class ChainModel(MarkovModel):
    """A learner's rows with the same `order` are one slice of time, in which nothing is learned."""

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
    def vocabulary(self) -> Vocabulary:
        return Vocabulary("item", self.items)

    @cached_property
    def right(self) -> list[int]:
        """Each item's category of a fully right answer, or else its last."""
        codebooks = self.slice.codebooks.values()
        return [own.size - 1 if own.right is None else own.right for own in codebooks]

    def as_mastery(self, levels: Floats) -> Floats:
        """From each skill's expected level to its mastery, which is less if the best is first."""
        levels[..., self.slice.best_first] = 1 - levels[..., self.slice.best_first]
        return levels

    def read(self, responses: Responses | Frame, threads: int | None) -> Responses:
        log = self._read(responses, threads, self.slice.codebooks)
        return log.under(self.slice.codebooks)

    def names_in(self, responses: Responses) -> Iterator[tuple[Vocabulary, Labels]]:
        log = log_of(responses)
        yield self.vocabulary, Labels(log.items, log.item)
        if self.groups and log.roles.group is not None:
            yield Vocabulary("group", self.groups), log.labels(log.roles.group)

    def _named(self, responses: Responses) -> tuple[dict[str, Any], Columns]:
        log = log_of(responses)
        item, unseen = self.vocabulary.match(Labels(log.items, log.item))
        if unseen:
            raise DataError(
                f"the log has the items {quoted(unseen)}, and the model does not say what they "
                "test; filter those rows out or add the items"
            )
        answer = log.answers if log.is_tag is None else np.where(log.is_tag, _TAG, log.answers)
        return self.spec, columns_of(responses)._replace(item=item, answer=answer)

    def _report(
        self, responses: Responses, smooth: bool, threads: int | None
    ) -> tuple[Floats, NDArray[np.uint32], Floats]:
        model, columns = self.placed(responses)
        chance, rows, mastery = model.core.report(columns, self.right, smooth, run(threads))
        return chance, rows, self.as_mastery(mastery.reshape(-1, len(self.skills)))

    def forecasts(self, responses: Responses, threads: int | None) -> Forecasts:
        (model, columns), log = self.placed(responses), log_of(responses)
        rows = np.arange(len(log.person))
        chances = model.core.forecasts(columns, run(threads)).reshape(len(rows), -1)
        right = np.array(self.right)[columns.item]
        chance = per_answer(log, chances[rows, right], pl.col("chance").first())
        return Forecasts(keys_of(log), chance, chances[rows, log.answers], log.answers == right)

    def predict(self, responses: Responses | Frame, *, threads: int | None = None) -> pl.DataFrame:
        """Each row of the log, in its order, with the `chance` of a fully right answer given the
        learner's earlier slices."""
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            return responses.mapped(partial(self.predict, threads=threads), by_row=True)
        chance = self._report(responses, False, threads)[0]
        return keys_of(log_of(responses)).with_columns(chance=chance)

    def trajectories(
        self, responses: Responses | Frame, *, smooth: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """A row for each person and slice, and a column of mastery for each of the `skills`.

        Mastery is given the answers up to and in that slice or, with `smooth`, given them all.
        """
        responses = self.read(responses, threads)
        log, (_, rows, mastery) = (
            log_of(responses),
            self._report(responses, flag("smooth", smooth), threads),
        )
        keys = keys_of(log)[[name for name in (log.roles.person, log.roles.order) if name]][rows]
        if clash := set(keys.columns) & set(self.skills):
            raise DataError(f"{clash.pop()!r} names a skill and a column of the log; rename one")
        return keys.hstack(pl.DataFrame(dict(zip(self.skills, mastery.T, strict=True))))

    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats:
        """People, by first appearance, by `skills`: mastery in each one's last slice."""
        responses = self.read(responses, threads)
        if isinstance(responses, Distributed):
            return self._mastery_on(responses, threads)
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

        Each slice has every item, or `per_slice` of them at random. Groups are drawn evenly. With
        `states`, the column `state` holds the true level of each of the `skills`.
        """
        width, states = len(self.items), flag("states", states)
        if per_slice is not None and per_slice not in range(1, width + 1):
            raise DataError(f"per_slice must be from 1 to {width}, got {per_slice!r}")
        log, item, seed = schedule(n, length, width, seed)
        if per_slice is not None:
            shuffled = np.random.default_rng(seed).permuted(item.reshape(-1, width), axis=1)
            kept = item < per_slice
            log = Columns(log.person[kept], log.order[kept], log.answer[kept], log.weights)
            item = shuffled.ravel()[kept]
        log, groups = self._draw_groups(log, seed)
        answers, truth = self.core.simulate(log._replace(item=item), seed)
        numbers = [own.numbers for own in self.slice.codebooks.values()]
        firsts = np.cumsum([0, *map(len, numbers)])
        table = {"person": log.person, "order": log.order, "item": pl.Series(self.items)[item]}
        correct = np.concatenate(numbers)[firsts[item] + answers]
        frame = pl.DataFrame(table | groups).with_columns(correct=correct)
        if not states:
            return frame
        levels = dict(zip(self.hidden, self.core.states().T, strict=True))
        of_skills = pl.DataFrame({skill: levels[skill] for skill in self.skills})
        return frame.with_columns(state=of_skills.to_struct().gather(truth))
