"""A graph of skills from their correlations (Almond et al., 2015, ch. 7)."""

import itertools
from collections.abc import Iterable

import numpy as np
import polars as pl

from ..data.frames import Frame, labels_of, to_frame
from ..data.names import names_of, quoted
from ..errors import DataError, ModelError
from ..runtime import Floats, number


def _matrix(correlations: Frame, skills: Iterable[object] | None) -> tuple[list[str], Floats]:
    frame = to_frame(correlations, None, None if skills is None else names_of(skills, "skills"))
    if frame.width > 1 and frame.dtypes[0] == pl.String:
        rows, frame = labels_of(frame.to_series(0)).to_list(), frame[:, 1:]
        if sorted(rows) != sorted(frame.columns):
            raise DataError(f"the rows are {quoted(rows)} and the columns {quoted(frame.columns)}")
        frame = frame[[rows.index(name) for name in frame.columns]]
    elif hasattr(correlations, "iloc") and set(names_of(correlations.index)) == set(frame.columns):
        frame = frame[[names_of(correlations.index).index(name) for name in frame.columns]]
    matrix = frame.cast(pl.Float64, strict=False).to_numpy()
    if frame.height != frame.width or not matrix.size or not np.isfinite(matrix).all():
        raise DataError(
            f"expected a square matrix of numbers without gaps, got {frame.height} rows for "
            f"{quoted(frame.columns)}"
        )
    if (odd := np.argwhere(~np.isclose(matrix, matrix.T, atol=1e-6))).size:
        pair = quoted(frame.columns[at] for at in odd[0])
        raise DataError(f"the matrix is not symmetric in {pair}")
    if (values := np.linalg.eigvalsh(matrix))[0] <= 1e-10 * abs(values[-1]):
        raise DataError(
            "the matrix is not positive definite: some skill is a combination of others, or the "
            "correlations contradict each other"
        )
    return frame.columns, matrix


def skill_graph(
    correlations: Frame, skills: Iterable[object] | None = None, *, threshold: float = 0.1
) -> pl.DataFrame:
    """Directed links for a network of skills, from the inverse of their correlation matrix.

    Two skills are linked if their partial correlation, given all others, reaches `threshold` in
    size. Correlations give no direction, so the links run along a maximum cardinality search from
    the first skill. Parents of one skill that lack a link get one, as a `fill_in`: without it the
    network could not hold the dependences that were found.

    Args:
        correlations: A square frame of correlations or covariances, whose first column may name
            the rows, or an array.
        skills: An array's names.

    Returns:
        `parent`, `skill`, `partial_correlation` and `fill_in`.
    """
    if not 0 <= number("threshold", threshold) <= 1:
        raise ModelError(f"threshold must be from 0 to 1, got {threshold!r}")
    names, matrix = _matrix(correlations, skills)
    inverse = np.linalg.inv((matrix + matrix.T) / 2)
    partial = -inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    found = np.abs(partial) >= threshold
    order, placed_neighbours = [], np.zeros(len(names))
    for _ in names:
        order.append(int(placed_neighbours.argmax()))
        placed_neighbours += found[order[-1]]
        placed_neighbours[order[-1]] = -np.inf
    linked = found[np.ix_(order, order)]
    for at in reversed(range(len(order))):
        parents = np.flatnonzero(linked[at, :at])
        linked[np.ix_(parents, parents)] = True
    pairs = (
        (order[one], order[other])
        for one, other in itertools.combinations(range(len(order)), 2)
        if linked[one, other]
    )
    return pl.DataFrame(
        [(names[a], names[b], partial[a, b], not found[a, b]) for a, b in pairs],
        {"parent": str, "skill": str, "partial_correlation": float, "fill_in": bool},
        orient="row",
    )
