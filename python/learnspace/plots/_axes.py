"""What every plot needs from matplotlib, which is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError
from ..runtime import Floats
from ._graph import EDGE, FRINGES, SHADES, Graph

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

MAX_ROW_LABELS = 50
MAX_NAME = 32
PLAIN, ODD, FAINT = "#1f5f99", "#c8401e", "#b5b5b5"


def axes_for(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The given axes, or those of a new figure of `size` inches."""
    if ax is not None:
        if not hasattr(ax, "transAxes"):
            raise ModelError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need the plots extra: pip install matplotlib") from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def literal(name: object) -> str:
    """A label that matplotlib shows as it is, and never reads as a formula."""
    return str(name).replace("$", r"\$")


def short(name: object) -> str:
    """A `literal` name on one line, with its middle left out if it would crowd the axes."""
    text, half = " ".join(str(name).split()), MAX_NAME // 2
    return literal(text if len(text) <= MAX_NAME else f"{text[:half]}…{text[1 - half :]}")


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Puts the names down the side, the first on top. Of very many, only some are shown."""
    step = -(-len(names) // MAX_ROW_LABELS)
    ax.set_yticks(range(0, len(names), step), [short(name) for name in names[::step]], fontsize=8)
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend_of_learner(ax: Axes, graph: Graph) -> None:
    """Explains the fills and outlines that a graph has."""
    from matplotlib.patches import Patch

    handles = []
    if any(node.mastery is not None for node in graph.nodes):
        for label, shade in zip(("not mastered", "mastered"), SHADES, strict=True):
            handles.append(Patch(facecolor=shade, edgecolor=EDGE, label=label))
    for label, colour in FRINGES.items():
        if any(node.fringe == label for node in graph.nodes):
            handles.append(Patch(facecolor="white", edgecolor=colour, linewidth=2, label=label))
    if handles:
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
        ax.legend(handles=handles, frameon=False, fontsize=8, **place)


def shades() -> Colormap:
    """The colours of mastery from 0 to 1."""
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("mastery", SHADES)


def wilson(share: Floats, n: Floats) -> tuple[Floats, Floats]:
    """The ends of 95% intervals for shares of `n` cases."""
    pull = 1.96**2
    middle = (n * share + pull / 2) / (n + pull)
    reach = 1.96 * np.sqrt(n * (share * (1 - share)).clip(0) + pull / 4) / (n + pull)
    return middle - reach, middle + reach


def rows_size(n: int) -> tuple[float, float]:
    """The size of a figure with `n` named rows."""
    return 6.4, max(2.4, 1.2 + 0.18 * min(n, MAX_ROW_LABELS))
