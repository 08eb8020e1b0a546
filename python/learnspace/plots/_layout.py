"""Places for the nodes of a directed graph, in layers with few crossings."""

import numpy as np
from numpy.typing import NDArray

from ..runtime import Floats

SWEEPS = 12


def depths(n: int, edges: NDArray[np.intp]) -> NDArray[np.intp]:
    """The longest path up to each node."""
    layers = np.zeros(n, dtype=np.intp)
    for _ in range(n):
        before = layers.copy()
        np.maximum.at(layers, edges[:, 1], before[edges[:, 0]] + 1)
        if (layers == before).all():
            break
    return layers


def _layers(n: int, edges: NDArray[np.intp]) -> NDArray[np.intp]:
    """As `depths`, but a root stands just below its lowest dependent."""
    layers = depths(n, edges)
    lowest = np.full(n, n + 1)
    np.minimum.at(lowest, edges[:, 0], layers[edges[:, 1]])
    return np.where((layers == 0) & (lowest <= n), lowest - 1, layers)


def layered(n: int, edges: NDArray[np.intp]) -> Floats:
    """An x and a layer for each node. Neighbours in a layer lie at least 1 apart."""
    layers, x = _layers(n, edges), np.zeros(n)
    rows = [np.flatnonzero(layers == layer) for layer in np.unique(layers)]
    for row in rows:
        x[row] = np.arange(len(row)) - (len(row) - 1) / 2
    ends = np.concatenate([edges, edges[:, ::-1]])
    degrees = np.bincount(ends[:, 0], minlength=n)
    half = (max(map(len, rows)) - 1) / 2
    for sweep in range(SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            pull = np.bincount(ends[:, 0], x[ends[:, 1]], n)[row]
            wanted = (pull + 0.01 * x[row]) / (degrees[row] + 0.01)
            order, steps = np.argsort(wanted, kind="stable"), np.arange(len(row))
            # Pushing crowded nodes to the right and to the left, and taking the mean, parts them.
            slack = wanted[order] - steps
            slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
            x[row[order]] = slack.clip(-half, half - steps[-1]) + steps
    return np.column_stack([x, layers])
