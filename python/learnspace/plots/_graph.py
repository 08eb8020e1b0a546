"""What a picture of a structure or a network shows, whichever program draws it."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..assess.assessment import Assessment, Result
from ..data.frames import Frame, is_frame, to_frame
from ..data.names import by_name, name_of, names_of, quoted
from ..data.structure import Structure
from ..errors import ModelError, TooLargeError
from ..estimate.fit import Fit
from ..models.base import Model
from ..models.network import Network
from ..runtime import to_json

type Subject = Structure | Model | Fit[Any]
#: A test or its result, mastery by name, or the names of what is mastered.
type Learner = Assessment | Result | Mapping[str, float] | Iterable[str] | None
type Marked = Frame | Iterable[tuple[str, str]]

MAX_STATES = 2000
NEUTRAL, EDGE, MARK = "#f1f1f1", "#8a8a8a", "#d62728"
#: The fill at mastery 0 and 1. Both carry black text.
SHADES = ("#ffffff", "#5aa9e6")
FRINGES = {"ready to learn": "#e07b00", "recently learned": "#1a7f37"}


@dataclass
class Node:
    name: str
    is_task: bool = False
    mastery: float | None = None
    fringe: str | None = None
    title: str | None = None

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def fill(self) -> str:
        if self.mastery is None:
            return NEUTRAL
        low, high = (np.array(list(bytes.fromhex(shade[1:]))) for shade in SHADES)
        return "#" + bytes((low + self.mastery * (high - low)).round().astype(np.uint8)).hex()

    @property
    def outline(self) -> str:
        return FRINGES[self.fringe] if self.fringe else EDGE


@dataclass
class Graph:
    """Nodes, and edges that point from what comes first. `alternatives` are not all needed."""

    nodes: list[Node]
    edges: list[tuple[int, int]]
    alternatives: set[tuple[int, int]] = field(default_factory=set)
    marked: list[tuple[int, int]] = field(default_factory=list)

    @property
    def upward(self) -> NDArray[np.intp]:
        """The edges, but for those between items that are learned together."""
        present = set(self.edges)
        edges = [edge for edge in self.edges if edge[::-1] not in present]
        return np.array(edges, dtype=np.intp).reshape(-1, 2)

    def around(self, name: str) -> Graph:
        """A node with what comes before it and after it, up to two links away."""
        names = [node.name for node in self.nodes]
        if name_of(name) not in names:
            raise ModelError(f"around must be one of {quoted(names)}, got {name!r}")
        before, after = {names.index(name_of(name))}, {names.index(name_of(name))}
        for _ in range(2):
            before |= {start for start, end in self.edges if end in before}
            after |= {end for start, end in self.edges if start in after}
        places = {old: new for new, old in enumerate(sorted(before | after))}

        def kept(edges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
            return [
                (places[one], places[other])
                for one, other in edges
                if one in places and other in places
            ]

        nodes = [self.nodes[at] for at in places]
        return Graph(nodes, kept(self.edges), set(kept(self.alternatives)), kept(self.marked))


def model_of(subject: Subject) -> Structure | Network:
    model = subject.model if isinstance(subject, Fit) else subject
    model = getattr(model, "structure", None) or model
    if not isinstance(model, Structure | Network):
        raise ModelError(
            f"expected a Structure, a Network, a model or a fit, got {type(model).__name__}"
        )
    return model


def _items(structure: Structure) -> Graph:
    edges = structure.core.direct_prerequisites()
    needed = structure.core.necessary()
    alternatives = {
        (other, item)
        for item, clauses in enumerate(structure.core.clauses() or [])
        for clause in clauses
        for other in clause
        if other not in needed[item]
    }
    edges += sorted(alternatives)
    return Graph([Node(item) for item in structure.items], edges, alternatives)


def _variables(network: Network, tasks: bool) -> Graph:
    names = [name for name in network.variables if tasks or name not in network.levels]
    index, joints = {name: at for at, name in enumerate(names)}, network.fragment.joints
    in_joints = {name for joint in joints for name in joint["nodes"]}
    links = [
        (parent, name)
        for name in names
        if name not in in_joints
        for parent in network.parents(name)
    ]
    for joint in joints:
        if joint["structure"]:
            links += Structure(_core.Structure(to_json(joint["structure"]))).prerequisites().rows()
    edges = [(index[parent], index[name]) for parent, name in links if parent in index]
    return Graph([Node(name, name in network.levels) for name in names], edges)


def states_graph(structure: Structure) -> Graph:
    """The states, each linked to those just above it."""
    if structure.core.count_up_to(MAX_STATES) is None:
        raise TooLargeError(f"a diagram takes up to {MAX_STATES} states; draw the items instead")
    states, names = structure.states(), np.array(structure.items)
    below = (states.astype(np.float32) @ ~states.T == 0) & ~np.eye(len(states), dtype=bool)
    covers = below & (below.astype(np.float32) @ below == 0)
    nodes = [Node(f"{{{', '.join(names[state])}}}") for state in states]
    return Graph(nodes, [(lower, upper) for lower, upper in np.argwhere(covers).tolist()])


def _reading(
    model: Structure | Network, learner: Learner
) -> tuple[dict[str, float], Iterable[str], Iterable[str]]:
    """A learner's mastery, inner fringe and outer fringe."""
    learner = learner.result() if isinstance(learner, Assessment) else learner
    if isinstance(learner, Result):
        return dict(learner.items[:, :2].rows()), learner.recently_learned, learner.ready_to_learn
    if learner is None:
        return {}, (), ()
    if isinstance(learner, Mapping):
        for name, value in learner.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
                raise ModelError(f"the mastery of {name!r} is {value!r}; expected a probability")
        return {str(name): float(value) for name, value in learner.items()}, (), ()
    state = names_of(learner, "a learner's state")
    if isinstance(model, Structure):
        return {item: float(item in state) for item in model.items}, *model.fringes(state)
    levels = [(len(own) - 1) * (name in state) for name, own in model.reported.items()]
    return dict.fromkeys(model.skills, 0.0) | dict.fromkeys(state, 1.0), *model.fringes(levels)


def graph_of(
    subject: Subject,
    learner: Learner,
    marked: Marked,
    tasks: bool = True,
    names: Mapping[str, str] | None = None,
) -> Graph:
    """A structure's items or a network's variables, with what is known of a learner."""
    model = model_of(subject)
    graph = _items(model) if isinstance(model, Structure) else _variables(model, tasks)
    index = {node.name: at for at, node in enumerate(graph.nodes)}
    if not isinstance(titles := by_name({} if names is None else names), Mapping):
        raise ModelError(f"names must map items to their titles, got {names!r:.80}")
    for node in graph.nodes:
        node.title = None if titles.get(node.name) is None else str(titles[node.name])
    mastery, inner, outer = _reading(model, learner)
    if is_frame(marked):
        ends = ["prerequisite", "item"] if isinstance(model, Structure) else ["skill", "item"]
        marked = to_frame(marked, ends).rows()
    pairs = (
        [names_of(pair, "a marked link") for pair in marked]
        if isinstance(marked, Iterable)
        else [[]]
    )
    if any(len(pair) != 2 for pair in pairs):
        raise ModelError(f"marked must hold pairs of names, got {marked!r:.80}")
    if odd := {*mastery, *(name for pair in pairs for name in pair)} - index.keys():
        raise ModelError(f"the picture has no node for {quoted(sorted(odd))}")
    graph.marked = [(index[first], index[second]) for first, second in pairs]
    for name, value in mastery.items():
        graph.nodes[index[name]].mastery = value
    for fringe, members in zip(FRINGES, (outer, inner), strict=True):
        for name in members:
            graph.nodes[index[name]].fringe = fringe
    return graph
