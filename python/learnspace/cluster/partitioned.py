"""Answers on a Dask cluster. Workers keep the patterns, and the optimiser runs on the client."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .. import _core
from ..data.codebook import Codebooks
from ..data.frames import is_frame, joined
from ..data.names import names_of, quoted
from ..data.people import People
from ..data.recoding import Recoding
from ..data.responses import Responses
from ..data.wide import Part
from ..errors import DataError
from ..files.opening import paths_of
from ..models.base import Model
from ..models.static import Distributed, Output, Pass, StaticModel
from ..runtime import Floats, Run, run, whole
from . import _sequences as sequences
from . import _worker as tasks
from .jobs import Cluster, Job

MAX_DEFAULT_SHARES = 64
_ONE_MACHINE = ("covariates", "sampling_weight", "replicate_weights")


def _listed(partitions: Any, cluster: Cluster) -> list[Any]:
    if hasattr(partitions, "to_delayed"):
        partitions = partitions.to_delayed()
    elif isinstance(partitions, str | os.PathLike) or is_frame(partitions):
        partitions = [partitions]
    listed: list[Any] = []
    for one in partitions:
        if isinstance(one, str | os.PathLike):
            listed += paths_of(one)
        else:
            listed.append(cluster.compute(one) if hasattr(one, "__dask_graph__") else one)
    if not listed:
        raise DataError("there are no partitions")
    return listed


def _added(passes: list[tuple[float, Floats]]) -> tuple[float, Floats]:
    """Adds in the order of the shares, whichever worker answered first."""
    log_likelihoods, counts = zip(*passes, strict=True)
    return sum(log_likelihoods), sum(counts[1:], counts[0].copy())


class Partitioned(Distributed):
    """Answers that stay on the workers of a Dask cluster. A model takes them as any others.

    Args:
        partitions: A glob or list of files that the workers can read, a Dask frame, or a list of
            frames (eager or lazy), of delayed frames or of futures of frames.
        items: As in `Responses`.
        person: As in `Responses`.
        client: A `distributed.Client`, by default the current one.
        shares: Into how many shares a log's people are dealt. Each must fit in a worker's memory.
            By default one for each partition, up to 64.
        threads: The threads of each worker process, by default one for each core.
        options: For files, those of `read_responses`. For frames, those of `Responses` or, if
            `item` is among them, of `Responses.from_long`. A person's rows may span partitions.
    """

    def __init__(
        self,
        partitions: Any,
        items: Iterable[object] | None = None,
        person: str | None = None,
        *,
        client: Any = None,
        shares: int | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        if refused := [name for name in _ONE_MACHINE if options.get(name)]:
            raise DataError(f"{refused[0]} needs the answers on one machine; use Responses")
        self._cluster = cluster = Cluster(client)
        listed = _listed(partitions, cluster)
        options |= {"items": None if items is None else names_of(items), "person": person}
        options = {name: value for name, value in options.items() if value is not None}
        loaded = [
            cluster.submit(tasks.load, one, at, options, threads) for at, one in enumerate(listed)
        ]
        kinds = set(cluster.gather(cluster.each(tasks.is_log, loaded)))
        if len(kinds) > 1:
            raise DataError("some partitions are logs and some are wide")
        self._n_partitions, self._of_log = len(listed), bool(kinds.pop())
        if self._of_log:
            n = (
                min(len(listed), MAX_DEFAULT_SHARES)
                if shares is None
                else whole("shares", shares, 1)
            )
            loaded = cluster.each(
                tasks.assemble, cluster.shuffle(loaded, tasks.by_person, n), threads
            )
        facts = cluster.gather(cluster.each(tasks.facts, loaded))
        self.codebooks = Codebooks(pair for one in facts for pair in one.codebooks.items())
        for at, one in enumerate(facts):
            absent = [item for item in self.codebooks if item not in one.codebooks]
            if absent and not self._of_log:
                raise DataError(f"partition {at} has no column for {quoted(absent)}")
        self._run, self.has_names = run(threads), facts[0].has_names
        filled = [share for share, one in zip(loaded, facts, strict=True) if one.n_people]
        self._shares, self._facts = filled or loaded[:1], facts
        self._people = People(sum(one.n_people for one in facts))

    @property
    def is_log(self) -> bool:
        return self._of_log

    @cached_property
    def parts(self) -> list[Part]:
        raise DataError(
            "this needs the answers on one machine; on a cluster there are fit, log_likelihood, "
            "standard_errors, score, mastery and predict"
        )

    def __getstate__(self) -> dict[str, Any]:
        raise DataError("answers on a cluster, and fits to them, cannot be pickled; use fit.save")

    def __copy__(self) -> Partitioned:
        other = Partitioned.__new__(Partitioned)
        vars(other).update(vars(self))
        return other

    def under(self, codebooks: Codebooks) -> Responses:
        """These answers as a model's codebooks would have read them."""
        truths = frozenset[str]().union(*(one.truths for one in self._facts))
        recoding = Recoding.between(self.codebooks, codebooks, truths, any_case=False)
        if recoding is None:
            return self
        other: Partitioned = copy.copy(self)
        other._shares = self._cluster.each(tasks.under, self._shares, codebooks)
        other._facts = self._cluster.gather(self._cluster.each(tasks.facts, other._shares))
        other.codebooks = recoding.after
        vars(other).pop("levels", None)
        return other

    def with_weights(self, weights: ArrayLike) -> Responses:
        raise DataError("other weights need the answers on one machine")

    def fingerprint(self, items: Iterable[str]) -> Floats:
        """`Fingerprint.answers` of the answers to these items."""
        jobs = self._cluster.each(tasks.fingerprint, self._shares, tuple(items))
        return sum(self._cluster.gather(jobs), np.zeros(2))

    def bound(self, model: StaticModel) -> Remote:
        bound = self._cluster.each(tasks.Bound, self._shares, model, self._run[0])
        return Remote(self._cluster, bound)

    def passes(self, model: Model) -> tuple[list[tuple[Pass, float]], float]:
        cluster = self._cluster
        bound = cluster.each(sequences.Sequences, self._shares, model, self._run[0])

        def one_pass(part: int, cells: Floats) -> tuple[float, Floats]:
            return _added(
                cluster.gather(cluster.each(sequences.Sequences.expect, bound, part, cells))
            )

        costs, people = zip(
            *cluster.gather(cluster.each(sequences.Sequences.extent, bound)), strict=True
        )
        parts = enumerate(np.sum(costs, axis=0).tolist())
        return [(partial(one_pass, part), cost) for part, cost in parts], sum(people)

    def held(self, make: Callable[[Responses], object]) -> Callable[..., list[Any]]:
        cluster = self._cluster
        made = cluster.each(tasks.applied, self._shares, make)
        return lambda function, *more: cluster.gather(cluster.each(function, made, *more))

    def excerpt(self) -> Responses:
        pieces = self._cluster.gather(self._cluster.each(sequences.excerpt, self._shares))
        return Responses.from_long(
            tasks.in_order([own.frame for own in pieces]), **pieces[0].options
        )

    def mapped(self, work: Callable[[Responses], pl.DataFrame], *, by_row: bool) -> pl.DataFrame:
        tables = self._cluster.each(sequences.tabulate, self._shares, work, by_row)
        return joined(self._cluster.gather(self._in_order(tables)))

    def _in_order(self, tables: list[Job]) -> list[Job]:
        """The rows of a log's shares, dealt back to the partitions that they came from."""
        dealt = self._cluster.shuffle(tables, tasks.by_origin, self._n_partitions)
        return self._cluster.each(tasks.in_order, dealt)

    def _tables(
        self, model: StaticModel | None, outputs: list[Output] | None
    ) -> Iterator[pl.DataFrame]:
        """The workers' rows for each person, fetched a partition at a time, in input order."""
        cluster = self._cluster
        tables = cluster.each(tasks.tabulate, self._shares, model, outputs, self._run[0])
        if self._of_log:
            tables = self._in_order(tables)
        first = 0
        while tables:
            table = cluster.gather([tables.pop(0)])[0]
            if outputs is None and not self.has_names:
                table = table.with_columns(pl.col("person") + first)
            first += table.height
            yield table

    def score_batches(self, model: StaticModel) -> Iterator[pl.DataFrame]:
        return self._tables(model, None)

    def expectations(self, model: StaticModel, outputs: list[Output]) -> Floats:
        return joined(self._tables(model, outputs)).to_numpy(order="c", writable=True)

    @property
    def people(self) -> pl.Series:
        """The people, in input order. Without a `person` column, their row numbers."""
        return joined(self._tables(None, None)).to_series(0)

    @property
    def weights(self) -> Floats:
        """Each person's weight."""
        return joined(self._tables(None, None)).to_series(1).to_numpy(writable=True)

    @property
    def n_patterns(self) -> int:
        """The distinct patterns of each share, added up."""
        return sum(one.n_patterns for one in self._facts)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups' names, if there is a `group` column."""
        return tuple(sorted({group for one in self._facts for group in one.groups}))


Distributed.of_dask = Partitioned


class Remote:
    """The `Data` of a model, over shares that are bound on the workers."""

    def __init__(self, cluster: Cluster, shares: list[Job]) -> None:
        self._cluster, self._shares = cluster, shares

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._cluster.gather(self._cluster.each(method, self._shares, *arguments))

    def _pass(self, cells: Floats) -> tuple[float, Floats]:
        return _added(self._ask(tasks.Bound.expect, cells))

    def expect(self, model: _core.Model, run: Run) -> tuple[float, Floats]:
        return self._pass(_core.cells_of(model))

    @cached_property
    def _irregularities(self) -> list[tuple[bool, str | None]]:
        return self._ask(tasks.Bound.irregularity)

    def has_repeats(self) -> bool:
        return any(repeats for repeats, _ in self._irregularities)

    def saturated(self) -> tuple[float | None, str | None]:
        if reasons := [found for found in self._irregularities if found[1] is not None]:
            return None, max(reasons)[1]
        merged = self._cluster.submit(tasks.saturated, self._shares)
        return self._cluster.gather([merged])[0], None

    def problem(
        self, model: _core.Model, method: str, constraints: str, smoothing: float
    ) -> _core.Problem:
        costs, people, answered = zip(*self._ask(tasks.Bound.extent), strict=True)
        extent = (sum(costs), sum(people), np.any(answered, axis=0).tolist())
        return _core.remote_problem(model, self._pass, extent, method, constraints, smoothing)
