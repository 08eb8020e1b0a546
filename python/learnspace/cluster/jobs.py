"""Work on a Dask cluster that outlives the workers, and the scheduler's memory of it.

Dask makes a lost result again as long as the scheduler knows the task. `Client.restart` makes it
forget, so each result is kept here with its recipe.
"""

import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from operator import getitem
from types import ModuleType
from typing import Any

from ..errors import LearnspaceError, ModelError

#: The seconds for which a cluster may have no worker before work on it is given up.
PATIENCE = 120.0
#: How often one result is asked for again before that is given up.
MAX_RESTARTS = 10


def _distributed() -> ModuleType:
    try:
        import distributed
    except ImportError:
        raise ImportError("a cluster needs the dask extra: pip install distributed") from None
    return distributed


def _mapped(function: Callable[[Any], Any], kind: type, value: object) -> Any:
    """An argument, with the `function` applied to it or to its elements if they are of a `kind`."""
    if isinstance(value, list):
        return [function(one) if isinstance(one, kind) else one for one in value]
    return function(value) if isinstance(value, kind) else value


class _Recipe:
    """How a result is made. Unlike a `Job`, this does not keep it in a worker's memory."""

    def __init__(self, start: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self.start = start
        self.arguments = [_mapped(lambda job: job.recipe, Job, one) for one in arguments]
        self.job: Callable[[], Job | None] = lambda: None


class Job:
    """A result that stays on the cluster for as long as this is held."""

    def __init__(self, recipe: _Recipe) -> None:
        self.recipe, recipe.job = recipe, weakref.ref(self)
        #: A `distributed.Future`.
        self.future: Any = None


class Cluster:
    """The few ways in which a client is used."""

    def __init__(self, client: Any) -> None:
        distributed = _distributed()
        try:
            self.client = distributed.get_client() if client is None else client
        except ValueError:
            raise ModelError(
                "there is no cluster: start a distributed.Client, or pass client="
            ) from None
        #: Steps that were made again for one result, and that the next may need too.
        self._remade: list[Job] = []

    def _future(self, recipe: _Recipe) -> Any:
        """The future of a recipe, which is started if it never was, or has been forgotten."""
        if (job := recipe.job()) is None:
            self._remade.append(job := Job(recipe))
        if job.future is None or job.future.cancelled():
            arguments = (_mapped(self._future, _Recipe, one) for one in recipe.arguments)
            job.future = recipe.start(*arguments)
        return job.future

    def _start(self, start: Callable[..., Any], *arguments: object) -> Job:
        job = Job(_Recipe(start, arguments))
        try:
            self._future(job.recipe)
        except CancelledError:
            # The restart came just now, and `gather` will start the job.
            job.future = None
        return job

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self.client.submit(function, *arguments, pure=False)

    def submit(self, function: Callable[..., Any], *arguments: object) -> Job:
        """Calls a function on a worker. A `Job` among the arguments stands for its result."""
        return self._start(self._submit, function, *arguments)

    def compute(self, delayed: object) -> Job:
        """Computes a Dask collection."""
        return self._start(self.client.compute, delayed)

    def each(self, function: Callable[..., Any], jobs: list[Any], *more: object) -> list[Job]:
        """`submit` for each job, or for each list of jobs."""
        return [self.submit(function, job, *more) for job in jobs]

    def shuffle(self, jobs: list[Job], split: Callable[..., Any], n: int) -> list[list[Job]]:
        """For each of `n` places, the pieces that `split` deals to it from each job in turn."""
        dealt = self.each(split, jobs, n)
        return [self.each(getitem, dealt, at) for at in range(n)]

    def _wait(self, futures: list[Any]) -> None:
        """Without workers, Dask itself would wait for ever."""
        last_seen = time.monotonic()
        while not all(future.done() for future in futures):
            try:
                _distributed().wait(futures, timeout=min(PATIENCE, 5))
            except TimeoutError:
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > PATIENCE:
                    raise LearnspaceError(
                        f"the cluster has had no worker for {PATIENCE:g} seconds"
                    ) from None

    def gather(self, jobs: list[Job]) -> list[Any]:
        """The results in order."""
        for _ in range(MAX_RESTARTS + 1):
            try:
                futures = [self._future(job.recipe) for job in jobs]
                self._remade.clear()
                self._wait(futures)
                return list(self.client.gather(futures))
            except CancelledError as error:
                reason = error
        raise LearnspaceError(
            f"the cluster lost work that could not be done again ({reason}). Partitions that are "
            "futures do not outlive Client.restart; files, frames and delayed frames do"
        )
