"""What the core needs beside data: settings as JSON, seeds, threads and progress."""

import json
import math
import numbers
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError

type Floats = NDArray[np.float64]
type Progress = bool | Callable[[int], object] | None
type Run = tuple[int | None, Callable[[int], object] | None]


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


def run(threads: int | None) -> Run:
    return (None if threads is None else whole("threads", threads, 1), None)


@contextmanager
def running(threads: int | None, progress: Progress, unit: str = "passes") -> Iterator[Run]:
    """Like `run`, with progress. By default a terminal or notebook gets a bar after 2 seconds."""
    if callable(progress) or progress is False:
        yield run(threads)[0], progress or None
        return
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
        yield run(threads)[0], show
    finally:
        for bar in bars:
            bar.close()
