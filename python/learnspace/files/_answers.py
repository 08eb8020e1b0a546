"""Files of answers as clean batches, wide or long."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..data import times
from ..data.codebook import Categories, Codebook, codebooks_of
from ..data.frames import Batches, compacted, joined
from ..data.log import KEPT
from ..data.names import check_distinct, quoted
from ..errors import DataError
from . import _cells
from ._cells import DONT_KNOW, ROW, Coding, key
from ._layout import PEOPLE
from ._logs import Known
from ._table import Dialect, Table
from .opening import naming

_CODES = ". Say what a code means, as in missing=[9] or codes={2: 1}"
_COLUMNS = (
    f"{_CODES}; if this column is no item, pass items=, person= or weight=; if this row is no "
    "person's, such as a total, remove it or pass where="
)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_responses` that say what the columns and cells mean."""

    items: list[str] | None = None
    #: The column that the caller named for each role, and the columns for roles that take several.
    roles: Mapping[str, str] = field(default_factory=dict)
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    categories: Categories | None = None
    codes: Mapping[Any, Any] = field(default_factory=dict)
    missing: Sequence[object] = ()
    dont_know: object = None
    where: pl.Expr | None = None
    drop_duplicates: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    dialect: Dialect = field(default_factory=Dialect)

    def options(self) -> dict[str, Any]:
        """What `Responses` must be told of the cleaned answers."""
        dont_know = None if self.dont_know is None else DONT_KNOW
        return {"categories": self.categories, "dont_know": dont_know, **self.lists}

    def wide_coding(self) -> Coding:
        """The meaning of cells, with advice that suits a column an item."""
        return Coding(self.codes, self.missing, self.dont_know, _COLUMNS)


class Files(Batches):
    """Tables with the same columns, one after another."""

    def __init__(self, first: Table, paths: Sequence[Path], request: Request) -> None:
        self._first, self._paths, self._request = first, paths, request
        #: The cleaned column that has each role.
        self.roles: dict[str, str] = {}
        #: For each cleaned column that holds no answers, its role and its name in the file.
        self._sources = {
            name: (role, first.column(name)) for role, own in request.lists.items() for name in own
        }

    def _add(self, role: str, name: str, source: str) -> None:
        if self._sources.get(name, (role, source))[1] != source:
            check_distinct([name, name])
        self.roles[role], self._sources[name] = name, (role, source)

    def _read(
        self, columns: Sequence[str], answers: Collection[str] = ()
    ) -> Iterator[tuple[Table, pl.DataFrame]]:
        """Batches of the columns, under the names that they have in the first table."""
        # Categories may be named 1 and 01, which are the same as integers.
        numbers = () if self._request.categories else answers
        for at, path in enumerate(self._paths):
            with naming(path):
                table = Table(path, self._request.dialect) if at else self._first
                self._check(table)
                for batch in table.batches(columns, self._request.where, numbers):
                    yield table, batch

    def _frames(self) -> Iterator[tuple[Path, pl.DataFrame]]:
        """Batches with the rows of `read`, and their numbers in their file."""
        return ((table.path, batch) for table, batch in self._read(self._first.columns[:1]))

    def _places(self, rows: Sequence[int]) -> list[tuple[Path, int]]:
        places, first = [], 0
        for path, frame in self._frames():
            places += [
                (path, frame[ROW][at - first]) for at in rows if 0 <= at - first < frame.height
            ]
            first += frame.height
        return places

    def in_files(self, error: DataError) -> DataError:
        """An error about rows of the batches, with the numbers that those have in the files."""
        is_one = len(self._paths) == 1
        places = [
            f"{row}" if is_one else f"{row} of {path}" for path, row in self._places(error.rows)
        ]
        named = f"row{'s' * (len(places) > 1)} {' and '.join(places)}"
        return DataError(re.sub(r"rows? [\d and]+\(counted from 0\)", lambda _: named, str(error)))

    def _check(self, table: Table) -> None:
        """Refuses a table that does not go with the first."""

    def _cleaned(self, name: str, batch: pl.DataFrame, table: Table) -> pl.Series:
        role, source = self._sources[name]
        column, rows = batch[source], batch[ROW]
        if role in ("person", "group", "instance", "skill", "keep"):
            is_required = role in ("person", "group")
            names = _cells.names(column, rows, is_required, is_stripped=table.is_stripped)
            return _cells.without_blanks(names) if role == "skill" or name in KEPT else names
        parse = _cells.numbers if role in ("order", "time", "covariates") else _cells.weights
        return parse(column, rows, self._request.decimal, table.separator)


class Wide(Files):
    """A row a person and a column an item."""

    def __init__(self, first: Table, paths: Sequence[Path], request: Request) -> None:
        super().__init__(first, paths, request)
        for role, name in request.roles.items():
            self._add(role, first.column(name) or role, first.column(name))
        asked = {item: first.column(item) for item in request.items or []}
        taken = {source for _, source in self._sources.values()}
        person = None if "person" in self.roles else first.find(*PEOPLE, "")
        if person is not None and person not in {*asked.values(), *taken}:
            self._add("person", person or "person", person)
            taken.add(person)
        rest = {name: name for name in first.columns if name and name not in taken}
        self._items = rest if request.items is None else asked
        self.items = list(self._items)
        self.columns = list(dict.fromkeys([*self._items, *self._sources]))

    def _check(self, table: Table) -> None:
        if self._request.items is None and (
            extra := [name for name in table.columns if name and not self._first.find(name)]
        ):
            raise DataError(f"{self._first.path} lacks the columns {quoted(extra)}; pass items=")

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        books = codebooks_of(self._request.categories).of(self.items)
        coding = self._request.wide_coding()
        items = {name: self._items[name] for name in columns if name not in self._sources}
        others = [self._sources[name][1] for name in columns if name not in items]
        for table, batch in self._read([*items.values(), *others], items.values()):
            with naming(table.path):
                cleaned = {
                    name: coding.answers(batch[items[name]], batch[ROW], books[name])
                    if name in items
                    else self._cleaned(name, batch, table)
                    for name in columns
                }
            yield pl.DataFrame(cleaned)


class Long(Files):
    """A row an answer, or a row for each skill of an answer."""

    def __init__(
        self, first: Table, paths: Sequence[Path], request: Request, known: Known, is_named: bool
    ) -> None:
        """`is_named` says that the caller named the kind of log, so that no header is trusted."""
        super().__init__(first, paths, request)
        self._known, self._is_named, given = known, is_named, dict(request.roles)
        usual = {
            "person": first.find(known.person, *PEOPLE) or known.person,
            "correct": known.correct,
            "order": first.find(*known.order),
            "skill": given.get("skill") or known.skill_in(first),
            "instance": first.find(*known.instance),
        }
        found = {role: first.column(n) for role, n in (usual | given).items() if n is not None}
        item, self._correct = found.pop("item", None), found.pop("correct")
        if item is None and known.item == ("item",) and not first.find("item"):
            item = found.get("skill")
        self._item = list(map(first.column, known.item)) if item is None else [item]
        for role, source in found.items():
            is_own = role == "person" and source not in ("", "item", "correct", *found)
            self._add(role, source if is_own else role, source)
        # A model may read these. A time that is not the order is parsed only if one does.
        for name in KEPT:
            if kept := first.find(*(known.time if name == "time" else [name])):
                role = "time" if kept == found.get("order") else "keep"
                self._sources.setdefault(name, (role, kept))
        self.roles |= {"item": "item", "correct": "correct"}
        self.columns = list(dict.fromkeys(["item", "correct", *self._sources]))
        self._date_formats: dict[str, list[str]] = {}
        #: If copies of rows were dropped, the rows that are left and their places among all.
        self._distinct_rows: tuple[pl.DataFrame, pl.Series] | None = None

    def _distinct(self, columns: list[str]) -> pl.DataFrame:
        return joined(batch.drop(ROW).unique() for _, batch in self._read(columns)).unique()

    @cached_property
    def _joiner(self) -> str | None:
        """Underscores are common in names. They join numbers, of which some also stand alone."""
        source, joiner = self._sources.get("skill", ("", ""))[1], self._known.joiner
        if not source or "order" not in self.roles or key(source) == "skillname":
            return None
        if joiner != "_" or self._is_named:
            return joiner
        cells = set(map(str, self._distinct([source])[source]))
        parts = {part for cell in cells if "_" in cell for part in cell.split("_")}
        return joiner if parts & cells and all(map(str.isdecimal, parts)) else None

    def _formats(self, source: str) -> list[str]:
        """Those of a column of dates, and none for numbers."""

        def cells() -> Iterator[pl.Series]:
            return (one[source].drop_nulls().str.strip_chars() for _, one in self._read([source]))

        if source not in self._date_formats:
            example = next((some[0] for some in cells() if len(some)), "")
            # Beside a time of its own, an order of numbers is no date.
            has_other = self._sources.get("time", ("", source))[1] != source
            is_number = has_other and re.fullmatch(r"-?\d+([.,]\d+)?", example)
            given = None if is_number else self._request.date_format
            self._date_formats[source] = [given] if given else times.formats_of(example, cells())
        return self._date_formats[source]

    def _cleaned(self, name: str, batch: pl.DataFrame, table: Table) -> pl.Series:
        role, source = self._sources[name]
        if role in ("order", "time") and batch[source].dtype == pl.String and self._formats(source):
            parsed = times.parse_dates(batch[source], self._formats(source))
            _cells.refuse(batch[source], batch[ROW], parsed.is_null(), times.EXPECTED)
            return parsed
        return super()._cleaned(name, batch, table)

    def _items(self, batch: pl.DataFrame, table: Table) -> pl.Series:
        items, *others = (
            _cells.names(batch[name], batch[ROW], is_stripped=table.is_stripped).cast(pl.String)
            for name in self._item
        )
        if others:
            items = pl.select(pl.concat_str(items, *others, separator=" / ")).to_series()
        if self._request.items is None:
            return items
        spelled = {key(item): item for item in self._request.items}
        exact = set(self._request.items)
        found = {one: one if one in exact else spelled.get(key(one)) for one in items.unique()}
        named = items.replace_strict(found, default=None, return_dtype=pl.String)
        _cells.refuse(items, batch[ROW], named.is_null(), "one of items=; choose rows with where=")
        return named

    def _frames(self) -> Iterator[tuple[Path, pl.DataFrame]]:
        """Every cleaned column, with the rows' numbers in their file."""
        request = self._request
        codes = {**dict.fromkeys(self._known.wrong, 0), **request.codes}
        coding = Coding(codes, request.missing, request.dont_know, _CODES)
        books = dict.fromkeys([Codebook.RIGHT_OR_WRONG, *codebooks_of(request.categories).values()])
        others = [*self._item, *(source for _, source in self._sources.values())]
        for table, batch in self._read([self._correct, *others], {self._correct} - set(others)):
            with naming(table.path):
                columns = {name: self._cleaned(name, batch, table) for name in self._sources}
                columns["correct"] = coding.answers(batch[self._correct], batch[ROW], *books)
                frame = pl.DataFrame(columns | {ROW: batch[ROW], "item": self._items(batch, table)})
            if self._joiner is not None:
                skills = pl.col("skill").cast(pl.String).str.split(self._joiner)
                each = skills.list.eval(pl.element().str.strip_chars())
                frame = frame.with_columns(each.list.unique(maintain_order=True))
                frame = frame.explode("skill", keep_nulls=True)
            yield table.path, frame

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        frames = (
            self._distinct_rows[:1] if self._distinct_rows else (one for _, one in self._frames())
        )
        return (pl.DataFrame([frame[name] for name in columns]) for frame in frames)

    def _places(self, rows: Sequence[int]) -> list[tuple[Path, int]]:
        left = self._distinct_rows
        return super()._places([left[1][at] for at in rows] if left else rows)

    def _refuse_waves(self) -> None:
        wave, person = self._first.find("wave"), self._sources[self.roles["person"]][1]
        if wave is None or self.roles.keys() & {"order", "time"}:
            return
        people = self._distinct([person, wave])[person]
        if len(twice := people.filter(people.is_duplicated())):
            raise DataError(
                f"person {twice.min()!r} answered in several waves, which are not one sitting. "
                f'Choose one, as in where=pl.col("{wave}") == "1", or pass order="{wave}"'
            )

    def checked(self) -> Long:
        """These batches, without any copies of a row that are to be dropped."""
        self._refuse_waves()
        drop = self._request.drop_duplicates
        if not (self._known.has_copies if drop is None else drop):
            return self
        if "order" not in self.roles:
            raise DataError("drop_duplicates needs order=, to tell a copy from a second answer")
        frame = compacted(self, self.columns, ["item", "skill"])
        places = frame.select(pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
        self._distinct_rows = frame[places], places
        if copies := frame.height - len(places):
            message = f"{self._first.path}: {copies:,} rows repeat another row and count once"
            warnings.warn(message, stacklevel=3)
        return self
