"""What every benchmark uses. A benchmark is a file `bench_<name>.py` whose `run` yields rows.

A row is a `Row`, or texts under the file's own `COLUMNS`.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import learnspace as ls


@dataclass
class Row:
    """One piece of work, timed here and in a peer. Times are in seconds and memory in MB."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    memory: float | None = None
    their_memory: float | None = None
    note: str = ""


def duration(seconds):
    if seconds is None:
        return ""
    unit, scale = next(pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= pair[1])
    value = seconds / (scale or 1e-6)
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def timed(work, repeats=1):
    """The least time of some calls, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def _status(field):
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if field in line
    )
    return int(line.split()[1]) / 1024


def measured(work, repeats=1):
    """As `timed`, and then the peak memory above what the process held before. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    seconds, result = timed(work, repeats)
    return seconds, result, _status("VmHWM") - before


def alone(function, *arguments):
    """The result of a module-level function in a fresh process, where nothing is cached."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def step_time(model):
    """The median time to record an answer and pick the next question."""
    times = []
    for seed in range(50):
        test = ls.Assessment(model, seed=seed)
        question, steps, start = test.next_question(), 0, time.perf_counter()
        while question and steps < 10:
            test.record(question, (seed + steps) % 3 > 0)
            question, steps = test.next_question(), steps + 1
        times.append((time.perf_counter() - start) / steps)
    return statistics.median(times)
