"""A log with a row an answer, with its people and items numbered."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ._frames import Frame, refuse_first, to_frame
from .errors import DataError

Numbers = NDArray[np.uint32]


class Roles(NamedTuple):
    """The names of a log's columns."""

    person: str
    item: str
    correct: str
    order: str | None
    instance: str | None
    skill: str | None
    weight: str | None
    group: str | None


def _refuse_gaps(column: pl.Series) -> None:
    if column.has_nulls() or column.dtype.is_float():
        known = column.fill_nan(None) if column.dtype.is_float() else column
        refuse_first(column, known.is_null(), "a value in every row")


def number(column: pl.Series) -> tuple[pl.Series, Numbers]:
    """A column's distinct values in order of first appearance, and each row's place among them."""
    _refuse_gaps(column)
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
        distinct, places = number(column.to_physical())
        return distinct.cast(column.dtype).cast(pl.String), places
    distinct = column.unique(maintain_order=True)
    values = distinct.to_numpy() if column.dtype.is_integer() else np.array([-1])
    if values.min(initial=0) >= 0 and values.max(initial=0) < 4 * len(column) + 10**6:
        table = np.zeros(int(values.max(initial=0)) + 1, dtype=np.uint32)
        table[values] = np.arange(len(distinct))
        return distinct, pl.Series(table).gather(column).to_numpy()
    numbers = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return distinct, column.replace_strict(distinct, numbers).cast(pl.UInt32).to_numpy()


class Log:
    """The columns of a log that have a role, in the caller's row order."""

    def __init__(self, frame: Frame, roles: Roles) -> None:
        self.roles = roles
        self.frame = to_frame(frame, [name for name in roles if name is not None])
        self.people, self.person = number(self.frame[roles.person])
        items, self.item = number(self.frame[roles.item])
        self.items: list[str] = items.cast(pl.String).to_list()
        self.answers: NDArray[np.int8]
        #: The rows that only tag an earlier row's answer with one more skill, if there are any.
        self.is_tag: NDArray[np.bool_] | None = None

    def set_answers(self, answers: NDArray[np.int8]) -> None:
        """Keeps each row's category, and refuses rows that would count one answer twice."""
        self.answers, roles = answers, self.roles
        if roles.order is None:
            return
        _refuse_gaps(self.frame[roles.order])
        keys = {"person": self.person, "item": self.item, "order": self.frame[roles.order]}
        if roles.instance is not None:
            keys["instance"] = self.frame[roles.instance]
        same = pl.DataFrame(keys)
        # Only rows with equal hashes need comparing, and mostly there are none.
        hashes = same.hash_rows()
        if hashes.n_unique() == len(hashes):
            return
        skill = pl.lit(None) if roles.skill is None else self.frame[roles.skill]
        rows = (
            same.with_columns(skill=skill, answer=answers)
            .with_row_index("row")
            .filter(hashes.is_duplicated())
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
                "give the rows another order or instance"
            )
        self.is_tag = np.zeros(len(answers), dtype=bool)
        self.is_tag[rows.filter(pl.col("row") != pl.col("first"))["row"].to_numpy()] = True

    def of_people(self, name: str | None) -> pl.Series | None:
        """Each person's value in a column that must be the same in all their rows."""
        if name is None:
            return None
        column = self.frame[name]
        firsts = column.filter(pl.Series(self.person).is_first_distinct())
        refuse_first(
            column,
            column.ne_missing(firsts.gather(self.person)),
            "the same value in all of a person's rows",
        )
        return firsts

    def answers_of(
        self, people: NDArray[np.intp] | None
    ) -> tuple[int, Numbers, Numbers, NDArray[np.int8]]:
        """The answers of some people or of all, each once, as the core takes them."""
        answers = (
            self.answers
            if self.is_tag is None
            else np.where(self.is_tag, np.int8(-1), self.answers)
        )
        if people is None:
            return len(self.people), self.person, self.item, answers
        places = np.full(len(self.people), len(people), dtype=np.uint32)
        places[people] = np.arange(len(people))
        person = places[self.person]
        own = person < len(people)
        return len(people), person[own], self.item[own], answers[own]
