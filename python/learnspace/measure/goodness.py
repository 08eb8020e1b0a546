"""Fit as journals expect to see it: M2 for the model, and S-X² for each item."""

import math
from dataclasses import dataclass

import polars as pl

from .. import _core
from ..errors import ModelError
from ..runtime import Progress, running
from .subject import (
    Fitted,
    check_rate,
    design_effect,
    discoveries,
    is_local,
    is_static,
    refuse_covariates,
    static,
    statistics,
)

#: With fewer people for each possible pattern, a table of the patterns is sparse.
PEOPLE_A_CELL = 5


@dataclass(frozen=True)
class M2:
    """The fit of a model to the answers' one-way and two-way margins.

    Attributes:
        statistic: M2, which for partial credit is the variant called C2.
        df: The margins, less the parameters that they identify.
        p_value: The chance of a value at least as large, if the model holds.
        rmsea: The misfit for each person and degree of freedom. Up to 0.05 counts as close.
        rmsea_lower: The lower end of its 90% interval.
        rmsea_upper: The upper end.
        srmsr: The root mean square of the errors in the items' correlations.
    """

    statistic: float
    df: int
    p_value: float
    rmsea: float
    rmsea_lower: float
    rmsea_upper: float
    srmsr: float


def _statistics(fit: Fitted, name: str, threads: int | None) -> _core.Statistics:
    model = static(fit.model, name, "Use check_items and check_pairs")
    refuse_covariates(model, name)
    return statistics(model, fit.responses, threads)


def m2(fit: Fitted, threads: int | None, progress: Progress) -> M2:
    core, effect = _statistics(fit, "M2", threads), design_effect(fit.responses)
    with running(threads, progress, "steps") as job:
        statistic, df, srmsr = core.margin_fit(fit.problem, job)
    statistic, people = statistic / effect, fit.problem.n_people() / effect
    limits = (_core.noncentrality(statistic, df, chance) for chance in (0.05, 0.95))
    rmsea, lower, upper = (
        math.sqrt(misfit / (df * max(people - 1, 1)))
        for misfit in (max(statistic - df, 0), *limits)
    )
    p_value = _core.chi_squared_tail(statistic, df) or 0.0
    return M2(statistic, df, p_value, rmsea, lower, upper, srmsr)


def is_sparse(fit: Fitted) -> bool:
    cells: int = fit.model.n_possible_patterns() * max(len(fit.responses.groups), 1)
    return round(fit.problem.n_people()) < PEOPLE_A_CELL * cells


def m2_if_sparse(fit: Fitted, is_table: bool, threads: int | None, progress: Progress) -> M2 | None:
    """M2, unless the patterns fill a table well or M2 has no meaning for them."""
    if not (is_static(fit.model) and is_local(fit.responses)) or fit.data.has_repeats():
        return None
    if is_table and not is_sparse(fit):
        return None
    try:
        return m2(fit, threads, progress)
    except ModelError:
        if not is_table:
            raise
        return None


def item_fit(fit: Fitted, fdr: float, threads: int | None, progress: Progress) -> pl.DataFrame:
    check_rate(fdr)
    core, effect = _statistics(fit, "S-X2", threads), design_effect(fit.responses)
    with running(threads, progress, "steps") as job:
        found = core.score_fit(fit.problem, job)
    rows: list[tuple[object, ...]] = []
    for item, (n, weighted, df) in zip(fit.model.items, found, strict=True):
        statistic = weighted / effect
        if df < 1:
            rows.append((item, n, None, None, None, None))
            continue
        rmsea = math.sqrt(max(statistic - df, 0) / (df * max(n / effect - 1, 1)))
        rows.append((item, n, statistic, int(df), rmsea, _core.chi_squared_tail(statistic, df)))
    schema = {"item": str, "n": float, "statistic": float, "df": int, "rmsea": float}
    return discoveries(pl.DataFrame(rows, schema | {"p_value": float}, orient="row"), fdr)
