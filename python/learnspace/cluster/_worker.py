"""What a worker of a cluster does with its partitions. Nothing here knows of Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from .. import _core
from ..data.codebook import Codebooks, codebooks_of
from ..data.frames import (
    Frame,
    column_names,
    dealt_by_person,
    joined,
    refuse_first,
    split,
    to_frame,
)
from ..data.log import Roles
from ..data.people import column_list
from ..data.responses import Responses
from ..files.opening import naming
from ..files.responses import open_answers, request_of
from ..models.static import Output, StaticModel
from ..runtime import Floats, Run, run

#: The columns that say where a log's row came from.
PARTITION, PLACE = "\x1fpartition", "\x1fplace"
Options = dict[str, Any]


@dataclass(frozen=True)
class Rows:
    """Some rows of a log, and the arguments of `Responses.from_long` for them."""

    frame: pl.DataFrame
    options: Options


@dataclass(frozen=True)
class Share:
    """Some people with all their answers and, for a log, where each first appeared."""

    responses: Responses
    origins: pl.DataFrame | None = None
    #: For a log, where each row came from.
    rows: Rows | None = None


@dataclass(frozen=True)
class Facts:
    """What the client is told of a share."""

    codebooks: Codebooks
    truths: frozenset[str]
    groups: tuple[str, ...]
    n_people: int
    n_patterns: int
    has_names: bool


def load(partition: Frame, at: int, options: Options, threads: int | None) -> Share | Rows:
    """A wide partition's patterns, or a log's rows."""
    name = partition if isinstance(partition, Path) else f"partition {at}"
    with naming(name):
        if isinstance(partition, Path):
            rest = dict(options)
            format, request = rest.pop("format", None), request_of(rest.pop("items", None), rest)
            partition, options = open_answers([partition], format, request)
        if "item" not in options:
            return Share(Responses(partition, **options, threads=threads))
        options = {"person": "person", "correct": "correct"} | options
        roles = Roles(**{role: options[role] for role in Roles._fields if role in options})
        further = [column_list(name, options.get(name)) for name in ("covariates", "keep")]
        frame = to_frame(partition, roles.columns(column_names(partition), chain(*further)))
        people = frame[options["person"]]
        refuse_first(people, people.is_null(), "a value in every row")
        return Rows(
            frame.with_row_index(PLACE).with_columns(pl.lit(at, pl.UInt32).alias(PARTITION)),
            options,
        )


def is_log(loaded: Share | Rows) -> bool:
    """Whether a partition's people may have rows in others."""
    return isinstance(loaded, Rows)


def by_person(rows: Rows, n: int) -> list[Rows]:
    """The rows of each of `n` shares."""
    return [
        Rows(part, rows.options) for part in dealt_by_person(rows.frame, rows.options["person"], n)
    ]


def applied[T](share: Share, work: Callable[[Responses], T]) -> T:
    return work(share.responses)


def assemble(pieces: list[Rows], threads: int | None) -> Share:
    """The share of the people whose rows these are."""
    filled = [piece for piece in pieces if piece.frame.height] or pieces[:1]
    options, columns = filled[0].options, filled[0].frame.columns
    with naming("the partitions"):
        frame = joined(
            piece.frame.rename(dict(zip(piece.frame.columns, columns, strict=False)))
            for piece in filled
        )
    origins = frame.select(PARTITION, PLACE).filter(frame[options["person"]].is_first_distinct())
    # One share may lack every item that `categories` names.
    options = options | {"categories": codebooks_of(options.get("categories"))}
    rows = Rows(frame.select(PARTITION, PLACE), options)
    return Share(Responses.from_long(frame, **options, threads=threads), origins, rows)


def under(share: Share, codebooks: Codebooks) -> Share:
    """A share as a model's codebooks would have read it."""
    return Share(share.responses.under(codebooks), share.origins, share.rows)


def fingerprint(share: Share, items: tuple[str, ...]) -> Floats:
    """A share's part of the fingerprint."""
    return share.responses.fingerprint(items)


def facts(share: Share) -> Facts:
    """A share's items, groups and size."""
    own = share.responses
    return Facts(own.codebooks, own.truths, own.groups, own.n_people, own.n_patterns, own.has_names)


class Bound:
    """A share's patterns, ready for passes. Moved to another worker, they are bound again."""

    def __init__(self, share: Share, model: StaticModel, threads: int | None) -> None:
        self.model, self.run = model, run(threads)
        self.data = model.bind_here(share.responses, self.run)
        self.parts: list[tuple[int, _core.Responses]] = _core.patterns_of(self.data)

    @cached_property
    def data(self) -> _core.Data:
        """The patterns in the model's engine."""
        return _core.Data(self.model.core, self.parts, self.run)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"}

    def __sizeof__(self) -> int:
        """Tells the scheduler that a pass should come to the patterns, and not they to it."""
        return (1 << 20) + 64 * sum(core.n_patterns() for _, core in self.parts)

    def expect(self, cells: Floats) -> tuple[float, Floats]:
        """The log-likelihood and the expected counts."""
        # An array that came over the wire may lie at any address.
        return _core.expect_at(self.model.core, self.data, cells.copy(), self.run)

    def extent(self) -> tuple[float, float, list[bool]]:
        """The cycles of a pass, the people by weight, and whether each item was answered."""
        return _core.extent_of(self.data)

    def irregularity(self) -> tuple[bool, str | None]:
        """Whether answers are repeated, and why they are no contingency table, if they are not."""
        return self.data.has_repeats(), self.data.saturated()[1]


def saturated(shares: list[Bound]) -> float | None:
    """The saturated log-likelihood, for which equal patterns of all shares must meet."""
    job: Run = shares[0].run
    piles: dict[int, list[_core.Responses]] = {}
    for group, core in (part for share in shares for part in share.parts):
        piles.setdefault(group, []).append(core)
    parts = [(group, _core.Responses.merge(pile, job)) for group, pile in sorted(piles.items())]
    return _core.Data(shares[0].model.core, parts, job).saturated()[0]


def tabulate(
    share: Share, model: StaticModel | None, outputs: list[Output] | None, threads: int | None
) -> pl.DataFrame:
    """A row a person: their expectations of `outputs`, else their score, else name and weight."""
    own = share.responses
    if model is None:
        table = pl.DataFrame([own.people, pl.Series("\x1fweight", own.weights)])
    elif outputs is None:
        table = model.score(own, threads=threads)
    else:
        table = pl.DataFrame(model.expectations(own, outputs, threads), orient="row")
    return table if share.origins is None else table.hstack(share.origins)


def by_origin(table: pl.DataFrame, n: int) -> list[pl.DataFrame]:
    """Deals people back to the partitions in which they first appeared."""
    return split(table, table[PARTITION], n)


def in_order(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Rows or people, in the order in which they first appeared."""
    return joined(tables).sort(PARTITION, PLACE).drop(PARTITION, PLACE)
