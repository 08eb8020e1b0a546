"""The parts that a network is written with."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.names import by_name, name_of, names_of
from ..data.structure import Structure
from ..errors import ModelError
from ..runtime import whole
from . import grids, rules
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
    if isinstance(levels, int | np.integer):
        names = [str(level) for level in range(min(levels, 1000))]
    else:
        names = names_of(levels, "levels")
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


def on_grid(node: dict[str, Any], points: ArrayLike) -> dict[str, Any]:
    """A trait's node with these points as its levels."""
    try:
        grid = np.array(points, dtype=float).reshape(-1)
    except TypeError, ValueError:
        grid = np.array([np.nan])
    if not np.isfinite(grid).all():
        raise ModelError(f"the points of {node['name']!r} must be numbers, got {points!r}")
    return node | {"levels": grids.level_names(grid), "scores": grid.tolist()}


def normal(points: Mapping[str, ArrayLike], *, reported: bool = True, refine: bool) -> Fragment:
    """Correlated normal traits on the given points, which a fit may `refine`."""
    role, rule = "skill" if reported else "context", Rule({"form": "joint", "terms": []})
    members = (on_grid(_node(name, role, rule, 2, True).nodes[0], points[name]) for name in points)
    joint = {"nodes": list(points), "structure": None, "normal": True}
    return Fragment(tuple(members), (joint | {"refine": True} if refine else joint,))


def _points(points: int) -> int:
    if whole("points", points, 2) > grids.MAX_POINTS:
        raise ModelError(f"points is {points}; expected 2 to {grids.MAX_POINTS}")
    return int(points)


def trait(name: str, points: int | None = None, *, reported: bool = True) -> Fragment:
    """A normal variable with a `mean` and an `sd` in each group, on a grid from -4 to 4.

    A fit moves the grid to where the people are. Unless `points` is given, there are 21 at first,
    and a fit adds as many as the answers need.
    """
    grid = np.linspace(-4, 4, 21 if points is None else _points(points))
    return normal({name_of(name): grid}, reported=reported, refine=points is None)


def traits(names: Iterable[str] | Mapping[str, int], points: int | None = None) -> Fragment:
    """Normal variables with a `correlation` for each pair.

    `names` may map each to the number of items that measure it, by which its grid is chosen.
    """
    listed = names_of(names, "traits")
    if not listed:
        raise ModelError("traits needs at least one name")
    given = names.values() if isinstance(names, Mapping) else [0] * len(listed)
    sizes = [whole("a trait's number of items", size) for size in given]
    most = grids.most_points(len(listed), sum(sizes))
    chosen = (
        grids.for_test(size, most) if points is None else grids.standard(_points(points))
        for size in sizes
    )
    return normal(dict(zip(listed, chosen, strict=True)), refine=points is None)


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
    above = trait(name, points, reported=False)
    return Fragment((*above.nodes, *children), above.joints)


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
                waiting.append((name, by_name(children)[name]))
    return Fragment(tuple(nodes))
