"""A whole curriculum on one page."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..data.names import by_name, name_of, quoted
from ..errors import ModelError
from ._axes import axes_for, legend_of_learner, literal, short
from ._graph import EDGE, FRINGES, MARK, Learner, Marked, Subject, graph_of
from ._layout import depths

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The dots across the page, the most columns, and the most topics that are named beside it.
ACROSS, MAX_COLUMNS, MAX_NAMED = 42, 12, 25
#: The inches from one dot to the next.
STEP = 0.155


def _of_topics(argument: str, given: object, topics: list[str]) -> list[object]:
    """Each topic's value. The mapping may hold more, as one of a whole school's topics does."""
    if not isinstance(mapping := by_name(given), Mapping):
        raise ModelError(f"{argument} must map each topic to a value, got {given!r:.80}")
    if absent := [topic for topic in topics if mapping.get(topic) is None]:
        raise ModelError(f"{argument} has nothing for {quoted(absent)}")
    return [mapping[topic] for topic in topics]


def _columns(taught: list[object] | None, depth: list[int]) -> tuple[list[str], list[int]]:
    """The columns' titles, and each topic's column."""
    if taught is None:
        span = max(depth) // MAX_COLUMNS + 1
        starts = range(0, max(depth) + 1, span)
        titles = [f"{at}–{at + span - 1}" if span > 1 else str(at) for at in starts]
        return titles, [own // span for own in depth]
    try:
        grades = sorted(set(taught))  # type: ignore[type-var]
    except TypeError:
        raise ModelError("taught must hold numbers, or names that can be sorted") from None
    return list(map(name_of, grades)), list(map(grades.index, taught))


def curriculum(
    structure: Subject,
    learner: Learner = None,
    *,
    domain: Mapping[str, object] | None = None,
    taught: Mapping[str, object] | None = None,
    names: Mapping[str, str] | None = None,
    marked: Marked = (),
    ax: Axes | None = None,
) -> Axes:
    """Hundreds of topics as dots, in a row for each strand and a column for each grade.

    Topics that are ready to be learned are numbered and named, up to 25. For the links around one
    topic, see `hasse`, which also describes `learner`, `names` and `marked`.

    Args:
        structure: A `Structure`, or a model or fit that has one.
        domain: Each topic's strand.
        taught: The grade of each topic. By default its longest chain of prerequisites.
    """
    graph = graph_of(structure, learner, marked, names=names)
    topics, nodes = [node.name for node in graph.nodes], graph.nodes
    depth = depths(len(topics), graph.upward).tolist()
    strands = (
        ["all"] * len(topics)
        if domain is None
        else list(map(name_of, _of_topics("domain", domain, topics)))
    )
    titles, columns = _columns(
        None if taught is None else _of_topics("taught", taught, topics), depth
    )
    cells: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at in np.lexsort([depth, columns]).tolist():
        cells[strands[at]][columns[at]].append(at)

    # A column's width follows its fullest cell, so that strands stay low.
    fullest = np.array(
        [max(len(own.get(at, ())) for own in cells.values()) for at in range(len(titles))]
    )
    widths = np.clip(np.ceil(fullest * ACROSS / fullest.sum()), 2, np.maximum(fullest, 2)).astype(
        int
    )
    lefts, tops, places = np.cumsum([0, *(widths + 1)]), [0], np.zeros((len(topics), 2))
    for own in cells.values():
        height = max(math.ceil(len(members) / widths[column]) for column, members in own.items())
        for column, members in own.items():
            right, down = np.divmod(np.arange(len(members)), height)
            places[members] = np.column_stack([lefts[column] + right + 1, tops[-1] + down + 1])
        tops.append(tops[-1] + height + 1)

    ready = [at for at, node in enumerate(nodes) if node.fringe == "ready to learn"]
    ready.sort(key=lambda at: (columns[at], depth[at]))
    named = sorted(ready[:MAX_NAMED], key=lambda at: tuple(places[at][::-1]))
    size = STEP * lefts[-1] + 2.4 + 2.4 * bool(named), max(STEP * tops[-1], 0.16 * len(named)) + 1.4
    ax = axes_for(ax, size)
    from matplotlib.collections import LineCollection

    into_named = [edge for edge in graph.edges if edge[1] in named]
    faint = min(1, 60 / max(len(graph.edges), 1)) ** 0.7
    for edges, colour, width, alpha in [
        (graph.edges, EDGE, 0.5, faint),
        (into_named, FRINGES["ready to learn"], 0.6, 0.6),
        (graph.marked, MARK, 1.5, 1),
    ]:
        ends = [places[list(edge)] for edge in edges]
        ax.add_collection(LineCollection(ends, color=colour, lw=width, alpha=alpha))
    fills, outlines = [node.fill for node in nodes], [node.outline for node in nodes]
    thickness = [1.3 if node.fringe else 0.4 for node in nodes]
    x, y = places.T
    ax.scatter(x, y, s=75, c=fills, edgecolors=outlines, linewidths=thickness, zorder=3)
    for number, at in enumerate(named, 1):
        ax.text(
            x[at], y[at], str(number), ha="center", va="center_baseline", fontsize=5.5, zorder=4
        )
    if named:
        lines = [f"{number}  {short(nodes[at].label)}" for number, at in enumerate(named, 1)]
        lines += [f"and {len(ready) - len(named)} more"] * (len(ready) > len(named))
        text = "\n".join(["Ready to learn", *lines])
        ax.text(1.015, 1, text, transform=ax.transAxes, va="top", fontsize=8, linespacing=1.35)

    def count(strand: str) -> str:
        own = [nodes[at].mastery or 0 for members in cells[strand].values() for at in members]
        return f"{short(strand)}  {'' if learner is None else f'{sum(own):.0f}/'}{len(own)}"

    ax.hlines(tops, 0, lefts[-1], EDGE, linewidth=0.6)
    ax.vlines(lefts, 0, tops[-1], EDGE, linewidth=0.3)
    ax.set_yticks(np.diff(tops) / 2 + tops[:-1], [*map(count, cells)], fontsize=8)
    ax.set_xticks(lefts[:-1] + (widths + 1) / 2, [*map(literal, titles)], fontsize=8)
    ax.set(xlim=(0, lefts[-1]), ylim=(tops[-1], 0), frame_on=False)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set_title(
        "prerequisites in the longest chain" if taught is None else "taught in", fontsize=9
    )
    legend_of_learner(ax, graph)
    return ax
