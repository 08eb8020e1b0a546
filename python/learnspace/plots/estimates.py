"""Pictures of a fit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..data.frames import Frame, to_frame
from ..data.names import names_of, quoted
from ..errors import ModelError
from ..estimate.fit import Fit
from ._axes import MAX_ROW_LABELS, axes_for, literal, name_rows, rows_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEGEND = 10


def item_parameters(
    fit: Fit[Any] | Frame,
    parameters: Iterable[str] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each item's estimates with their intervals. A hollow mark has none, as on a boundary.

    Args:
        fit: A fit, or the table of its `standard_errors` or `bootstrap`.
        parameters: The kinds to show. By default a fit's that are not part of the prior, or a
            table's `slip` and `guess`.
    """
    if isinstance(fit, Fit):
        table = fit.standard_errors(level)
        usual = table.filter(~fit.model.labels["is_prior"])["parameter"]
    else:
        table = to_frame(fit, ["parameter", "item", "estimate", "lower", "upper"])
        usual = table["parameter"].filter(table["parameter"].is_in(["slip", "guess"]))
    table = table.drop_nulls("item")
    known = table["parameter"].unique(maintain_order=True).to_list()
    kinds = names_of(usual.unique(maintain_order=True) if parameters is None else parameters)
    if not kinds or set(kinds) - set(known):
        raise ModelError(f"parameters must be some of {quoted(known)}, got {quoted(kinds)}")
    table = table.filter(pl.col("parameter").is_in(kinds))
    items = table["item"].unique(maintain_order=True).to_list()
    ax, size = axes_for(ax, rows_size(len(items))), 5 if len(items) <= MAX_ROW_LABELS else 2
    for at, kind in enumerate(kinds):
        own, colour = table.filter(parameter=kind), f"C{at % 10}"
        rows = own["item"].cast(pl.Enum(items)).to_physical().to_numpy()
        y = rows + 0.5 * ((at + 0.5) / len(kinds) - 0.5)
        estimate, lower, upper = (own[name].to_numpy() for name in ("estimate", "lower", "upper"))
        bare = np.isnan(lower.astype(float))
        ax.hlines(y[~bare], lower[~bare], upper[~bare], colour, linewidth=size / 4)
        ax.plot(estimate[~bare], y[~bare], "o", color=colour, ms=size, label=literal(kind))
        ax.plot(estimate[bare], y[bare], "o", color=colour, ms=size, mfc="white")
    name_rows(ax, items)
    ax.set_xlabel("estimate")
    if len(kinds) <= MAX_LEGEND:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def convergence(fit: Fit[Any], *, ax: Axes | None = None) -> Axes:
    """How far each pass of the winning start was from its end, and where the other starts ended."""
    if not isinstance(fit, Fit):
        raise ModelError(f"expected a Fit, got {type(fit).__name__}")
    ax, best = axes_for(ax, (5.6, 3.4)), fit.trace.max()
    ax.plot(best - fit.trace, marker="." if len(fit.trace) < 50 else None, label="winning start")
    if len(fit.starts) > 1:
        gaps = np.maximum(best - fit.starts[np.isfinite(fit.starts)], 0)
        label = f"ends of {len(fit.starts)} starts"
        ax.plot(np.full(len(gaps), fit.n_iter), gaps, "<", alpha=0.5, label=label)
        ax.legend(frameon=False, loc="lower left")
    ax.set_yscale("symlog", linthresh=1e-3)
    ax.set_ylim(bottom=-2e-4)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="passes over the data", ylabel="log-likelihood below the best")
    ax.set_title("converged" if fit.converged else "not converged")
    return ax
