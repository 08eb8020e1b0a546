"""Dynamic Bayesian networks."""

import re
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
from ._chain import ChainModel, assigned
from .learners import FactoredLearner, JointLearner, Learner, MarkovLearner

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


def _renamed_kind(kind: str, names: Mapping[str, str]) -> str:
    """A kind of parameter such as `slope(add)`, with the nodes in it renamed."""
    if not kind.startswith(("slope(", "share(", "strength(")):
        return kind
    inside = sorted((name for name in names if name in kind), key=len, reverse=True)
    pattern = rf"(?<=[( ])(?<!= )({'|'.join(map(re.escape, inside))})(?=[), ])"
    return re.sub(pattern, lambda found: names[found[0]], kind) if inside else kind


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    return node | {
        "name": names.get(node["name"], node["name"]),
        "terms": [_renamed_term(term, names) for term in node["terms"]],
        "values": {_renamed_kind(kind, names): own for kind, own in node.get("values", {}).items()},
        "fixed": [_renamed_kind(kind, names) for kind in node.get("fixed", [])],
    }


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
        groups: Groups of learners with their own first slice, by default those of the network. A
            fit to responses with a `group` column adds them by itself.
    """

    kind = "dynamic_network"

    def __init__(
        self,
        network: Network | Fit[Network],
        transitions: Mapping[str, Rule] | None = None,
        *,
        groups: Iterable[object] = (),
    ) -> None:
        first = network.predictive if isinstance(network, Fit) else network
        if not isinstance(first, Network):
            raise ModelError(f"expected a Network or a fit of one, got {network!r}")
        hidden = {own["name"]: own for own in first.fragment.nodes if own["role"] != "task"}
        if transitions is None:
            binary = (name for name in first.skills if len(hidden[name]["levels"]) == 2)
            transitions = {name: learning(name) for name in binary}
        if not isinstance(transitions, Mapping) or not transitions:
            raise ModelError("transitions must map one or more hidden nodes to their rules")
        if odd := [name for name in transitions if name not in hidden]:
            raise ModelError(f"only hidden nodes have transitions, unlike {quoted(odd)}")
        later = (_variant(hidden[name], rule, f"{name}'") for name, rule in transitions.items())
        both = Network(first, Fragment(tuple(later)), groups=first.groups)
        names = names_of(groups, "groups") or list(first.groups)
        if first.groups and set(names) != set(first.groups):
            raise ModelError(f"groups must be those of the network, {quoted(first.groups)}")
        two_slices = {
            "nodes": both.fragment.nodes,
            "joints": both.fragment.joints,
            "groups": names,
            "pool": True,
        }
        spec = {"network": two_slices, "next": [(name, f"{name}'") for name in transitions]}
        core = _core.Tracing(to_json({self.kind: spec}))
        self._compiled = core.with_parameters([first.core.parameters()])

    def _with_groups(self, spec: dict[str, Any], groups: list[str]) -> dict[str, Any]:
        return spec | {"network": spec["network"] | {"groups": groups}}

    @cached_property
    def next_nodes(self) -> dict[str, str]:
        return dict(self.spec["next"])

    def _nodes(self, part: Literal["tasks", "hidden", "later"]) -> list[Node]:
        later = set(self.next_nodes.values())

        def part_of(node: Node) -> str:
            if node["role"] == "task":
                return "tasks"
            return "later" if node["name"] in later else "hidden"

        every = self.spec["network"]["nodes"]
        return [node for node in every if part_of(node) == part]

    def _network(
        self,
        every: Iterable[Node],
        joints: Iterable[Node] | None = None,
        groups: Iterable[str] = (),
        within: Mapping[str, Mapping[str, str]] = {},
    ) -> Network:
        """A static network with this model's values. For a node that was renamed, or whose parents
        were, `within` has the old and the new names."""
        own = self.spec["network"]["joints"] if joints is None else joints
        network = Network(Fragment(tuple(every), tuple(own)), groups=groups)
        ours = self.core.parameters().renamed(
            {old: new.get(old, old) for old, new in within.items()}
        )
        core = network.core.with_parameters([ours])
        values, theirs = core.values().copy(), core.parameters()
        for kind, owner in zip(*self.core.labels()[:2], strict=True):
            names = within.get(owner, {})
            owner = names.get(owner, owner)
            if (new := _renamed_kind(kind, names)) != kind and (at := theirs.positions(new, owner)):
                values[at] = ours.get(kind, owner)
        return network.with_values(values)

    @cached_property
    def slice(self) -> Network:
        return self._network([*self._nodes("hidden"), *self._nodes("tasks")], groups=self.groups)

    @cached_property
    def step(self) -> Network:
        """Uniform roots for the earlier slice, the later slice, and its tasks."""
        uniform = {
            name: rules.table(probabilities=[1 / n] * n, fixed=True)
            for name, n in self.hidden.items()
        }
        roots = [_variant(node, uniform[node["name"]]) for node in self._nodes("hidden")]
        tasks = [_renamed(node, self.next_nodes) for node in self._nodes("tasks")]
        every = [*roots, *self._nodes("later"), *tasks]
        return self._network(every, (), within=dict.fromkeys(self.items, self.next_nodes))

    @cached_property
    def hidden(self) -> dict[str, int]:
        return {node["name"]: len(node["levels"]) for node in self._nodes("hidden")}

    @property
    def network(self) -> Network:
        """The first slice."""
        return self.slice

    def transition(self, node: str) -> tuple[tuple[str, ...], Floats]:
        """A node's parents and the table of its next level, as from `Network.table`."""
        if not isinstance(node, str) or node not in self.next_nodes:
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
        later = [node | {"common": True} for node in later] if self.groups else later
        every, before = [*hidden, *tasks], dict[str, str]()
        second = {new: f"{old}@1" for old, new in self.next_nodes.items()}
        for time in range(1, n):
            now = {name: f"{name}@{time}" for name in (*self.next_nodes, *self.items)}
            primed = {new: now[old] for old, new in self.next_nodes.items()}
            every += [_renamed(node, before | primed) for node in later]
            every += [_renamed(node, now) for node in tasks]
            before = now
        return self._network(every, groups=self.groups, within=dict.fromkeys(second, second))

    def with_prior(self, probabilities: Floats) -> Network:
        members = [_variant(node, Rule({"form": "joint"})) for node in self._nodes("hidden")]
        joint = {"nodes": list(self.hidden), "structure": None}
        network = self._network([*members, *self._nodes("tasks")], [joint])
        profiles = np.zeros(list(self.hidden.values()))
        profiles[tuple(self.core.states().T)] = probabilities
        return assigned(network, "profile", profiles.ravel())

    @overload
    def learner(
        self, group: object = None, *, factored: Literal[False] = False
    ) -> JointLearner: ...
    @overload
    def learner(self, group: object = None, *, factored: Literal[True]) -> FactoredLearner: ...
    def learner(
        self, group: object = None, *, factored: bool = False
    ) -> JointLearner | FactoredLearner:
        """A new learner, to be followed answer by answer.

        With `factored`, only each node's own probabilities are carried between slices. That is an
        approximation, for networks whose joint state is too large to list.
        """
        return FactoredLearner(self, group) if factored else JointLearner(self, group)

    def open_learner(self, text: str) -> Learner:
        return MarkovLearner.reopened(self, text, JointLearner, FactoredLearner)

    def named_labels(self) -> pl.DataFrame:
        """The first slice's own, such as its profiles by name, among those of the transitions."""
        labels, first = super().named_labels(), self.slice.named_labels()
        profiles = labels["parameter"].eq("profile").arg_true()
        names = first.filter(parameter="profile")["item"]
        return labels.with_columns(labels["item"].scatter(profiles, names))

    def _is_prior(self) -> pl.Expr:
        return ~pl.col("item").is_in([*self.items, *self.next_nodes.values()]).fill_null(False)

    def item_table(self) -> pl.DataFrame:
        return self.slice.item_table()

    def __repr__(self) -> str:
        return f"<DynamicNetwork of {len(self.skills)} skills and {len(self.items)} items>"


OPENERS[DynamicNetwork.kind] = DynamicNetwork.open
