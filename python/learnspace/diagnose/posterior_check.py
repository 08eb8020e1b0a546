"""Posterior predictive checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..data.names import names_of, quoted
from ..errors import ModelError
from ..runtime import Floats, Progress, running, to_json, whole
from .case import Selection, case_of, pair_names
from .draws import Draws, require_draws

STATISTICS = ("proportion_correct", "pearson", "point_biserial", "odds_ratio", "gddm")


@dataclass(frozen=True, eq=False)
class PosteriorCheck:
    """Statistics of the real answers beside those of replicates.

    Attributes:
        table: A row for each `statistic` and its `item` and `other` item, if it has them: the
            `observed` value, the median (`replicated`) and central 95% (`lower`, `upper`) of the
            replicates, and the share of replicates that are larger (`p_value`), with ties as half.
            A `p_value` near 0 or 1 is a misfit. What the answers leave undefined is null.
        observed: The values of the real answers, draws by rows of the table.
        replicated: The same for the replicates. Both are masked where undefined.
    """

    table: pl.DataFrame
    observed: Floats
    replicated: Floats


def _labels(statistic: str, items: tuple[str, ...]) -> pl.DataFrame:
    owners = {"item": pl.Series([None] if statistic == "gddm" else items, dtype=pl.String)}
    table = pl.DataFrame(pair_names(items) if statistic == "odds_ratio" else owners)
    other = "other" if "other" in table else pl.lit(None, pl.String).alias("other")
    return table.with_columns(statistic=pl.lit(statistic)).select("statistic", "item", other)


def _summary(observed: Floats, replicated: Floats) -> pl.DataFrame:
    gap = replicated - observed
    is_tie = np.abs(gap) <= 1e-12 * np.abs(observed)
    columns = {
        "observed": observed,
        "replicated": replicated,
        "p_value": np.where(is_tie, 0.5, (np.sign(gap) + 1) / 2),
    }
    values = pl.element().drop_nans()
    table = pl.DataFrame({name: pl.Series(own.T).arr.to_list() for name, own in columns.items()})
    table = table.select(pl.all().list.eval(values))

    def quantile(share: float) -> pl.Expr:
        return pl.col("replicated").list.eval(pl.element().quantile(share, "linear")).list.first()

    return table.select(
        observed=pl.col("observed").list.mean(),
        replicated=quantile(0.5),
        lower=quantile(0.025),
        upper=quantile(0.975),
        p_value=pl.col("p_value").list.mean(),
    )


def check_posterior(
    draws: Draws,
    statistics: Sequence[str] = STATISTICS,
    *,
    selection: Selection = None,
    n: int = 200,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> PosteriorCheck:
    """Simulates the fit's people again under `n` evenly spaced draws, and compares `statistics`.

    - `proportion_correct`: each item's mean score.
    - `pearson`: each item's mean squared Pearson residual, given the person's other answers.
    - `point_biserial`: each item's correlation with the mean score on the other items.
    - `odds_ratio`: that of each pair of items, with a half added to every cell.
    - `gddm`: the generalised dimensionality discrepancy, the mean absolute residual covariance of
      the pairs. It takes an inference for every answer, and so most of the time.

    Missing or repeated answers need a `selection`: `"fixed"` keeps each person's questions, and an
    `Assessment` is replayed. A model of learning needs `"fixed"`, which holds only if neither the
    questions nor the time of stopping depended on the answers.
    """
    require_draws(draws)
    statistics = names_of(statistics, "statistics")
    if not statistics or not set(statistics) <= set(STATISTICS):
        raise ModelError(f"statistics must be among {quoted(STATISTICS)}, got {statistics}")
    case, total = case_of(draws.fit, None, threads), len(draws.flat)
    chosen, n = case.selection(selection), min(whole("n", n, 1), total)
    used = np.ascontiguousarray(draws.flat[np.arange(n) * total // n])
    with running(threads, progress, "steps") as job:
        found = case.core.discrepancies(used, to_json(statistics), chosen, whole("seed", seed), job)
    observed, replicated = found.reshape(n, 2, -1).transpose(1, 0, 2)
    labels = pl.concat(_labels(statistic, case.items) for statistic in statistics)
    return PosteriorCheck(
        labels.hstack(_summary(observed, replicated)),
        np.ma.masked_invalid(observed),
        np.ma.masked_invalid(replicated),
    )
