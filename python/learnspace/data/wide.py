"""A table with a row a person and a column an item, whole or batch by batch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from .. import _core
from ..errors import DataError
from ..runtime import Run
from .codebook import Codebooks, Codes
from .frames import Frame, batches_of, columns_of, joined, rows_from
from .people import About, People, Rows
from .recoding import Recoding


@dataclass(frozen=True)
class Part:
    """One group's patterns, and which of all the people it holds, if not all."""

    group: str | None
    core: _core.Responses
    rows: Rows | None


class Block(NamedTuple):
    """Some people, and a column of their categories for each item."""

    people: People
    columns: list[Codes]

    def columns_of(self, rows: Rows | None) -> list[Codes]:
        """The columns of some of the people, or of all."""
        return self.columns if rows is None else [column[rows] for column in self.columns]

    def parts(self, codebooks: Codebooks, run: Run) -> list[Part]:
        """Reduces each group's answers to patterns."""
        items, sizes = list(codebooks), [own.size for own in codebooks.values()]
        parts = []
        for name, rows in self.people.by_group():
            own, weights = self.columns_of(rows), self.people.weights_of(rows)
            core = _core.Responses.from_columns(items, sizes, own, weights, run)
            parts.append(Part(name, core, rows))
        return parts

    @classmethod
    def of_parts(cls, people: People, parts: list[Part], n_items: int, run: Run) -> Block:
        """The reverse of `parts`."""
        columns = np.empty((n_items, people.n), dtype=np.int8)
        for part in parts:
            columns[:, slice(None) if part.rows is None else part.rows] = part.core.columns(run)
        return cls(people, list(columns))

    def recoded(self, recoding: Recoding, first: int = 0) -> Block:
        """Under a model's codebooks. `first` is the number of the first row."""
        with rows_from(first):
            return Block(self.people, recoding.of_columns(self.columns))

    def add_to(self, checksums: defaultdict[int, _core.Checksum]) -> None:
        """Carries on a checksum for each column, so that the cuts between batches do not matter."""
        labels = (self.people.names, self.people.groups)
        hashes = (own.cast(pl.String).hash().to_numpy() for own in labels if own is not None)
        weights = () if self.people.weights is None else (self.people.weights,)
        for at, own in enumerate([*self.columns, *hashes, *weights]):
            checksums[at].add(own.view(np.uint8))


@dataclass(frozen=True)
class Layout:
    """What a wide table's columns mean."""

    codebooks: Codebooks
    dont_know: object
    person: str | None
    about: About

    @property
    def columns(self) -> list[str]:
        """The items, and then what describes the people."""
        return [
            *self.codebooks,
            *([] if self.person is None else [self.person]),
            *self.about.columns,
        ]

    def read(self, table: pl.DataFrame) -> tuple[Block, frozenset[str]]:
        """The table's answers, and the items whose column holds `True` and `False`."""
        cells = columns_of(table, list(self.codebooks))
        if len(self.codebooks.kinds) == 1 and self.dont_know is None:
            columns = next(iter(self.codebooks.kinds)).read_all(cells)
        else:
            pairs = zip(self.codebooks.values(), cells, strict=True)
            columns = [codebook.read_with(column, self.dont_know) for codebook, column in pairs]
        names = None if self.person is None else table[self.person].clone()
        truths = frozenset(column.name for column in cells if type(column.dtype) is pl.Boolean)
        return Block(People.read(table, self.about, names), columns), truths


class Stream:
    """A lazy table. It is read again whenever people must be told apart, and must not change."""

    def __init__(self, table: Frame, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self._checksums: list[int] | None = None
        self._recodings: tuple[Recoding, ...] = ()
        self.truths = frozenset[str]()

    def recoded(self, recoding: Recoding) -> Stream:
        """The same table under a model's codebooks."""
        other = Stream(self._table, self._layout)
        other._checksums, other._recodings = self._checksums, (*self._recodings, recoding)
        return other

    def _read(self) -> Iterator[Block]:
        first, running = 0, defaultdict[int, _core.Checksum](_core.Checksum)
        for table in batches_of(self._table, self._layout.columns):
            with rows_from(first):
                block, self.truths = self._layout.read(table)
            block.add_to(running)
            for recoding in self._recodings:
                block = block.recoded(recoding, first)
            yield block._replace(people=replace(block.people, first=first))
            first += table.height
        checksums = [own.value() for own in running.values()]
        if self._checksums not in (None, checksums):
            raise DataError("the table has changed since these responses were read; read it again")
        self._checksums = checksums

    def blocks(self) -> Iterator[Block]:
        """One or more batches, in order. A table that has changed is refused after the last."""
        try:
            yield from self._read()
        except OSError as error:
            if self._checksums is None:
                raise
            raise DataError(f"the table of these responses is gone: {error}") from None

    def whole(self) -> Block:
        """All the batches as one."""
        blocks = list(self.blocks())
        people = [block.people for block in blocks]

        def labels(pieces: list[pl.Series | None]) -> pl.Series | None:
            frames = [piece.to_frame() for piece in pieces if piece is not None]
            return joined(frames).to_series() if frames else None

        weights = [own.weights for own in people if own.weights is not None]
        everyone = People(
            sum(own.n for own in people),
            labels([own.names for own in people]),
            labels([own.groups for own in people]),
            np.concatenate(weights) if weights else None,
        )
        pieces = zip(*(block.columns for block in blocks), strict=True)
        return Block(everyone, list(map(np.concatenate, pieces)))

    def reduced(self, codebooks: Codebooks, run: Run) -> Block | tuple[int, list[Part]]:
        """The one batch that there is, or else the number of people and each group's patterns."""
        blocks = self.blocks()
        first, second = next(blocks), next(blocks, None)
        if second is None:
            return first
        sizes = [own.size for own in codebooks.values()]
        n_people = 0
        censuses = defaultdict[str | None, _core.Census](lambda: _core.Census([*codebooks], sizes))
        for block in chain([first, second], blocks):
            n_people += block.people.n
            for name, rows in block.people.by_group():
                censuses[name].add(block.columns_of(rows), block.people.weights_of(rows), run)
        names = sorted(censuses, key=str)
        return n_people, [Part(name, censuses[name].take(), None) for name in names]
