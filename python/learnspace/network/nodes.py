"""The parts that a network is written with."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.names import name_of, names_of
from ..data.structure import Structure
from ..errors import ModelError
from ..runtime import whole
from . import rules
from .rules import Rule

#: A number of levels, which are then named from 0, or their names from the lowest up.
type Levels = int | Sequence[str]
#: The most skills whose structure gets a free probability for each state.
MAX_JOINT_SKILLS = 20


@dataclass(frozen=True)
class Fragment:
    """Nodes that `Network` joins to others by name."""

    nodes: tuple[dict[str, Any], ...]
    joints: tuple[dict[str, Any], ...] = ()


def _node(
    name: str, role: str, rule: Rule | None, levels: Levels, ordered: bool, **more: Any
) -> Fragment:
    rule = rules.table() if rule is None else rule
    if not isinstance(rule, Rule):
        raise ModelError(
            f"the rule of {name!r} must come from learnspace.rules, such as rules.dina(...); got "
            f"{rule!r}"
        )
    names = names_of(
        range(min(levels, 1000)) if isinstance(levels, int | np.integer) else levels, "levels"
    )
    return Fragment(
        (
            {
                "name": name_of(name),
                "role": role,
                "levels": names,
                "ordered": bool(ordered),
                **rule.spec,
                **more,
            },
        )
    )


def skill(
    name: str, rule: Rule | None = None, levels: Levels = 2, *, ordered: bool = True
) -> Fragment:
    """A hidden variable that reports cover. Without a rule it has a free distribution of its own.

    Unless it is `ordered`, its levels are mere names and no fit keeps them in any order.
    """
    return _node(name, "skill", rule, levels, ordered)


def task(name: str, rule: Rule, levels: Levels = 2, *, ordered: bool = True) -> Fragment:
    """An observed variable. It may be the parent of other tasks.

    Ordered levels give partial credit. Options that are not `ordered` can reveal a misconception;
    list the right one last.
    """
    return _node(name, "task", rule, levels, ordered)


def context(
    name: str, rule: Rule | None = None, levels: Levels = 2, *, ordered: bool = True
) -> Fragment:
    """A hidden variable that reports and information gain leave out, such as the familiarity of a
    stimulus that several tasks share."""
    return _node(name, "context", rule, levels, ordered)


def misconception(name: str, rule: Rule | None = None) -> Fragment:
    """A reported variable that is `absent` or `present`. Where it harms, write `not_(name)`."""
    return skill(name, rule, ["absent", "present"])


def trait(name: str, points: int = 21, *, reported: bool = True) -> Fragment:
    """A standard normal variable, on a grid of `points` from -4 to 4.

    With groups, the first sets the scale and each other gets a free distribution on the grid.
    """
    grid = np.linspace(-4, 4, min(whole("points", points, 2), 1000))
    density = np.exp(-(grid**2) / 2)
    rule = rules.table(probabilities=density / density.sum())
    levels = [f"{point + 0.0:.3f}" for point in grid.round(9)]
    return _node(
        name,
        "skill" if reported else "context",
        rule,
        levels,
        True,
        scores=grid.tolist(),
        anchor=True,
    )


def joint(skills: Iterable[str] | Structure) -> Fragment:
    """Binary skills with a free probability for every profile, or for every state of a structure.

    A structure of more than 20 skills is not listed. Each skill then has one parameter, its `slip`:
    the chance of lacking it although its prerequisites are there.
    """
    names = list(skills.items) if isinstance(skills, Structure) else names_of(skills, "skills")
    clauses = skills.core.clauses() if isinstance(skills, Structure) else None
    if clauses is not None and len(names) > MAX_JOINT_SKILLS:
        nodes: list[dict[str, Any]] = []
        for name, several in zip(names, clauses, strict=True):
            ready = rules.any_of(*(rules.all_of(*(names[at] for at in one)) for one in several))
            nodes += skill(
                name, rules.table(ready, values={"guess": 0}, fixed="guess") if several[0] else None
            ).nodes
        return Fragment(tuple(nodes))
    structure = (
        json.loads(skills.core.__getnewargs__()[0]) if isinstance(skills, Structure) else None
    )
    members = tuple(skill(name, Rule({"form": "joint"})).nodes[0] for name in names)
    return Fragment(members, ({"nodes": names, "structure": structure},))


def higher_order(skills: Iterable[str], name: str = "ability", points: int = 15) -> Fragment:
    """Binary skills that each rise with one trait, which is not reported."""
    children = (skill(one, rules.compensatory(name)).nodes[0] for one in names_of(skills, "skills"))
    return Fragment((*trait(name, points, reported=False).nodes, *children))


def hierarchy(tree: dict[str, Any], levels: Levels = 2) -> Fragment:
    """Skills of ever finer grain, each with a free table given the one above, and all reported.

    `tree` nests mappings and ends in lists, as in `{"maths": {"number": ["add", "divide"]}}`.
    """
    nodes: list[dict[str, Any]] = []
    waiting: list[tuple[str | None, Any]] = [(None, tree)]
    for parent, children in waiting:
        for name in names_of(children, "the parts of a skill"):
            nodes += skill(name, None if parent is None else rules.table(parent), levels).nodes
            if isinstance(children, dict):
                waiting.append((name, children[name]))
    return Fragment(tuple(nodes))
