"""Pictures of the checks. Each takes `ax` and returns its axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..assess.study import Study
from ..data.names import names_of, quoted
from ..diagnose.case import Answers, Selection, Subject, case_of
from ..diagnose.draws import Draws, require_draws, sample_prior
from ..diagnose.posterior_check import PosteriorCheck
from ..diagnose.predictive import PredictiveFit
from ..errors import ModelError
from ..runtime import Floats, whole
from ._axes import FAINT, ODD, PLAIN, axes_for, literal, wilson

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: The most names along an axis, and the most rows of a chart.
_MOST = 40


def _name_ticks(
    axis: Axis, names: Sequence[str], rotation: int = 0, starts: Sequence[int] = (0,)
) -> None:
    """Writes as many of the names as fit, once from each of the `starts`."""
    step = -(-len(names) * len(starts) // _MOST) or 1
    labels = [literal(name if len(name) <= 32 else name[:31] + "…") for name in names[::step]]
    places = [start + at for start in starts for at in range(0, len(names), step)]
    axis.set_ticks(places, labels * len(starts), rotation=rotation, fontsize=8)


def _rows(ax: Axes | None, names: Sequence[str]) -> Axes:
    """Axes with a named row for each of `names`, from the top."""
    ax = axes_for(ax, (6.4, 1.6 + 0.2 * len(names)))
    _name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _tested(table: pl.DataFrame, columns: set[str], source: str) -> pl.DataFrame:
    if not (isinstance(table, pl.DataFrame) and columns <= set(table.columns)):
        raise ModelError(f"expected the table of {source}")
    if table["z"].count() == 0:
        raise ModelError("nothing was tested, because there are too few answers")
    return table.drop_nulls("z")


def _ranked(scores: Floats, rows: int) -> Floats:
    """People from the highest mean score down, averaged into at most `rows` bands."""
    known = ~np.isnan(scores)
    filled = np.where(known, scores, 0)
    order = np.argsort(-filled.sum(axis=1) / known.sum(axis=1).clip(1), kind="stable")
    starts = np.unique(np.arange(rows) * len(order) // rows)
    sums, counts = (np.add.reduceat(own[order], starts, dtype=float) for own in (filled, known))
    return np.asarray(np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0))


def replicated_responses(
    model: Subject,
    responses: Answers = None,
    *,
    selection: Selection = None,
    rows: int = 100,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The real answers beside simulated ones: people by their mean score, items by theirs."""
    case = case_of(model, responses, None)
    twin = case.core.replicate(case.selection(selection), whole("seed", seed), case.run)
    items, rows = case.items, whole("rows", rows, 1)
    real = case.by_person(case.core.mean_scores(case.run), len(items))
    real = np.repeat(real, case.responses.weights.round().astype(np.intp), axis=0)
    made = twin.mean_scores(case.run).reshape(-1, len(items))[twin.people()]
    order = np.argsort(-_ranked(real, 1)[0], kind="stable")
    ax, gap = axes_for(ax, (9, 5)), max(1, len(items) // 12)
    for left, scores in ((0, real), (len(items) + gap, made)):
        extent = (left - 0.5, left + len(items) - 0.5, 100, 0)
        image = ax.imshow(
            _ranked(scores, rows)[:, order],
            "viridis",
            vmin=0,
            vmax=1,
            extent=extent,
            aspect="auto",
            interpolation="nearest",
        )
    _name_ticks(ax.xaxis, [items[at] for at in order], 90, (0, len(items) + gap))
    for middle, title in ((0.24, "Observed"), (0.76, "Replicated")):
        ax.text(middle, 1.02, title, transform=ax.transAxes, ha="center")
    ax.set(xlim=(-0.5, 2 * len(items) + gap - 0.5), ylabel="People, from the highest score (%)")
    ax.figure.colorbar(image, ax=ax, label="Mean score")
    return ax


def item_fit(table: pl.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The `z` of the 40 most doubtful items of `check_items`, with the flagged ones in red."""
    tested = _tested(table, {"item", "z", "flagged"}, "check_items")
    shown = tested.head(_MOST)
    ax = _rows(ax, shown["item"].to_list())
    ax.axvspan(-1.96, 1.96, color=FAINT, alpha=0.3, linewidth=0)
    colours = np.where(shown["flagged"], ODD, PLAIN)
    ax.barh(range(shown.height), shown["z"], height=0.6, color=colours)
    ax.set(xlabel="z (95% of fitting items lie in the band)")
    ax.set_title(f"Item fit: {tested['flagged'].sum()} of {tested.height} flagged")
    return ax


def residuals(table: pl.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The `z` of `check_pairs` among the 40 items of the worst pairs. Dots mark flags."""
    table = _tested(table, {"item", "other", "z", "flagged"}, "check_pairs")
    both = table.select("item", "other").to_numpy().ravel()
    names = sorted(pl.Series(both, dtype=pl.String).unique(maintain_order=True).head(_MOST))
    table = table.filter(pl.col("item").is_in(names), pl.col("other").is_in(names))
    x, y = (table[name].cast(pl.Enum(names)).to_physical().to_numpy() for name in ("item", "other"))
    matrix, flagged = np.full((len(names), len(names)), np.nan), table["flagged"].to_numpy()
    matrix[x, y] = matrix[y, x] = table["z"].to_numpy()
    ax, limit = axes_for(ax, (7, 6)), max(4, np.nanmax(np.abs(matrix)))
    image = ax.imshow(matrix, "RdBu_r", vmin=-limit, vmax=limit)
    marks = np.r_[x[flagged], y[flagged]], np.r_[y[flagged], x[flagged]]
    ax.scatter(*marks, s=18, color="white", edgecolors="black")
    _name_ticks(ax.xaxis, names, 90)
    _name_ticks(ax.yaxis, names)
    ax.set(title="Residual association", facecolor=FAINT)
    ax.figure.colorbar(image, ax=ax, label="z")
    return ax


def posterior_check(
    check: PosteriorCheck, statistic: str = "point_biserial", *, ax: Axes | None = None
) -> Axes:
    """The 40 most extreme observed values of a statistic, against 95% of their replicates."""
    table = check.table.filter(pl.col("statistic") == statistic).drop_nulls("p_value")
    if table.is_empty():
        known = check.table.drop_nulls("p_value")["statistic"].unique(maintain_order=True)
        raise ModelError(f"the check has no {statistic!r}; it has {quoted(known)}")
    extremity = (pl.col("p_value") - 0.5).abs()
    table = table.sort(extremity, descending=True, maintain_order=True).head(_MOST)
    name = pl.concat_str("item", "other", separator=", ", ignore_nulls=True)
    ax, places = _rows(ax, table.select(name).to_series().to_list()), range(table.height)
    ax.hlines(places, table["lower"], table["upper"], FAINT, linewidth=5, label="Replicated")
    colours = np.where(table["observed"].is_between(table["lower"], table["upper"]), PLAIN, ODD)
    ax.scatter(table["observed"], places, s=20, color=colours, zorder=3, label="Observed")
    ax.set(xlabel=statistic.replace("_", " "))
    if statistic == "odds_ratio":
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    _legend_above(ax)
    return ax


def _legend_above(ax: Axes) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def prior_and_posterior(
    draws: Draws, names: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The central 50% and 95% of the prior and the posterior of some of `draws.names`.

    By default, those of the first 40 parameters that are not fixed, the items' before the prior's.
    """
    require_draws(draws)
    places = {name: at for at, name in enumerate(draws.names)}
    if names is None:
        order = np.argsort(draws.fit.model.labels["is_prior"].to_numpy(), kind="stable")
        names = [draws.names[at] for at in order[np.ptp(draws.flat, axis=0)[order] > 0][:_MOST]]
    names = names_of(names, "names")
    if not names or not set(names) <= set(places):
        raise ModelError(f"names must be among {quoted(draws.names)}, got {quoted(names)}")
    ax, columns = _rows(ax, names), [places[name] for name in names]
    layers = (sample_prior(draws), "Prior", FAINT, -0.17), (draws, "Posterior", PLAIN, 0.17)
    for own, label, colour, shift in layers:
        ends = np.quantile(own.flat[:, columns], [0.025, 0.975, 0.25, 0.75], axis=0)
        rows = np.arange(len(names)) + shift
        ax.hlines(rows, ends[0], ends[1], colour, linewidth=1)
        ax.hlines(rows, ends[2], ends[3], colour, linewidth=4, label=label)
    ax.set(xlabel="Value (central 50% and 95%)")
    _legend_above(ax)
    return ax


def calibration(
    source: PredictiveFit | Study,
    bins: int = 10,
    *,
    item: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed against predicted, for the answers of `predictive_fit`, those to one `item`, or the
    mastery of a `design_study`.

    Bars are 95% Wilson intervals that take the cases as independent.
    """
    if isinstance(source, PredictiveFit):
        table, what = source.calibration(bins, item), "score"
    elif isinstance(source, Study) and item is None:
        table, what = source.calibration(bins), "mastery"
    else:
        raise ModelError("expected the result of predictive_fit or, without an item, design_study")
    predicted, observed, n = table.select("predicted", "observed", "n").to_numpy().T
    ax = axes_for(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], color=FAINT, linestyle="--")
    ax.vlines(predicted, *wilson(observed, n), PLAIN)
    ax.plot(predicted, observed, "o", color=PLAIN, markersize=4)
    ax.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}", aspect="equal")
    ax.set_title("Calibration" if item is None else f"Calibration of {literal(item)}")
    return ax
