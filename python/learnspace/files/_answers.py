"""Files of answers as clean batches, wide or long."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..data.categories import BINARY
from ..data.frames import Batches, compacted
from ..data.names import quoted
from ..data.responses import Categories, levels_of
from ..errors import DataError
from . import _cells, _dates
from ._cells import DONT_KNOW, ROW, Coding, key
from ._logs import Known
from ._table import Dialect, Table
from ._text import naming

#: The names under which a column of people is found unasked.
PEOPLE = ("person", "person_id", "id", "student", "student_id", "learner", "learner_id", "user_id")
_CODES = ". Say what a code means, as in missing=[9] or codes={2: 1}"
_COLUMNS = (
    f"{_CODES}; if this column is no item, pass items=, person= or weight=; if this row is no "
    "person's, such as a total, remove it or pass where="
)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_responses` that say what the columns and cells mean."""

    items: list[str] | None = None
    #: The column that the caller named for each role.
    roles: Mapping[str, str] = field(default_factory=dict)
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
        return {"categories": self.categories, "dont_know": dont_know}

    def wide_coding(self) -> Coding:
        """The meaning of cells, with advice that suits a column an item."""
        return Coding(self.codes, self.missing, self.dont_know, _COLUMNS)


class Files(Batches):
    """Tables with the same columns, one after another."""

    #: The cleaned column that has each role.
    roles: dict[str, str]

    def __init__(self, first: Table, others: Sequence[Path], request: Request) -> None:
        self._first, self._others, self._request = first, others, request

    def _tables(self) -> Iterator[Table]:
        yield self._first
        for path in self._others:
            yield Table(path, self._request.dialect)

    def _read(self, columns: Sequence[str]) -> Iterator[tuple[Table, pl.DataFrame]]:
        """Batches of the columns, under the names that they have in the first table."""
        columns = list(dict.fromkeys(columns))
        for table in self._tables():
            with naming(table.path):
                self._check(table)
                own = [table.column(name) for name in columns]
                for batch in table.batches(own, self._request.where):
                    named = {name: batch[at] for name, at in zip(columns, own, strict=True)}
                    yield table, pl.DataFrame({ROW: batch[ROW], **named})

    def _check(self, table: Table) -> None:
        """Refuses a table that does not go with the first."""

    def _cleaned(self, role: str, column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
        if role not in ("weight", "order"):
            return _cells.names(column, rows, required=role != "instance")
        parse = _cells.weights if role == "weight" else _cells.numbers
        return parse(column, rows, self._request.decimal, table.separator)


class Wide(Files):
    """A row a person and a column an item."""

    def __init__(self, first: Table, others: Sequence[Path], request: Request) -> None:
        super().__init__(first, others, request)
        roles = {role: first.column(name) for role, name in request.roles.items()}
        asked = {item: first.column(item) for item in request.items or []}
        person = first.find(*PEOPLE, "")
        if person is not None and person not in [*asked.values(), *roles.values()]:
            roles.setdefault("person", person)
        rest = {name: name for name in first.columns if name not in ("", *roles.values())}
        self._items = rest if request.items is None else asked
        self.items = list(self._items)
        self.roles = {role: name or role for role, name in roles.items()}
        self._sources = self._items | {name or role: name for role, name in roles.items()}
        self.columns = list(self._sources)

    def _check(self, table: Table) -> None:
        if self._request.items is None and (
            extra := [name for name in table.columns if name and not self._first.find(name)]
        ):
            raise DataError(f"{self._first.path} lacks the columns {quoted(extra)}; pass items=")

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        levels = levels_of(self.items, self._request.categories)
        coding, roles = self._request.wide_coding(), {n: role for role, n in self.roles.items()}
        for table, batch in self._read([self._sources[name] for name in columns]):
            with naming(table.path):
                cleaned = {
                    name: self._cleaned(roles[name], batch[self._sources[name]], batch[ROW], table)
                    if name in roles
                    else coding.answers(batch[self._sources[name]], batch[ROW], levels[name])
                    for name in columns
                }
            yield pl.DataFrame(cleaned)


class Long(Files):
    """A row an answer, or a row for each skill of an answer."""

    def __init__(
        self, first: Table, others: Sequence[Path], request: Request, known: Known
    ) -> None:
        given = {role: first.column(name) for role, name in request.roles.items()}
        if known.encoding and not request.dialect.encoding:
            request = replace(request, dialect=replace(request.dialect, encoding=known.encoding))
            first = first.recoded(request.dialect)
        super().__init__(first, others, request)
        usual = {
            "person": first.find(known.person, *PEOPLE) or known.person,
            "correct": known.correct,
            "order": first.find(*known.order),
            "skill": first.find(*known.skill),
            "instance": first.find(*known.instance),
        }
        self._sources = {
            role: first.column(n) for role, n in (usual | given).items() if n is not None
        }
        item = self._sources.pop("item", None)
        if item is None and known.item == ("item",) and not first.find("item"):
            item = self._sources.get("skill")
        self._item = list(map(first.column, known.item)) if item is None else [item]
        is_named = key(self._sources.get("skill", "")) == "skillname"
        self._joiner = None if is_named or "order" not in self._sources else known.joiner
        self._known = known
        self.roles = {role: role for role in (*self._sources, "item")}
        if self._sources["person"] not in ("", *self.roles):
            self.roles["person"] = self._sources["person"]
        self.columns = list(self.roles.values())

    @cached_property
    def _date_formats(self) -> list[str]:
        if self._request.date_format is not None:
            return [self._request.date_format]
        name = self._sources["order"]

        def cells() -> Iterator[pl.Series]:
            return (batch[name].drop_nulls().str.strip_chars() for _, batch in self._read([name]))

        return _dates.formats_of(next((some[0] for some in cells() if len(some)), ""), cells())

    def _items(self, batch: pl.DataFrame) -> pl.Series:
        parts = [_cells.names(batch[name], batch[ROW]) for name in self._item]
        items = pl.select(pl.concat_str(parts, separator=" / ")).to_series()
        if self._request.items is None:
            return items
        spelled = {key(item): item for item in self._request.items}
        exact = set(self._request.items)
        found = {one: one if one in exact else spelled.get(key(one)) for one in items.unique()}
        named = items.replace_strict(found, default=None, return_dtype=pl.String)
        _cells.refuse(items, batch[ROW], named.is_null(), "one of items=; choose rows with where=")
        return named

    def _clean(self, table: Table, batch: pl.DataFrame, coding: Coding) -> pl.DataFrame:
        rows, columns = batch[ROW], {"item": self._items(batch)}
        for role, name in self._sources.items():
            column = batch[name]
            if role == "correct":
                kinds = levels_of(self._request.categories or (), self._request.categories).values()
                levels = list(dict.fromkeys(level for own in (BINARY, *kinds) for level in own))
                columns[role] = coding.answers(column, rows, levels)
            elif role == "skill":
                skills = _cells.names(column, rows, required=False)
                columns[role] = pl.select(
                    pl.when(~_cells.is_blank(skills)).then(skills)
                ).to_series()
            elif role == "order" and column.dtype == pl.String and self._date_formats:
                columns[role] = _dates.parse(column, rows, self._date_formats)
            else:
                columns[role] = self._cleaned(role, column, rows, table)
        frame = pl.DataFrame(columns)
        if self._joiner is not None and "skill" in frame:
            skills_of = pl.col("skill").cast(pl.String).str.split(self._joiner)
            each = skills_of.list.eval(pl.element().str.strip_chars()).list.unique(
                maintain_order=True
            )
            frame = frame.with_columns(each).explode("skill", keep_nulls=True)
        return frame

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        request = self._request
        codes = {**dict.fromkeys(self._known.wrong, 0), **request.codes}
        coding = Coding(codes, request.missing, request.dont_know, _CODES)
        for table, batch in self._read([*self._item, *self._sources.values()]):
            with naming(table.path):
                cleaned = self._clean(table, batch, coding)
            named = {self.roles[column.name]: column for column in cleaned}
            yield pl.DataFrame({name: named[name] for name in columns})

    def checked(self) -> Batches | pl.DataFrame:
        """These batches or, if copies of a row are to be dropped, a frame without them."""
        drop = self._request.drop_duplicates
        if not (self._known.has_copies if drop is None else drop):
            return self
        if "order" not in self.roles:
            raise DataError("drop_duplicates needs order=, to tell a copy from a second answer")
        frame = compacted(self, self.columns, ["item", "skill"])
        distinct = frame.unique(maintain_order=True)
        if copies := frame.height - distinct.height:
            message = f"{self._first.path}: {copies:,} rows repeat another row and count once"
            warnings.warn(message, stacklevel=3)
        return distinct
