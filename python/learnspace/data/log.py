"""A log with a row an answer, with its people and items numbered."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError
from .codebook import Codebooks, Codes
from .frames import (
    Frame,
    column_names,
    compacted,
    is_lazy,
    refuse_first,
    refuse_gaps,
    to_frame,
)
from .names import Labels, Numbers
from .numbering import labelled, may_repeat, number
from .people import Rows
from .recoding import Recoding
from .times import Times, read_times

#: Columns that a model may read under these names, and that a log therefore keeps.
KEPT = ("time", "grade", "practice")


class Roles(NamedTuple):
    """The names of a log's columns."""

    person: str
    item: str
    correct: str
    order: str | None = None
    instance: str | None = None
    skill: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    def among(self, columns: Sequence[str]) -> Roles:
        """With each column that was not named taken by its usual name, if it is there."""
        usual = {
            role: role
            for role in ("order", "instance", "skill")
            if getattr(self, role) is None and role in columns and role not in self
        }
        roles = self._replace(**usual)
        if roles.item == "item" and "item" not in columns and roles.skill is not None:
            return roles._replace(item=roles.skill)
        return roles

    def columns(self, present: Sequence[str], keep: Iterable[str]) -> list[str]:
        """All that a log keeps of a table with the `present` columns."""
        usual = (name for name in KEPT if name in present)
        return [name for name in (*self.among(present), *keep, *usual) if name is not None]


class Log:
    """The columns of a log that have a role, in the caller's row order.

    `frame` also has the columns to `keep`, and those of `KEPT` that there are. From a lazy table,
    it keeps text as categoricals, and integers in their smallest type.
    """

    def __init__(
        self, frame: Frame, roles: Roles, keep: Sequence[str] = (), date_format: str | None = None
    ) -> None:
        present = column_names(frame)
        self.roles = roles = roles.among(present)
        self._date_format, self._labels = date_format, dict[str, Labels]()
        columns = roles.columns(present, keep)
        labels = [name for name in columns if name not in (roles.order, roles.time, "time")]
        self.frame = (
            compacted(frame, columns, labels) if is_lazy(frame) else to_frame(frame, columns)
        )
        self.people, self.person = number(self.frame[roles.person])
        if is_lazy(frame) and self.people.dtype.is_signed_integer():
            self.people = self.people.cast(pl.Int64)
        self.items, self.item = self.labels(roles.item)
        self.answers: Codes
        #: The rows that only tag an earlier row's answer with one more skill, if there are any.
        self.is_tag: NDArray[np.bool_] | None = None

    def column(self, name: str) -> pl.Series:
        """A column that has a role or was kept."""
        if name not in self.frame:
            raise DataError(
                f"these responses did not keep the column {name!r}; pass the frame itself, or "
                f"Responses.from_long(..., keep=[{name!r}])"
            )
        return self.frame[name]

    def labels(self, name: str) -> Labels:
        """A column of names, numbered by first appearance. That is done once for each."""
        if name not in self._labels:
            self._labels[name] = labelled(self.column(name))
        return self._labels[name]

    @property
    def skills(self) -> Labels:
        """Each row's skill, or its item if the log has no skills."""
        return self.labels(self.roles.skill or self.roles.item)

    @cached_property
    def order(self) -> NDArray[np.int64] | None:
        """Integers that sort each person's rows: by `order`, or else by a `time` that was named."""
        name = self.roles.order or self.roles.time
        return None if name is None else read_times(self.frame[name], self._date_format).order

    @cached_property
    def times(self) -> Times | None:
        """When each answer was given, by the column that was named or is called "time"."""
        name = self.roles.time or "time"
        return read_times(self.frame[name], self._date_format) if name in self.frame else None

    def read_answers(self, codebooks: Codebooks, dont_know: object) -> None:
        """Finds each row's category, given a codebook for each of `items` in their order."""
        cells = self.frame[self.roles.correct]
        if len(codebooks.kinds) == 1:
            # The codes may be a view of the caller's own array.
            self.answers = next(iter(codebooks.kinds)).read_with(cells, dont_know).copy()
        else:
            self.answers = np.full(len(cells), -1, dtype=np.int8)
            for codebook in dict.fromkeys(codebooks.values()):
                own = np.array([other is codebook for other in codebooks.values()])[self.item]
                column = pl.select(pl.when(pl.Series(own)).then(cells).alias(cells.name))
                self.answers[own] = codebook.read_with(column.to_series(), dont_know)[own]
        self._find_tags()

    def recoded(self, recoding: Recoding) -> Log:
        """The same rows under a model's names and codebooks."""
        other: Log = copy.copy(self)
        other.items, other.answers = list(recoding.after), recoding.of_rows(self.item, self.answers)
        other._labels = self._labels | {self.roles.item: Labels(other.items, self.item)}
        return other

    def _find_tags(self) -> None:
        """Finds `is_tag`, and refuses rows that would count one answer twice."""
        answers, roles = self.answers, self.roles
        if roles.order is None:
            return
        refuse_gaps(self.frame[roles.order])
        # Without items, nothing tells a duplicate from a tie.
        if roles.item == roles.skill:
            return
        keys = {"person": self.person, "item": self.item, "order": self.frame[roles.order]}
        if roles.instance is not None:
            keys["instance"] = self.frame[roles.instance]
        same = pl.DataFrame(keys)
        suspects = may_repeat(same)
        if suspects is None:
            return
        skill = pl.lit(None) if roles.skill is None else self.frame[roles.skill]
        rows = (
            same.with_columns(skill=skill, answer=answers)
            .with_row_index("row")
            .filter(pl.Series(suspects))
        )
        rows = rows.with_columns(first=pl.col("row").first().over(list(keys)))
        is_copy = ~pl.struct(*keys, "skill").is_first_distinct()
        faults = rows.filter(
            is_copy | (pl.col("answer") != pl.col("answer").first().over(list(keys)))
        )
        if faults.height:
            fault = faults.row(0, named=True)
            raise DataError(
                f"rows {fault['first']} and {fault['row']} (counted from 0) are alike in person "
                f"{self.people[fault['person']]!r}, item {self.items[fault['item']]!r} and order "
                f"{fault['order']!r}, so one answer would count twice. Remove the duplicate, or "
                "give the rows another order or instance",
                rows=(fault["first"], fault["row"]),
            )
        self.is_tag = np.zeros(len(answers), dtype=bool)
        self.is_tag[rows.filter(pl.col("row") != pl.col("first"))["row"].to_numpy()] = True

    @cached_property
    def _is_first(self) -> pl.Series:
        return pl.Series(self.person).is_first_distinct()

    def by_person(self, column: pl.Series) -> pl.Series:
        """Each person's value in a column that must be the same in all their rows."""
        firsts = column.filter(self._is_first)
        refuse_first(
            column,
            column.ne_missing(firsts.gather(self.person)),
            "the same value in all of a person's rows",
        )
        return firsts

    def of_people(self, name: str | None) -> pl.Series | None:
        """`by_person` of a column, if one is named."""
        return None if name is None else self.by_person(self.column(name))

    @cached_property
    def _runs(self) -> tuple[Rows, Rows]:
        """The rows sorted by person, and where each person's begin."""
        sizes = np.bincount(self.person, minlength=len(self.people))
        return np.argsort(self.person, kind="stable"), np.concatenate([[0], np.cumsum(sizes)])

    def rows_of(self, people: Rows) -> Rows:
        """The rows of some people in the log's order, in time that grows with those rows alone."""
        rows, starts = self._runs
        sizes = starts[people + 1] - starts[people]
        shifts = np.repeat(starts[people] - (np.cumsum(sizes) - sizes), sizes)
        return np.sort(rows[np.arange(len(shifts)) + shifts])

    def answers_of(self, people: Rows | None) -> tuple[int, Numbers, Numbers, Codes]:
        """The answers of some people, in rising order, or of all. Each is there once."""
        rows = slice(None) if people is None else self.rows_of(people)
        person, item, answers = self.person[rows], self.item[rows], self.answers[rows]
        if self.is_tag is not None:
            answers = np.where(self.is_tag[rows], np.int8(-1), answers)
        if people is None:
            return len(self.people), person, item, answers
        return len(people), np.searchsorted(people, person).astype(np.uint32), item, answers
