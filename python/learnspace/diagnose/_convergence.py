"""Rank-normalised split R-hat and effective sample sizes, as ArviZ defines them.

Arrays are parameters by chains by draws.
"""

from statistics import NormalDist

import numpy as np
import polars as pl

from ..runtime import Floats


def _halves(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    n = draws[0].size
    ranks = pl.DataFrame(draws.reshape(-1, n).T, orient="row").select(pl.all().rank()).to_numpy()
    # Ties make ranks of a half.
    shares = (np.arange(2, 2 * n + 1) / 2 - 3 / 8) / (n + 1 / 4)
    scores = np.array([NormalDist().inv_cdf(share) for share in shares.tolist()])
    return np.asarray(scores[(2 * ranks.T).astype(np.intp) - 2].reshape(draws.shape))


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of that over all."""
    n, within = draws.shape[2], draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (n - 1) / n + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: Floats) -> Floats:
    within, overall = _variances(_normal_scores(draws))
    return np.sqrt(overall / within)


def _ess(draws: Floats) -> Floats:
    """With Geyer's initial monotone sequence of sums of two autocorrelations."""
    n, total = draws.shape[2], draws[0].size
    spectrum = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * n)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=1))[:, :n] / n
    within, overall = _variances(draws)
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1
    pairs = correlation[:, : (n - 1) // 2 * 2].reshape(len(draws), -1, 2).sum(axis=2)
    pairs[:, -1] = 0
    sums = np.minimum.accumulate(pairs.clip(0), axis=1)
    beyond = correlation[np.arange(len(draws)), 2 * np.count_nonzero(sums > 0, axis=1)].clip(0)
    return np.asarray(total / np.maximum(2 * sums.sum(axis=1) - 1 + beyond, 1 / np.log10(total)))


def diagnose(draws: Floats) -> pl.DataFrame:
    """`ess_bulk`, `ess_tail` and `r_hat`, which are null for a parameter that never moves."""
    tables = []
    for block in np.array_split(draws, 1 + min(draws.size // 2_000_000, len(draws) - 1)):
        halves = _halves(block)
        low, high = np.quantile(block, [0.05, 0.95], axis=(1, 2), keepdims=True)
        folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        with np.errstate(invalid="ignore", divide="ignore"):
            tails = (_ess((halves <= limit).astype(float)) for limit in (low, high))
            columns = {
                "ess_bulk": _ess(_normal_scores(halves)),
                "ess_tail": np.minimum(*tails),
                "r_hat": np.fmax(_r_hat(halves), _r_hat(folded)),
            }
        moves = pl.Series(np.ptp(block, axis=(1, 2)) > 0)
        tables.append(pl.DataFrame(columns).select(pl.when(moves).then(pl.all().fill_nan(None))))
    return pl.concat(tables)
