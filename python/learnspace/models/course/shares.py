"""Fitting a course to a log in memory, in temporary files or on a cluster, with one result."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ... import _core
from ...data.frames import batches_of, column_names, dealt_by_person, joined, refuse_gaps, rows_from
from ...data.log import Roles
from ...data.responses import Responses
from ...runtime import Run
from ..static import Distributed
from .reading import Survey, course_columns, for_fitting, merged, survey, tallies
from .spec import GROUP, Spec

#: A lazy log of more rows than this is dealt into temporary files of about half as many.
STREAM_ROWS = 12_000_000

type Step = tuple[tuple[int, int], NDArray[np.float32], float]


@dataclass
class Share:
    """Some people's answers for the core. Moved to another worker, they are prepared again."""

    responses: Responses
    spec: Spec
    tallies: NDArray[np.uint64]
    threads: int | None
    course: _core.Course | None = None

    @cached_property
    def core(self) -> _core.CourseShare:
        return self.prepared(None)

    def prepared(self, spill: Path | None) -> _core.CourseShare:
        self.course = self.course or _core.Course(self.spec.to_json())
        columns = course_columns(self.spec, self.responses)
        return _core.CourseShare(self.course, columns, self.tallies, spill, (self.threads, None))

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name not in ("core", "course")}

    def __sizeof__(self) -> int:
        """Tells the scheduler that a step should come to the answers, and not they to it."""
        return 1 << 24

    def count_steps(self, n_answers: float) -> bytes:
        return self.core.count_steps(n_answers)

    def gradient(self, step: Step) -> tuple[NDArray[np.float32], list[float]]:
        share = self.core
        assert self.course is not None
        # An array that came over the wire may lie at any address.
        aligned = (step[0], step[1].copy(), step[2])
        return _core.course_gradient(self.course, share, aligned, (self.threads, None))


def is_large(log: object) -> bool:
    return isinstance(log, pl.LazyFrame) and log.select(pl.len()).collect().item() > STREAM_ROWS


def _dealt(log: pl.LazyFrame, spec: Spec, folder: Path) -> list[list[Path]]:
    """Writes a log in one pass as files of people, each in the log's order."""
    n = 2 * log.select(pl.len()).collect().item() // STREAM_ROWS + 1
    present, first, files = column_names(log), 0, [list[Path]() for _ in range(n)]
    has_groups = GROUP in present and bool(spec.levels_of(GROUP).names)
    columns = Roles("person", "item", "correct").columns(
        present, [*spec.columns, *[GROUP] * has_groups]
    )
    for batch in batches_of(log, columns):
        with rows_from(first):
            refuse_gaps(batch["person"])
        for at, part in enumerate(dealt_by_person(batch, "person", n)):
            if part.height:
                files[at].append(folder / f"{at}-{first}.arrow")
                part.write_ipc(files[at][-1], compression="lz4")
        first += batch.height
    return [own for own in files if own]


def fit_course(
    course: _core.Course,
    spec: Spec,
    log: Responses | pl.LazyFrame,
    read: Callable[[pl.DataFrame], Responses],
    options: tuple[int | None, int],
    job: Run,
) -> tuple[dict[str, Any], Survey]:
    """What the core found, and what the log showed. `read` takes a part of a lazy log."""
    with tempfile.TemporaryDirectory(prefix="learnspace-") as folder:
        files = _dealt(log, spec, Path(folder)) if isinstance(log, pl.LazyFrame) else []

        def parts() -> Iterator[Responses]:
            if isinstance(log, Responses):
                yield log
            for own in files:
                yield read(joined(map(pl.read_ipc, own)))

        if isinstance(log, Distributed):
            found = merged(log.held(partial(survey, spec=spec))(copy.copy))
        else:
            found = merged([survey(part, spec) for part in parts()])
        spec, n_answers = for_fitting(spec, found), float(found.questions["answers"].sum())
        course = course.revised(spec.to_json())
        share = partial(Share, tallies=tallies(found.questions, "item", spec.items), threads=job[0])
        source: object
        if isinstance(log, Distributed):
            if spec.learning:
                counted = log.held(partial(share, spec=spec))(Share.count_steps, n_answers)
                course = course.with_steps(counted, n_answers)
            source = partial(_summed, log.held(partial(share, spec=Spec.of_json(course.spec()))))
        else:
            source = shares = [
                share(part, spec, course=course).prepared(
                    Path(folder, f"{at}.rows") if files else None
                )
                for at, part in enumerate(parts())
            ]
            if spec.learning:
                course = course.with_steps(
                    [own.count_steps(n_answers) for own in shares], n_answers
                )
        extent = (n_answers, tallies(found.questions, "skills", spec.skills).tolist())
        return _core.fit_course(course, source, extent, options, job), found


def _summed(ask: Callable[..., list[Any]], step: Step) -> tuple[NDArray[np.float32], list[float]]:
    """Adds in the order of the shares, whichever worker answers first."""
    gradients, totals = zip(*ask(Share.gradient, step), strict=True)
    return np.sum(gradients, axis=0), np.sum(totals, axis=0).tolist()
