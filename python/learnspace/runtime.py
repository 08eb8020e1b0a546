"""What the core needs beside data: settings as JSON, seeds, threads and progress."""

import json
import math
import numbers
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError
from .forks import guard_forks

type Floats = NDArray[np.float64]
type Progress = bool | Callable[[int], object] | None
type Run = tuple[int | None, Callable[[int], object] | None]

#: In a thread of `in_threads`, what tells it that its caller has given up.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)

guard_forks()


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} is not a number or a text")


def to_json(settings: object) -> str:
    try:
        return json.dumps(settings, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise ModelError(f"invalid settings: {error}") from None


def whole(name: str, value: object, least: int = 0) -> int:
    """`value` as an integer that the core can hold, or an error that names the argument."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**64:
        raise ModelError(f"{name} must be a whole number from {least} to 2**64 - 1, got {value!r}")
    return int(value)


def number(name: str, value: object) -> float:
    """`value` as a finite float, or an error that names the argument."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ModelError(f"{name} must be a number, got {value!r}")
    return float(value)


def flag(name: str, value: object) -> bool:
    """`value` as a boolean, or an error that names the argument."""
    if not (isinstance(value, numbers.Integral | np.bool_) and value in (0, 1)):
        raise ModelError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def run(threads: int | None, progress: Callable[[int], object] | None = None) -> Run:
    """How a job of the core runs."""
    size = None if threads is None else whole("threads", threads, 1)
    if (abandoned := _abandoned.get()) is None:
        return size, progress

    def watch(steps: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt
        if progress is not None and steps:
            progress(steps)

    watch(0)
    return size, watch


def in_threads[A, T](work: Callable[[A, int], T], tasks: Sequence[A], job: Run) -> list[T]:
    """The result of `work` on each task, given the threads that it may use.

    Only the main thread sees Ctrl-C, so the others are told when it or an error ends the call.
    """
    threads, report = job[0] or os.process_cpu_count() or 1, job[1]
    each = max(threads // max(len(tasks), 1), 1)
    abandoned, results = threading.Event(), list[T]()
    pool = ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,))
    try:
        for result in pool.map(lambda task: work(task, each), tasks, buffersize=4 * threads):
            results.append(result)
            if report is not None:
                report(len(results))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
    return results


@contextmanager
def running(threads: int | None, progress: Progress, unit: str = "passes") -> Iterator[Run]:
    """Like `run`, with progress. By default a terminal or notebook gets a bar after 2 seconds."""
    if callable(progress) or progress is False:
        yield run(threads, progress or None)
        return
    if progress is not None and not isinstance(progress, bool | np.bool_):
        raise ModelError(f"progress must be True, False or a function, got {progress!r}")
    bars: list[Any] = []
    start = time.monotonic()

    def show(steps: int) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if not bars and (progress or (watched and time.monotonic() - start > 2)):
            from tqdm.auto import tqdm

            bars.append(tqdm(unit=f" {unit}", leave=False))
        for bar in bars:
            bar.update(steps - bar.n)

    try:
        yield run(threads, show)
    finally:
        for bar in bars:
            bar.close()
