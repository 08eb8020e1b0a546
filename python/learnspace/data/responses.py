"""Answers, checked once and reduced to distinct patterns."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..errors import DataError
from ..runtime import Floats, run
from .categories import BINARY, all_categories, categories_of
from .frames import (
    Frame,
    batches_of,
    column_names,
    is_lazy,
    labels_of,
    refuse_first,
    rows_from,
    to_frame,
    with_index,
)
from .log import Log, Roles
from .names import by_name, names_of

#: For each item with more than two categories, their number or their names.
type Categories = Mapping[str, int | Sequence[str]]


@dataclass(frozen=True)
class Part:
    """One group's patterns, and which of all the people it holds, if not all."""

    group: str | None
    core: _core.Responses
    rows: NDArray[np.intp] | None


class _Columns(NamedTuple):
    """The columns of a wide table that are not items."""

    person: str | None
    weight: str | None
    group: str | None


def _weights(column: pl.Series) -> Floats:
    values = column.cast(pl.Float64, strict=False)
    refuse_first(column, ~values.is_between(0, 1e15).fill_null(False), "a weight from 0 to 1e15")
    return values.to_numpy()


def _groups(column: pl.Series | None) -> list[tuple[str | None, NDArray[np.intp] | None]]:
    if column is None:
        return [(None, None)]
    rows = (
        labels_of(column)
        .to_frame("group")
        .with_row_index()
        .group_by("group")
        .agg("index")
        .sort("group")
    )
    return [(name, members.to_numpy().astype(np.intp)) for name, members in zip(*rows, strict=True)]


def levels_of(items: Iterable[str], categories: Categories | None) -> dict[str, tuple[str, ...]]:
    """Each item's categories of answer."""
    given = by_name(categories or {})

    def spelled(levels: int | Sequence[str]) -> tuple[str, ...]:
        if isinstance(levels, tuple) and levels == BINARY:
            return BINARY
        return tuple(names_of(range(levels) if isinstance(levels, int) else levels))

    return {item: spelled(given.get(item, BINARY)) for item in items}


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()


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
        weight: The column that says how many people a row stands for.
        group: The column that puts each person in a group with a prior of its own.
        categories: For items that are not right or wrong, the number or names of their levels.
        dont_know: The value that stands for "don't know".
        threads: The number of threads, by default one for each core.
    """

    _people: pl.Series | None = None
    _weights: Floats | None = None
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
        categories: Categories | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> None:
        frame, index = with_index(frame, "person")
        person = index if person is None and index not in (weight, group) else person
        others = [name for name in (person, weight, group) if name is not None]
        given = None if items is None else names_of(items)
        names = (
            [name for name in column_names(frame) if name not in (*others, index)]
            if given is None
            else given
        )
        if not is_lazy(frame):
            frame = to_frame(frame, [*names, *others], given)
        if not names or len({*names, *others}) < len(names) + len(set(others)):
            raise DataError(
                f"expected one or more distinct item columns apart from {others}, got {names}"
            )
        self._start(levels_of(names, categories), dont_know, threads)
        self._columns = _Columns(person, weight, group)
        if is_lazy(frame):
            self._stream(frame)
        else:
            self._hold(frame)

    def _hold(self, table: pl.DataFrame) -> None:
        """Reduces a table in memory, and keeps who gave each pattern."""
        person, weight, group = self._columns
        self.source = None
        self._people = table[person] if person is not None and person in table else None
        self._n_people = table.height
        if len(kinds := set(self.levels.values())) == 1 and self._dont_know is None:
            columns = list(all_categories(to_frame(table, list(self.levels)), *kinds))
        else:
            columns = [
                _answers(table[item], own, self._dont_know) for item, own in self.levels.items()
            ]
        self._weights = weights = None if weight is None else _weights(table[weight])
        self.parts = []
        for name, rows in _groups(None if group is None else table[group]):
            own = columns if rows is None else [column[rows] for column in columns]
            own_weights = weights if rows is None or weights is None else weights[rows]
            core = _core.Responses.from_columns(
                list(self.levels), self.sizes, own, own_weights, self._run
            )
            self.parts.append(Part(name, core, rows))

    def _batches(self, source: Frame) -> Iterator[Responses]:
        """Each batch of a lazy table as responses of its own."""
        others = (name for name in self._columns if name is not None)
        first = 0
        for table in batches_of(source, [*self.levels, *others]):
            batch = Responses.__new__(Responses)
            batch._start(self.levels, self._dont_know, self._run[0])
            batch._columns, batch._first = self._columns, first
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
        self.source, self._n_people = source, 0
        piles: dict[str | None, list[_core.Responses]] = {}
        for batch in chain([first, second], batches):
            self._n_people += batch._n_people
            for part in batch.parts:
                pile = piles.setdefault(part.group, [])
                pile.append(part.core)
                # Waiting until the new patterns outnumber the merged ones keeps the time linear.
                if (
                    len(pile) > 7
                    and sum(one.n_patterns() for one in pile) > 3 * pile[0].n_patterns()
                ):
                    pile[:] = [_core.Responses.merge(pile, self._run)]
        self._merged = [
            Part(name, _core.Responses.merge(piles[name], self._run), None)
            for name in sorted(piles, key=str)
        ]

    def pieces(self) -> Iterator[Responses]:
        """The people in order, in pieces that fit in memory."""
        return iter([self]) if self.source is None else self._batches(self.source)

    def _column(self, name: str) -> pl.Series:
        return to_frame(self.source, [name]).to_series()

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
        weight: str | None = None,
        group: str | None = None,
        categories: Categories | None = None,
        dont_know: object = None,
        threads: int | None = None,
    ) -> Responses:
        """From a log with a row an answer. A person may answer an item many times or never.

        The arguments name columns. A person's `weight` and `group` must be the same in all their
        rows. With `order`, rows alike in person, item, instance and order are an error, unless they
        differ in `skill`: then they are one answer that is tagged with several skills.
        """
        frame = with_index(frame, person)[0]
        log = Log(frame, Roles(person, item, correct, order, instance, skill, weight, group))
        self = cls.__new__(cls)
        self._start(levels_of(log.items, categories), dont_know, threads)
        self.log, self._people, self._n_people = log, log.people, len(log.people)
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
        weights = log.of_people(weight)
        if weight is not None:
            _weights(log.frame[weight])
        self._weights = None if weights is None else _weights(weights)
        return self

    @cached_property
    def parts(self) -> list[Part]:
        """The patterns and who gave each, found at their first use, which tracing never makes."""
        log = self.log
        if log is None:
            whole = copy.copy(self)
            others = (name for name in self._columns[1:] if name is not None)
            whole._hold(to_frame(self.source, [*self.levels, *others]))
            return whole.parts
        parts = []
        for name, rows in _groups(log.of_people(log.roles.group)):
            own = self._weights if rows is None or self._weights is None else self._weights[rows]
            core = _core.Responses.from_log(
                log.items, self.sizes, log.answers_of(rows), own, self._run
            )
            parts.append(Part(name, core, rows))
        return parts

    @property
    def patterns(self) -> list[Part]:
        """As `_parts`, for work that need not know who gave a pattern."""
        return self.parts if self.source is None or "parts" in vars(self) else self._merged

    @property
    def is_log(self) -> bool:
        return self.log is not None

    def spelled_as(self, items: Iterable[str]) -> Responses:
        """A file's answers, with items that differ from these only in letter case renamed."""
        wanted = set(items)
        spelled = {_folded(item): item for item in sorted(wanted - set(self.levels))}
        names = [own if own in wanted else spelled.get(_folded(own), own) for own in self.levels]
        return self if self._reread is None or names == list(self.levels) else self._reread(names)

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return tuple(self.levels)

    @property
    def people(self) -> pl.Series:
        """The people, in input order. Without a `person` column, their row numbers."""
        if self.source is not None and self._columns.person is not None:
            return self._column(self._columns.person)
        if self._people is None:
            return pl.int_range(self._first, self._first + self._n_people, eager=True).alias(
                "person"
            )
        return self._people

    @property
    def weights(self) -> Floats:
        """Each person's weight."""
        if self._weights is None and self.source is not None and self._columns.weight:
            return _weights(self._column(self._columns.weight))
        return np.ones(self._n_people) if self._weights is None else self._weights.copy()

    @property
    def n_people(self) -> int:
        """The number of people, whatever their weights."""
        return self._n_people

    @property
    def n_patterns(self) -> int:
        """The number of distinct patterns, which decides the time of a pass."""
        return sum(part.core.n_patterns() for part in self.patterns)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups' names, if there is a `group` column."""
        return tuple(part.group for part in self.patterns if part.group is not None)

    def __repr__(self) -> str:
        return f"<Responses of {self._n_people} people to {len(self.levels)} items>"
