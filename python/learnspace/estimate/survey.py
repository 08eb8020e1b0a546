"""Errors from refits under other weights: a survey's replicates, or resamples of its people."""

from collections.abc import Iterator

import numpy as np

from ..data.responses import Responses
from ..errors import DataError
from ..runtime import Floats


def replicate_factor(weights: Floats, counts: Floats, replicates: Floats) -> float:
    """What the replicates' squared deviations are multiplied by.

    Every scheme is built so that one person's total has its own square as its variance. That gives
    1 for TIMSS's jackknife, 1/2 with two replicates a zone, 1/20 for PISA's 80 of Fay's, and 1/R
    for a bootstrap, so nobody has to name the scheme.
    """
    squares = np.square(replicates - weights[:, None]).sum(axis=1) @ (1 / counts)
    if not squares > 0:
        raise DataError("the replicate_weights all equal the sampling_weight, and show no error")
    return float(np.square(weights) @ (1 / counts) / squares)


def resampled_weights(responses: Responses, n: int, seed: int) -> Iterator[Floats]:
    """The weights of `n` resamples. A person is drawn as often whatever their sampling weight."""
    random, counts = np.random.default_rng(seed), responses.counts
    each = responses.weights / np.maximum(counts, 1)
    for _ in range(n):
        yield each * random.multinomial(round(counts.sum()), counts / counts.sum())
