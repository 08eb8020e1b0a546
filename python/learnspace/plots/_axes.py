"""What every plot needs from matplotlib, which is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROW_LABELS = 50
MAX_NAME = 32


def axes_for(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The given axes, or those of a new figure of `size` inches."""
    if ax is not None:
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


def rows_size(n: int) -> tuple[float, float]:
    """The size of a figure with `n` named rows."""
    return 6.4, max(2.4, 1.2 + 0.18 * min(n, MAX_ROW_LABELS))
