"""Answers, checked once and reduced to distinct patterns."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import DataError
from ..runtime import Floats, run
from .categories import BINARY, all_categories, categories_of
from .frames import (
    Frame,
    batches_of,
    column_names,
    is_lazy,
    joined,
    rows_from,
    to_frame,
    with_index,
)
from .log import Log, Roles
from .names import by_name, folded, names_of
from .people import People, about_of, column_list

#: For each item with more than two categories, their number or their names.
type Categories = Mapping[str, int | Sequence[str]]


@dataclass(frozen=True)
class Part:
    """One group's patterns, and which of all the people it holds, if not all."""

    group: str | None
    core: _core.Responses
    rows: NDArray[np.intp] | None


def levels_of(items: Iterable[str], categories: Categories | None) -> dict[str, tuple[str, ...]]:
    """Each item's categories of answer."""
    given = by_name(categories or {})

    def spelled(levels: int | Sequence[str]) -> tuple[str, ...]:
        if isinstance(levels, tuple) and levels == BINARY:
            return BINARY
        return tuple(names_of(range(levels) if isinstance(levels, int) else levels))

    return {item: spelled(given.get(item, BINARY)) for item in items}


def _answers(column: pl.Series, levels: Sequence[str], dont_know: object) -> NDArray[np.int8]:
    """Like `categories_of`, with a last category for the code that means "don't know"."""
    if dont_know is None:
        return categories_of(column, levels)
    if column.dtype.is_numeric() and not isinstance(dont_know, str):
        unsure = column.eq_missing(dont_know)
    else:
        unsure = column.cast(pl.String).eq_missing(str(dont_know))
    rest = pl.select(pl.when(~unsure).then(column).alias(column.name)).to_series()
    return np.where(unsure.to_numpy(), np.int8(len(levels)), categories_of(rest, levels))


class Responses:
    """Wide answers, with a row a person and a column an item.

    Booleans, 0 and 1, and the texts "0" and "1" are answers. Null and NaN are missing, which is no
    evidence. Anything else is an error. Every method that takes responses also takes the frame;
    making `Responses` first saves the work when they are used more than once. A lazy frame is
    reduced batch by batch, so only its distinct patterns need to fit in memory.

    Args:
        frame: A polars frame (eager or lazy), a pandas frame, a mapping of columns or an array.
        items: The columns that are items, or an array's column names. By default, all the others.
        person: The column that names the people. By default a pandas index that holds names.
        weight: The column that says how many people a row stands for, in whole numbers.
        group: The column that puts each person in a group with a prior of its own.
        covariates: Columns of numbers about the person, which shift a trait or the overall level.
        sampling_weight: The column of a survey's weights, whose scale means nothing.
        replicate_weights: The columns of that survey's replicate weights, on the same scale.
        categories: For items that are not right or wrong, the number or names of their levels.
        dont_know: The value that stands for "don't know".
        threads: The number of threads, by default one for each core.
    """

    _people: People
    #: The column of a wide table that names the people.
    _person: str | None = None
    #: A lazy table of several batches. It is read again whenever people must be told apart.
    source: Frame = None
    #: The row number of the first person, if these are one batch of more.
    _first = 0
    #: For a file, reads it again with its items spelled as given.
    _reread: Callable[[list[str]], Responses] | None = None

    def __init__(
        self,
        frame: Frame,
        items: Iterable[object] | None = None,
        person: str | None = None,
        weight: str | None = None,
        *,
        group: str | None = None,
        covariates: Iterable[str] = (),
        sampling_weight: str | None = None,
        replicate_weights: Iterable[str] = (),
        categories: Categories | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> None:
        frame, index = with_index(frame, "person")
        self._about = about_of(weight, group, covariates, sampling_weight, replicate_weights)
        self._person = index if person is None and index not in self._about.columns else person
        others = self._others
        given = None if items is None else names_of(items)
        names = (
            [name for name in column_names(frame) if name not in (*others, index)]
            if given is None
            else given
        )
        # Covariates and survey weights tell people apart, so their patterns would not merge.
        if not is_lazy(frame) or self._about.covariates or sampling_weight is not None:
            frame = to_frame(frame, [*names, *others], given)
        if not names or len({*names, *others}) < len(names) + len(set(others)):
            raise DataError(
                f"expected one or more distinct item columns apart from {others}, got {names}"
            )
        self._start(levels_of(names, categories), dont_know, threads)
        if is_lazy(frame):
            self._stream(frame)
        else:
            self._hold(frame)

    @property
    def _others(self) -> list[str]:
        """The columns of a wide table that are not items."""
        return [name for name in (self._person, *self._about.columns) if name is not None]

    def _hold(self, table: pl.DataFrame) -> None:
        """Reduces a table in memory, and keeps who gave each pattern."""
        self.source = None
        names = None if self._person is None else table[self._person].clone()
        self._people = People.read(table, self._about, names)
        if len(kinds := set(self.levels.values())) == 1 and self._dont_know is None:
            columns = list(all_categories(to_frame(table, list(self.levels)), *kinds))
        else:
            columns = [
                _answers(table[item], own, self._dont_know) for item, own in self.levels.items()
            ]
        weights, self.parts = self._people.weights, []
        for name, rows in self._people.by_group():
            own = columns if rows is None else [column[rows] for column in columns]
            own_weights = weights if rows is None or weights is None else weights[rows]
            core = _core.Responses.from_columns(
                list(self.levels), self.sizes, own, own_weights, self._run
            )
            self.parts.append(Part(name, core, rows))

    def _batches(self, source: Frame) -> Iterator[Responses]:
        """Each batch of a lazy table as responses of its own."""
        first = 0
        for table in batches_of(source, [*self.levels, *self._others]):
            batch = Responses.__new__(Responses)
            batch._start(self.levels, self._dont_know, self._run[0])
            batch._person, batch._about, batch._first = self._person, self._about, first
            with rows_from(first):
                batch._hold(table)
            first += table.height
            yield batch

    def _stream(self, source: Frame) -> None:
        """Keeps only the patterns of a lazy table, unless all of it comes in one batch."""
        batches = self._batches(source)
        first, second = next(batches), next(batches, None)
        if second is None:
            vars(self).update(vars(first))
            return
        self.source, n_people = source, 0
        piles: dict[str | None, list[_core.Responses]] = {}
        for batch in chain([first, second], batches):
            n_people += batch.n_people
            for part in batch.parts:
                pile = piles.setdefault(part.group, [])
                pile.append(part.core)
                # Waiting until the new patterns outnumber the merged ones keeps the time linear.
                if (
                    len(pile) > 7
                    and sum(one.n_patterns() for one in pile) > 3 * pile[0].n_patterns()
                ):
                    pile[:] = [_core.Responses.merge(pile, self._run)]
        self._people = People(n_people)
        self._merged = [
            Part(name, _core.Responses.merge(piles[name], self._run), None)
            for name in sorted(piles, key=str)
        ]

    def pieces(self) -> Iterator[Responses]:
        """The people in order, in pieces that fit in memory."""
        return iter([self]) if self.source is None else self._batches(self.source)

    def _start(
        self, levels: dict[str, tuple[str, ...]], dont_know: object, threads: int | None
    ) -> None:
        self.levels = levels
        self._dont_know, self.has_dont_know = dont_know, dont_know is not None
        self.sizes = [len(own) + self.has_dont_know for own in levels.values()]
        self._run = run(threads)
        self.log: Log | None = None

    @classmethod
    def from_long(
        cls,
        frame: Frame,
        person: str = "person",
        item: str = "item",
        correct: str = "correct",
        order: str | None = None,
        instance: str | None = None,
        skill: str | None = None,
        *,
        time: str | None = None,
        keep: Iterable[str] = (),
        date_format: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        covariates: Iterable[str] = (),
        sampling_weight: str | None = None,
        replicate_weights: Iterable[str] = (),
        categories: Categories | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> Responses:
        """From a log with a row an answer. A person may answer an item many times or never.

        The arguments name columns. Those called `order`, `instance` and `skill` are found unasked,
        and without items each skill is one. `time` holds dates or seconds, and orders the rows if
        there is no `order`. `keep` names further columns that a model reads. `date_format` settles
        dates such as 01/02/2024. What describes a person must be the same in all their rows.

        With `order`, rows alike in person, item, instance and order are an error, unless they
        differ in `skill`: then they are one answer that is tagged with several skills.
        """
        frame = with_index(frame, person)[0]
        about = about_of(weight, group, covariates, sampling_weight, replicate_weights)
        roles = Roles(person, item, correct, order, instance, skill, weight, group, time)
        log = Log(frame, roles, [*about.columns, *column_list("keep", keep)], date_format)
        self = cls.__new__(cls)
        self._start(levels_of(log.items, categories), dont_know, threads)
        self.log, self._about = log, about
        kinds = list(dict.fromkeys(self.levels.values()))
        if len(kinds) <= 1:
            answers = _answers(log.frame[correct], kinds[0] if kinds else BINARY, dont_know)
        else:
            answers = np.full(log.frame.height, -1, dtype=np.int8)
            for levels in kinds:
                own = np.array([other == levels for other in self.levels.values()])[log.item]
                column = pl.select(
                    pl.when(pl.Series(own)).then(log.frame[correct]).alias(correct)
                ).to_series()
                answers[own] = _answers(column, levels, dont_know)[own]
        log.set_answers(answers)
        self._people = People.read(log.frame, about, log.people, log.by_person)
        return self

    @cached_property
    def parts(self) -> list[Part]:
        """The patterns and who gave each, found at their first use, which tracing never makes."""
        log = self.log
        if log is None:
            return self._whole().parts
        weights, parts = self._people.weights, []
        for name, rows in self._people.by_group():
            own = weights if rows is None or weights is None else weights[rows]
            core = _core.Responses.from_log(
                log.items, self.sizes, log.answers_of(rows), own, self._run
            )
            parts.append(Part(name, core, rows))
        return parts

    def _whole(self) -> Responses:
        """A copy that has all its people in memory."""
        whole = copy.copy(self)
        if self.source is not None:
            whole._hold(to_frame(self.source, [*self.levels, *self._others]))
        return whole

    def with_weights(self, weights: ArrayLike) -> Responses:
        """The same answers with other `weights`, as for a fold or a replicate of a survey.

        These need not be whole and are not scaled. A person of weight 0 stays, and is not fitted.
        """
        other = self._whole()
        other._people, other._reread = other._people.with_weights(weights), None
        if "parts" in vars(other):
            new, parts = other.weights, other.parts
            owns = (new if part.rows is None else new[part.rows] for part in parts)
            other.parts = [
                replace(part, core=part.core.with_weights(own))
                for part, own in zip(parts, owns, strict=True)
            ]
        return other

    @property
    def patterns(self) -> list[Part]:
        """As `parts`, for work that need not know who gave a pattern."""
        return self.parts if self.source is None or "parts" in vars(self) else self._merged

    @property
    def is_log(self) -> bool:
        return self.log is not None

    def spelled_as(self, items: Iterable[str]) -> Responses:
        """A file's answers, with items that differ from these only in letter case renamed."""
        wanted = set(items)
        spelled = {folded(item): item for item in sorted(wanted - set(self.levels))}
        names = [own if own in wanted else spelled.get(folded(own), own) for own in self.levels]
        return self if self._reread is None or names == list(self.levels) else self._reread(names)

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return tuple(self.levels)

    @property
    def people(self) -> pl.Series:
        """The people, in input order. Without a `person` column, their row numbers."""
        if self.source is not None and self._person is not None:
            return joined(piece.people.to_frame() for piece in self.pieces()).to_series()
        if self._people.names is None:
            return pl.Series("person", np.arange(self._first, self._first + self.n_people))
        return self._people.names.clone()

    @property
    def has_names(self) -> bool:
        """Whether a column names the people."""
        return self.is_log or self._person is not None

    @property
    def weights(self) -> Floats:
        """What each person counts for in a fit: their `weight` times their `sampling_weight`.

        Sampling weights are scaled so that these add up to the number of people who have one.
        """
        if self.source is not None and self._about.weight is not None:
            return np.concatenate([piece.weights for piece in self.pieces()])
        weights = self._people.weights
        return np.ones(self.n_people) if weights is None else weights.copy()

    @property
    def is_survey(self) -> bool:
        """Whether there is a `sampling_weight`."""
        return self._about.sampling_weight is not None

    @property
    def counts(self) -> Floats:
        """How many people each stands for. Except in a survey, these are the `weights`."""
        counts = self._people.survey_counts
        return self.weights if counts is None else counts.copy()

    @property
    def replicate_weights(self) -> Floats | None:
        """People by replicates, if there are any. Each column can take the place of `weights`."""
        replicates = self._people.replicate_weights
        return None if replicates is None else replicates.copy()

    @property
    def covariates(self) -> pl.DataFrame:
        """A row a person and a column of floats a covariate. Without any, an empty frame."""
        covariates = self._people.covariates
        return pl.DataFrame() if covariates is None else covariates.clone()

    @property
    def person_groups(self) -> pl.Series | None:
        """The name of each person's group, if there is a `group` column."""
        if self.source is not None and self._about.group is not None:
            return self._whole().person_groups
        return self._people.groups

    @property
    def n_people(self) -> int:
        """The number of people, whatever their weights."""
        return self._people.n

    @property
    def n_patterns(self) -> int:
        """The number of distinct patterns, which decides the time of a pass."""
        return sum(part.core.n_patterns() for part in self.patterns)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups' names, if there is a `group` column."""
        if self._people.groups is not None:
            return tuple(self._people.groups.unique().sort())
        parts = [] if self.source is None else self.patterns
        return tuple(part.group for part in parts if part.group is not None)

    def __repr__(self) -> str:
        return f"<Responses of {self.n_people} people to {len(self.levels)} items>"
