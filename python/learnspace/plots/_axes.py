"""What every plot needs from matplotlib, which is imported only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_for(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The given axes, or those of a new figure of `size` inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('plots need matplotlib: pip install "learnspace[plots]"') from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def literal(name: object) -> str:
    """A label that matplotlib shows as it is, and never reads as a formula."""
    return str(name).replace("$", r"\$")
