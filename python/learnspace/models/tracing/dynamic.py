"""Dynamic Bayesian networks."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
import polars as pl

from ... import _core
from ...data.names import names_of, quoted
from ...errors import ModelError, TooLargeError
from ...estimate.fit import Fit
from ...network import nodes, rules
from ...network.nodes import Fragment
from ...network.rules import Rule
from ...runtime import Floats, to_json, whole
from ..network import Network
from ..storage import OPENERS
from ._chain import ChainModel
from .learners import FactoredLearner, JointLearner

Node = dict[str, Any]
#: The most nodes in an unrolled network.
MAX_UNROLLED = 100_000


def learning(
    skill: str, learn: float = 0.15, forget: float | None = None, *, needs: Iterable[str] = ()
) -> Rule:
    """The transition of a binary skill, for `DynamicNetwork`.

    Args:
        skill: The skill.
        learn: The chance of gaining it between two slices.
        forget: The chance of losing it. With `None` it is never lost.
        needs: Skills that must all be mastered in one slice for it to be gained by the next.
    """
    required, lost = names_of(needs, "needs"), forget or 0.0
    if not required:
        held = ["slip"] if forget is None else []
        return rules.table(skill, values={"guess": learn, "slip": lost}, fixed=held)
    values = {"0,0": 0.0, "0,1": learn, "1,0": 1 - lost, "1,1": 1 - lost}
    return rules.table(
        skill,
        rules.all_of(*required),
        values={f"success({row})": value for row, value in values.items()},
        fixed=[f"success({row})" for row in ["0,0", *(["1,0", "1,1"] if forget is None else [])]],
    )


def _renamed_term(term: Node, names: Mapping[str, str]) -> Node:
    ((how, inner),) = term.items()
    if how == "variable":
        return {how: names.get(inner, inner)}
    if how in ("is", "at_least"):
        return {how: [names.get(inner[0], inner[0]), inner[1]]}
    if how == "not":
        return {how: _renamed_term(inner, names)}
    return {how: [_renamed_term(own, names) for own in inner]}


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    terms = [_renamed_term(term, names) for term in node["terms"]]
    return node | {"name": names.get(node["name"], node["name"]), "terms": terms}


def _variant(node: Node, rule: Rule | None, name: str | None = None) -> Node:
    """A hidden node with the levels of `node` and another rule."""
    made = nodes.skill(name or node["name"], rule, node["levels"], ordered=node["ordered"]).nodes[0]
    return made | {"role": node["role"], "scores": node.get("scores")}


class DynamicNetwork(ChainModel):
    """A network that is repeated over slices of time.

    Args:
        network: The first slice, or a fit of it. Its tasks can be answered in any slice.
        transitions: For each hidden node that changes, the rule that gives its next level, such as
            `learning("add")`. In the rule a name stands for the level in the earlier slice, and a
            name with a prime, as in `"add'"`, for that in the later one. Other nodes keep their
            level. By default each binary skill has `learning(skill)`.
    """

    def __init__(
        self, network: Network | Fit[Network], transitions: Mapping[str, Rule] | None = None
    ) -> None:
        first = network.predictive if isinstance(network, Fit) else network
        if not isinstance(first, Network) or first.groups:
            raise ModelError(f"expected a Network without groups, or a fit of one; got {network!r}")
        hidden = {own["name"]: own for own in first.fragment.nodes if own["role"] != "task"}
        if transitions is None:
            binary = (name for name in first.skills if len(hidden[name]["levels"]) == 2)
            transitions = {name: learning(name) for name in binary}
        if not isinstance(transitions, Mapping) or not transitions:
            raise ModelError("transitions must map one or more hidden nodes to their rules")
        if odd := [name for name in transitions if name not in hidden]:
            raise ModelError(f"only hidden nodes have transitions, unlike {quoted(odd)}")
        later = (_variant(hidden[name], rule, f"{name}'") for name, rule in transitions.items())
        both = Network(first, Fragment(tuple(later)))
        spec = {
            "network": {
                "nodes": both.fragment.nodes,
                "joints": both.fragment.joints,
                "groups": [],
            },
            "next": [(name, f"{name}'") for name in transitions],
        }
        self._compiled = _core.Chain(to_json({"dynamic_network": spec})).with_values(both.values)

    @cached_property
    def next_nodes(self) -> dict[str, str]:
        return dict(self.spec["dynamic_network"]["next"])

    def _nodes(self, part: Literal["tasks", "hidden", "later"]) -> list[Node]:
        later = set(self.next_nodes.values())

        def part_of(node: Node) -> str:
            if node["role"] == "task":
                return "tasks"
            return "later" if node["name"] in later else "hidden"

        every = self.spec["dynamic_network"]["network"]["nodes"]
        return [node for node in every if part_of(node) == part]

    def _network(self, every: Iterable[Node], joints: Iterable[Node] | None = None) -> Network:
        own = self.spec["dynamic_network"]["network"]["joints"] if joints is None else joints
        return Network(Fragment(tuple(every), tuple(own)))

    def _values_of(self, part: Literal["tasks", "later"]) -> Floats:
        """A network's parameters go by part: the tasks, the first slice, then the later nodes."""
        names = [node["name"] for node in self._nodes(part)]
        return self.values.compress(self.labels["item"].is_in(names).fill_null(False).to_numpy())

    @cached_property
    def slice(self) -> Network:
        network = self._network([*self._nodes("hidden"), *self._nodes("tasks")])
        return network.with_values(self.values[: len(network.values)])

    @cached_property
    def step(self) -> Network:
        """Uniform roots for the earlier slice, the later slice, and its tasks."""
        roots = [_variant(node, None) for node in self._nodes("hidden")]
        tasks = [_renamed(node, self.next_nodes) for node in self._nodes("tasks")]
        network = self._network([*roots, *self._nodes("later"), *tasks], ())
        values, head, tail = (
            network.values.copy(),
            self._values_of("tasks"),
            self._values_of("later"),
        )
        values[: len(head)], values[len(values) - len(tail) :] = head, tail
        return network.with_values(values)

    @cached_property
    def hidden(self) -> dict[str, int]:
        return {node["name"]: len(node["levels"]) for node in self._nodes("hidden")}

    @property
    def network(self) -> Network:
        """The first slice."""
        return self.slice

    def transition(self, node: str) -> tuple[tuple[str, ...], Floats]:
        """A node's parents and the table of its next level, as from `Network.table`."""
        if node not in self.next_nodes:
            raise ModelError(f"{node!r} has no transition; {quoted(self.next_nodes)} have")
        return self.step.parents(self.next_nodes[node]), self.step.table(self.next_nodes[node])

    def unroll(self, n: int) -> Network:
        """The static network of `n` slices, which share their parameters.

        The first slice keeps its names, and slice `t` after it has `name@t`. A node without a
        transition appears once.
        """
        hidden, later, tasks = (
            [
                node if node["form"] == "joint" else {"share": f"\1{node['name']}"} | node
                for node in self._nodes(part)
            ]
            for part in ("hidden", "later", "tasks")
        )
        if whole("n", n, 1) == 1:
            return self.slice
        if n * (len(later) + len(tasks)) > MAX_UNROLLED:
            raise TooLargeError(f"{n} slices pass the limit of {MAX_UNROLLED:,} nodes")
        every, before = [*hidden, *tasks], dict[str, str]()
        for time in range(1, n):
            now = {name: f"{name}@{time}" for name in (*self.next_nodes, *self.items)}
            primed = {new: now[old] for old, new in self.next_nodes.items()}
            every += [_renamed(node, before | primed) for node in later]
            every += [_renamed(node, now) for node in tasks]
            before = now
        return self._network(every).with_values(self.values)

    def with_prior(self, probabilities: Floats) -> Network:
        members = [_variant(node, Rule({"form": "joint"})) for node in self._nodes("hidden")]
        joint = {"nodes": list(self.hidden), "structure": None}
        network = self._network([*members, *self._nodes("tasks")], [joint])
        profiles = np.zeros(list(self.hidden.values()))
        profiles[tuple(self.state_levels.T)] = probabilities
        return network.with_values(np.concatenate([self._values_of("tasks"), profiles.ravel()]))

    @overload
    def learner(self, *, factored: Literal[False] = False) -> JointLearner: ...
    @overload
    def learner(self, *, factored: Literal[True]) -> FactoredLearner: ...
    def learner(self, *, factored: bool = False) -> JointLearner | FactoredLearner:
        """A new learner, to be followed answer by answer.

        With `factored`, only each node's own probabilities are carried between slices. That is an
        approximation, for networks whose joint state is too large to list.
        """
        return FactoredLearner(self) if factored else JointLearner(self)

    @cached_property
    def labels(self) -> pl.DataFrame:
        """In a transition, a guess is learning and a slip is forgetting."""
        kind, is_later = pl.col("parameter"), pl.col("item").is_in(list(self.next_nodes.values()))
        named = kind.replace({"guess": "learn", "slip": "forget"})
        labels = super().labels
        return labels.with_columns(pl.when(is_later).then(named).otherwise(kind))

    def named_labels(self) -> pl.DataFrame:
        first = self.slice.named_labels()
        return pl.concat([first, super().named_labels()[first.height :]])

    def _is_prior(self) -> pl.Expr:
        return ~pl.col("item").is_in([*self.items, *self.next_nodes.values()]).fill_null(False)

    def item_table(self) -> pl.DataFrame:
        return self.slice.item_table()

    def __repr__(self) -> str:
        return f"<DynamicNetwork of {len(self.skills)} skills and {len(self.items)} items>"


OPENERS["dynamic_network"] = lambda saved: DynamicNetwork.from_core(_core.Chain.open(saved))
