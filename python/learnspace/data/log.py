"""A log with a row an answer, with its people and items numbered."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import DataError
from .frames import (
    BATCH_CELLS,
    Frame,
    compacted,
    is_lazy,
    labels_of,
    refuse_first,
    refuse_gaps,
    to_frame,
)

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


def _by_slices[Scalar: np.generic](
    frame: pl.DataFrame, dtype: type[Scalar], compute: Callable[[pl.DataFrame], NDArray[Scalar]]
) -> NDArray[Scalar]:
    """A value for each row, computed in slices so that no other array is as long as the log."""
    values, step = np.empty(frame.height, dtype), max(BATCH_CELLS // 16, 1)
    for start in range(0, frame.height, step):
        values[start : start + step] = compute(frame.slice(start, step))
    return values


def _hashes(rows: pl.DataFrame) -> NDArray[np.uint64]:
    return rows.hash_rows().to_numpy()


def _may_repeat(frame: pl.DataFrame) -> NDArray[np.bool_] | None:
    """The rows whose hash another row shares, if any does. Mostly none does."""
    hashes = _by_slices(frame, np.uint64, _hashes)
    hashes.sort()
    shared = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]]).implode()
    del hashes
    if not shared.list.len().item():
        return None
    return _by_slices(frame, np.bool_, lambda rows: rows.hash_rows().is_in(shared).to_numpy())


def number(column: pl.Series) -> tuple[pl.Series, Numbers]:
    """A column's distinct values in order of first appearance, and each row's place among them."""
    refuse_gaps(column)
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        distinct, places = number(column.to_physical())
        return distinct.cat.to(column.dtype).cast(pl.String), places
    distinct = column.unique(maintain_order=True)
    values = distinct.to_numpy() if column.dtype.is_integer() else np.array([-1])
    if values.min(initial=0) >= 0 and values.max(initial=0) < 4 * len(column) + 10**6:
        table = np.zeros(int(values.max(initial=0)) + 1, dtype=np.uint32)
        table[values] = np.arange(len(distinct))
        return distinct, _by_slices(
            column.to_frame(), np.uint32, lambda rows: table[rows.to_series().to_numpy()]
        )
    numbers = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return distinct, column.replace_strict(distinct, numbers).cast(pl.UInt32).to_numpy()


class Log:
    """The columns of a log that have a role, in the caller's row order.

    From a lazy table, `frame` keeps text as categoricals, and integers in their smallest type.
    """

    def __init__(self, frame: Frame, roles: Roles) -> None:
        self.roles = roles
        columns = [name for name in roles if name is not None]
        labels = [name for name in columns if name != roles.order]
        self.frame = (
            compacted(frame, columns, labels) if is_lazy(frame) else to_frame(frame, columns)
        )
        self.people, self.person = number(self.frame[roles.person])
        if is_lazy(frame) and self.people.dtype.is_signed_integer():
            self.people = self.people.cast(pl.Int64)
        items, self.item = number(self.frame[roles.item])
        self.items: list[str] = labels_of(items).to_list()
        self.answers: NDArray[np.int8]
        #: The rows that only tag an earlier row's answer with one more skill, if there are any.
        self.is_tag: NDArray[np.bool_] | None = None

    def set_answers(self, answers: NDArray[np.int8]) -> None:
        """Keeps each row's category, and refuses rows that would count one answer twice."""
        self.answers, roles = answers, self.roles
        if roles.order is None:
            return
        refuse_gaps(self.frame[roles.order])
        keys = {"person": self.person, "item": self.item, "order": self.frame[roles.order]}
        if roles.instance is not None:
            keys["instance"] = self.frame[roles.instance]
        same = pl.DataFrame(keys)
        suspects = _may_repeat(same)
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
