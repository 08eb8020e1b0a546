"""Pictures of what a test measures: its items, its precision and its people."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ..data.frames import Frame, to_frame
from ..data.names import names_of, quoted
from ..diagnose.case import case_of
from ..errors import ModelError
from ..estimate.fit import Fit
from ..measure.scores import traits_of
from ..models.network import Network
from ..runtime import Floats, whole
from ._axes import FAINT, ODD, PLAIN, axes_for, literal, name_rows, rows_size, shades, short, wilson

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS, MAX_CURVES, MAX_SKILLS = 20, 10, 40
#: The height of a row of the map, in standard deviations, and the characters that fit in it.
ROW_HEIGHT, ROW_LETTERS = 0.25, 60
#: Each person is placed by this many draws of the trait, and an item's share needs so many answers.
DRAWS, MIN_ANSWERS = 5, 5
#: The standard errors that may be marked beside the information.
ERRORS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1, 2)


def _chosen(argument: str, given: Iterable[object], known: Iterable[str]) -> list[str]:
    names, known = names_of(given, argument), list(known)
    if not names or not set(names) <= set(known):
        raise ModelError(f"{argument} must be some of {quoted(known)}, got {quoted(names)}")
    return names


def _trait(fit: Fit[Any], trait: str | None) -> str:
    """The trait that is meant."""
    if not isinstance(fit, Fit):
        raise ModelError(f"fit must be a Fit, got {type(fit).__name__}")
    traits = traits_of(fit.model) if isinstance(fit.model, Network) else []
    if not traits:
        raise ModelError("this picture needs a model with a trait; for skills, use class_skills")
    if trait not in (None, *traits) or (trait is None and len(traits) > 1):
        raise ModelError(f"trait must be one of {quoted(traits)}, got {trait!r}")
    return trait or traits[0]


def _curves(model: Network, trait: str) -> tuple[Floats, Floats]:
    """The trait's grid, and each item's expected score there, from 0 to 1."""
    points, group = model.variables[trait], next(iter(model.groups), None)
    given: list[dict[str, Floats]] = []

    def chances(item: str) -> Floats:
        if model.parents(item) == (trait,):
            return model.table(item)
        if not given:
            given.extend(model.posterior({trait: point}, group=group) for point in points)
        return np.array([posterior[item] for posterior in given])

    curves = [(own := chances(item)) @ np.linspace(0, 1, own.shape[1]) for item in model.items]
    return model.traits[trait], np.array(curves)


def _draws(fit: Fit[Any], trait: str, seed: int) -> Floats:
    """People by draws. Unlike posterior means, these are not shrunk towards the middle."""
    return (
        fit.plausible_values(fit.responses, DRAWS, seed=seed)[trait].to_numpy().reshape(-1, DRAWS)
    )


def _shares(
    fit: Fit[Any], draws: Floats, on_grid: Floats, curves: Floats, bins: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Bins by items: the answers, their people's mean trait, and their mean and expected score."""
    case, weights = case_of(fit, None, None), fit.responses.weights
    by_pattern = case.core.mean_scores(case.run).reshape(-1, len(curves))
    edges = np.quantile(draws, np.linspace(0, 1, bins + 1)[1:-1])
    places = np.searchsorted(edges, draws) * len(by_pattern) + case.patterns[:, None]

    def by_bin(values: Floats) -> Floats:
        each = np.broadcast_to(values * weights[:, None] / DRAWS, draws.shape)
        return np.bincount(places.ravel(), each.ravel(), bins * len(by_pattern)).reshape(bins, -1)

    people, answered = by_bin(np.ones(1)), ~np.isnan(by_pattern)
    n = people @ answered
    divisor = np.where(n >= MIN_ANSWERS, n, np.nan)
    x, observed = by_bin(draws) @ answered / divisor, people @ np.nan_to_num(by_pattern) / divisor
    # A curve bends within a bin, so it is averaged over the bin's spread.
    spread = np.sqrt((by_bin(draws**2) @ answered / divisor - x**2).clip(0))
    ends = np.array([x - spread, x + spread])
    expected = [
        np.interp(ends[..., at], on_grid, own).mean(axis=0) for at, own in enumerate(curves)
    ]
    return n, x, observed, np.transpose(expected)


def item_curves(
    fit: Fit[Any],
    items: Iterable[object] | None = None,
    *,
    trait: str | None = None,
    bins: int = 10,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each item's expected score along a trait, against the observed shares, in a panel each.

    People are put in equally full `bins` by draws of their trait. The bars are 95% Wilson
    intervals, red where they miss the curve. The panels are the result's `child_axes`.

    Args:
        fit: A fit of a model with a trait.
        items: Those to draw. By default all, or the 20 whose shares lie furthest from their curves.
        trait: Which, if the model has several.
    """
    trait = _trait(fit, trait)
    known = list(fit.model.items)
    shown = None if items is None else list(map(known.index, _chosen("items", items, known)))
    grid, curves = _curves(fit.model, trait)
    n, x, observed, expected = _shares(
        fit, _draws(fit, trait, seed), grid, curves, whole("bins", bins, 1)
    )
    if shown is None:
        misfit = np.nansum(
            n * (observed - expected) ** 2 / (expected * (1 - expected) + 0.01), axis=0
        )
        worst = np.argsort(-misfit, kind="stable")[:MAX_PANELS].tolist()
        shown = worst if len(known) > MAX_PANELS else sorted(worst)
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    ax = axes_for(ax, (max(4.8, 0.8 + 2 * across), max(3.6, 1 + 1.6 * down)))
    reach = max(3, np.nanmax(abs(x), initial=0) + 0.3)
    for place, item in enumerate(shown):
        row, column = divmod(place, across)
        panel = ax.inset_axes((column / across, 1 - (row + 1) / down, 0.92 / across, 0.82 / down))
        lower, upper = wilson(observed[:, item], n[:, item])
        colours = np.where((expected[:, item] < lower) | (expected[:, item] > upper), ODD, PLAIN)
        panel.plot(grid, curves[item], color="black", linewidth=1)
        panel.vlines(x[:, item], lower, upper, colours.tolist(), linewidth=1)
        panel.scatter(x[:, item], observed[:, item], s=10, c=colours, zorder=3)
        panel.set(xlim=(-reach, reach), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
        panel.set_title(short(known[item]), fontsize=8, pad=2)
        is_lowest = place + across >= len(shown)
        panel.tick_params(labelsize=7, labelleft=not column, labelbottom=is_lowest)
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel(literal(trait), labelpad=20)
    ax.set_ylabel("mean score: expected (line) and observed", labelpad=24)
    if items is None and len(known) > MAX_PANELS:
        ax.set_title(f"the {MAX_PANELS} of {len(known)} items that lie furthest from their curves")
    return ax


def information(
    fit: Fit[Any],
    items: Iterable[object] | None = None,
    *,
    trait: str | None = None,
    at: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The test's information along a trait, with the standard error that it stands for.

    Args:
        fit: A fit of a model with a trait.
        items: Items whose own information is drawn instead.
        trait: Which, if the model has several.
        at: The values of the trait. By default from -4 to 4.
    """
    trait = _trait(fit, trait)
    table = fit.information(np.linspace(-4, 4, 81) if at is None else at).filter(trait=trait)
    names = None if items is None else _chosen("items", items, fit.model.items)
    x, test, *own = table.sort("ability").drop("trait").to_numpy().T
    ax, by_item = axes_for(ax, (6.4, 3.8)), dict(zip(fit.model.items, own, strict=True))
    if names is None:
        ax.fill_between(x, test, color=PLAIN, alpha=0.12, linewidth=0)
        ax.plot(x, test, color=PLAIN)
        top = 1.05 * test.max() or 1
        errors = [error for error in ERRORS if top / 15 < error**-2 < top]
        ax.set_ylim(0, top)
        side = ax.secondary_yaxis("right", ylabel="standard error")
        side.set_yticks([error**-2 for error in errors], [f"{error:g}" for error in errors])
    else:
        # Of more curves than there are colours, the highest are named.
        named = sorted(names, key=lambda name: -by_item[name].max())[:MAX_CURVES]
        lines = [ax.plot(x, by_item[name], zorder=3)[0] for name in named]
        for name in (name for name in names if name not in named):
            ax.plot(x, by_item[name], color=FAINT, linewidth=0.6)
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(lines, map(short, named), frameon=False, fontsize=8, **place)
        ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.set(xlabel=literal(trait), ylabel=f"{'test' if names is None else 'item'} information")
    return ax


def _listed(names: list[str]) -> str:
    """As many names as fit in a row, and the number of the others."""
    fitting = int((np.cumsum([len(name) + 2 for name in names]) <= ROW_LETTERS).sum())
    more = f" +{len(names) - fitting}" if fitting < len(names) else ""
    return ", ".join(names[:fitting]) + more


def people_and_items(
    fit: Fit[Any], *, trait: str | None = None, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """A Wright map: the people's spread on a trait, beside where each item gives half its score.

    Items whose half lies past the trait's grid stand in its end rows, and those that do not rise
    with the trait are counted in the title. People are placed by draws of their trait.
    """
    trait = _trait(fit, trait)
    (grid, curves), draws = _curves(fit.model, trait), _draws(fit, trait, seed)
    rises = curves[:, -1] > curves[:, 0] + 1e-6
    halves = np.array([np.interp(0.5, np.maximum.accumulate(own), grid) for own in curves[rises]])
    names = [short(name) for name in np.array(fit.model.items)[rises]]
    item_rows, people_rows = (
        np.rint(own / ROW_HEIGHT).astype(int) for own in (halves, draws.ravel())
    )
    low = int(item_rows.min(initial=people_rows.min()))
    people = np.bincount(people_rows - low, np.repeat(fit.responses.weights, DRAWS))
    counts = np.bincount(item_rows - low)
    ax = axes_for(ax, (8, 6.4))
    sides = (-0.5 * people / people.max(), PLAIN, 1), (counts / counts.max(initial=1), ODD, 0.18)
    for heights, colour, alpha in sides:
        y = (low + np.arange(len(heights))) * ROW_HEIGHT
        ax.barh(y, heights, 0.9 * ROW_HEIGHT, color=colour, alpha=alpha)
    for row in np.unique(item_rows):
        own = [names[at] for at in np.flatnonzero(item_rows == row)]
        ax.text(0.015, row * ROW_HEIGHT, _listed(own), va="center", fontsize=8, clip_on=True)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlim=(-0.55, 1.05), ylabel=literal(trait))
    ax.set_xticks([-0.25, 0.5], [f"{fit.responses.n_people:,} people", f"{len(names):,} items"])
    ax.tick_params(axis="x", length=0)
    ax.margins(y=0.01)
    if not rises.all():
        ax.set_title(f"not shown: {(~rises).sum():,} of the items, which do not rise", fontsize=9)
    return ax


def _is_mastery(column: pl.Series, report: pl.DataFrame) -> bool:
    """Whether a column is neither a class's size, nor a trait or its standard error."""
    name = column.name
    is_trait = f"{name}_se" in report or (name.endswith("_se") and name[:-3] in report)
    if name == "n" or is_trait or not column.dtype.is_float():
        return False
    return column.alias("").is_between(0, 1).all()


def class_skills(
    report: Frame, skills: Iterable[object] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Mastery, with the strongest row on top and the best mastered skill on the left.

    Args:
        report: The table of `fit.report`, with a row a person or, by `by`, a class.
        skills: Those to draw. By default all, or the 40 on which the rows differ most.
    """
    table = to_frame(report)
    known = [column.name for column in table.get_columns()[1:] if _is_mastery(column, table)]
    if not known or table.is_empty():
        raise ModelError(
            "report must be a fit.report with skills; for a trait, use people_and_items"
        )
    names = known if skills is None else _chosen("skills", skills, known)
    mastery = pl.DataFrame([table[name] for name in names]).to_numpy()
    shown = np.argsort(-np.nanstd(mastery, axis=0), kind="stable")[
        : MAX_SKILLS if skills is None else None
    ]
    shown = shown[np.argsort(-np.nanmean(mastery[:, shown], axis=0), kind="stable")]
    rows = np.argsort(-mastery.mean(axis=1), kind="stable")
    labels = [f"{short(names[at])}  {np.nanmean(mastery[:, at]):.0%}" for at in shown]
    height = rows_size(len(rows))[1] + 0.06 * max(map(len, labels))
    ax = axes_for(ax, (max(4.8, 2.6 + 0.2 * len(shown)), height))
    image = ax.imshow(
        mastery[rows][:, shown], shades(), vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    name_rows(ax, table.to_series().gather(rows).to_list())
    ax.set_xticks(range(len(shown)), labels, rotation=90, fontsize=8)
    ax.set_ylabel(literal(table.columns[0]))
    ax.figure.colorbar(image, ax=ax, label="mastery", shrink=min(1, 3 / height))
    if len(shown) < len(names):
        ax.set_title(f"the {len(shown)} of {len(names)} skills on which the rows differ most")
    return ax
