"""Hasse diagrams and networks, drawn or written for Graphviz."""

import os
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..data.structure import Structure
from ..errors import ModelError
from ..models.network import Network
from ..models.storage import write_text
from ._axes import axes_for, legend_of_learner, literal
from ._graph import (
    EDGE,
    MARK,
    Graph,
    Learner,
    Marked,
    Subject,
    graph_of,
    model_of,
    states_graph,
)
from ._layout import layered

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A larger graph is drawn as dots. `to_dot` keeps the names at any size.
MAX_LABELLED = 80
LINE, MAX_LINES, FONT = 14, 3, 9.0
DOT_LINE = 24
#: The largest figure, in inches.
PAGE = (14, 10)


def _marked_style(graph: Graph, edge: tuple[int, int]) -> str:
    """A line style that both matplotlib and Graphviz know."""
    return "dashed" if edge in graph.alternatives else "solid" if edge in graph.edges else "dotted"


def _draw(
    graph: Graph, ax: Axes | None, labels: bool | None, lines: int | None = MAX_LINES
) -> Axes:
    n = len(graph.nodes)
    labels = n <= MAX_LABELLED if labels is None else labels
    places = layered(n, graph.upward)
    texts = [textwrap.wrap(node.label, LINE, max_lines=lines) or [""] for node in graph.nodes]
    longest, tallest = max(len(line) for text in texts for line in text), max(map(len, texts))
    cell = np.array([0.085 * longest + 0.3, 0.16 * tallest + 0.5] if labels else [0.14, 0.3])
    layers, span = places[:, 1], np.ptp(places, axis=0) + 1
    # Names in a long layer, such as a test's items, take far less room under each other.
    turned = np.array([cell[0] + 1.5, cell[1] - 0.38])
    if labels and (span * cell / PAGE).max() > max(1, (span[::-1] * turned / PAGE).max()):
        places, span, cell = places[:, ::-1] * [1, -1], span[::-1], turned
    width, height = np.clip(span * cell + [0.2, 0.5], [3.4, 2], PAGE)
    ax = axes_for(ax, (width, height))
    room = np.array(ax.bbox.size) / ax.figure.dpi
    scale = min(1.0, 1.25 * float((room / (span * cell)).min()))
    styles = {
        edge: ("--" if edge in graph.alternatives else "-", EDGE, 1.0) for edge in graph.edges
    }
    styles |= {edge: (_marked_style(graph, edge), MARK, 2.0) for edge in graph.marked}
    outlines = [2.2 if node.fringe else 0.8 for node in graph.nodes]
    if labels:
        boxes = []
        for node, (x, y), text, outline in zip(graph.nodes, places, texts, outlines, strict=True):
            shape = "square,pad=0.3" if node.is_task else "round,pad=0.4"
            box = {"boxstyle": shape, "fc": node.fill, "ec": node.outline, "lw": outline}
            name = literal("\n".join(text))
            shown = ax.text(x, y, name, ha="center", va="center", size=FONT * scale, bbox=box)
            boxes.append(shown.get_bbox_patch())
        for (start, end), (style, colour, thickness) in styles.items():
            # A straight line past other layers, or along one, could hide behind their nodes.
            bend = 0 if layers[end] - layers[start] == 1 else 0.25
            arrow = {"arrowstyle": "-|>", "color": colour, "ls": style, "lw": thickness}
            arrow |= {"patchA": boxes[start], "patchB": boxes[end], "shrinkA": 0, "shrinkB": 1}
            arrow |= {"connectionstyle": f"arc3,rad={bend}", "mutation_scale": 10 * scale}
            ax.annotate("", places[end], places[start], arrowprops=arrow, zorder=2)
    else:
        from matplotlib.collections import LineCollection

        for style, colour, thickness in dict.fromkeys(styles.values()):
            own = [edge for edge, look in styles.items() if look == (style, colour, thickness)]
            ends = list(places[np.array(own)])
            ax.add_collection(LineCollection(ends, ls=style, color=colour, lw=thickness**2 * 0.4))
        fills, edges = zip(*((node.fill, node.outline) for node in graph.nodes), strict=True)
        size, widths = max(50 * scale**2, 6), [0.7 * outline for outline in outlines]
        x, y = places.T
        ax.scatter(x, y, s=size, c=fills, edgecolors=edges, linewidths=widths, zorder=3)
    low, high = places.min(axis=0) - 0.5, places.max(axis=0) + 0.5
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_axis_off()
    legend_of_learner(ax, graph)
    return ax


def hasse(
    structure: Subject,
    learner: Learner = None,
    *,
    states: bool = False,
    around: str | None = None,
    names: Mapping[str, str] | None = None,
    marked: Marked = (),
    labels: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The items with their prerequisites below them. A dashed link is one of several alternatives.

    Args:
        structure: A `Structure`, a `Blim` or a fit of one.
        learner: An `Assessment` or its result, a state, or a mapping from names to mastery.
            Mastery fills the nodes. All but a mapping also outline the fringes.
        states: Whether to draw the states in place of the items, up to 2,000. The learner's is
            filled.
        around: An item, of which only the neighbours within two links are drawn.
        names: What to call some items, such as titles for their keys.
        marked: Links to show in red, as pairs or as rows of a check's table. Those that the
            structure lacks are dotted.
        labels: Whether nodes show their names. By default, up to 80 nodes.
    """
    model = model_of(structure)
    if not isinstance(model, Structure):
        raise ModelError("a Hasse diagram needs a Structure or a Blim; for a Network, use network")
    graph = graph_of(model, learner, marked, names=names)
    if around is not None:
        graph = graph.around(around)
    if states:
        if graph.marked or around is not None or names is not None:
            raise ModelError("marked, around and names go with items, not with states")
        items, graph = graph.nodes, states_graph(model)
        if learner is not None:
            mastery = np.array([node.mastery or 0 for node in items])
            nearest = np.abs(model.states() - mastery).sum(axis=1).argmin()
            graph.nodes[nearest].mastery = 1.0
    return _draw(graph, ax, labels, None if states else MAX_LINES)


def network(
    model: Subject,
    learner: Learner = None,
    *,
    tasks: bool = True,
    marked: Marked = (),
    labels: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A network's variables with their parents below them. Tasks have square corners.

    Skills of one free joint distribution show only the links of their structure, if they have
    one. Without `tasks`, only the hidden variables appear. The rest is as in `hasse`.
    """
    if not isinstance(model_of(model), Network):
        raise ModelError("expected a Network or a fit of one; for a structure, use hasse")
    return _draw(graph_of(model, learner, marked, tasks), ax, labels)


def _dot_text(text: str) -> str:
    """A wrapped label. Graphviz reads backslashes and character entities even between quotes."""
    lines = (
        "".join(c if unicodedata.category(c) != "Cc" else " " for c in line)
        for line in text.splitlines()
    )
    text = "\n".join(textwrap.fill(line, DOT_LINE, break_long_words=False) for line in lines)
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;")):
        text = text.replace(special, escaped)
    return '"' + text.replace("\n", "\\n") + '"'


def to_dot(
    model: Subject,
    learner: Learner = None,
    *,
    tasks: bool = True,
    marked: Marked = (),
    names: Mapping[str, str] | None = None,
    path: str | os.PathLike[str] | None = None,
) -> str:
    """The picture of `hasse` or `network` as DOT text for Graphviz, also written to any `path`."""
    graph = graph_of(model, learner, marked, tasks, names)
    lines = ["digraph {", "  rankdir=BT;", "  node [shape=box];"]
    for at, node in enumerate(graph.nodes):
        style = "filled" if node.is_task else "filled,rounded"
        lines.append(
            f'  n{at} [label={_dot_text(node.label)}, style="{style}", fillcolor="{node.fill}", '
            f'color="{node.outline}", penwidth={3 if node.fringe else 1}];'
        )
    looks = {edge: " [style=dashed]" if edge in graph.alternatives else "" for edge in graph.edges}
    for edge in dict.fromkeys(graph.marked):
        looks[edge] = f' [color="{MARK}", style={_marked_style(graph, edge)}, penwidth=2]'
    lines += [f"  n{start} -> n{end}{look};" for (start, end), look in looks.items()]
    text = "\n".join([*lines, "}", ""])
    if path is not None:
        write_text(path, text)
    return text
