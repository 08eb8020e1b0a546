"""Which entry of a Q-matrix is wrong."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._frames import Frame
from .._runtime import Progress, running
from ..errors import ModelError
from ..fit import Fit
from ..network.model import Network
from ..responses import Responses
from ._evidence import Change, Evidence, Score, judged, ranked

#: With more rows in an item's table, its tests allow for the lowest and the highest alone.
MAX_ROWS = 16


def _gate(node: dict[str, Any]) -> str | None:
    """Whether a task turns on `"all"` or `"any"` of some skills, or on one `"variable"`."""
    (how, parts), *_ = node["terms"][0].items()
    is_plain = how == "variable" or (how in ("all", "any") and all("variable" in p for p in parts))
    return how if is_plain and len(node["terms"]) == 1 else None


@dataclass(frozen=True)
class _Task:
    """An item's position, its rule, the highest row of its table and its parents' positions."""

    at: int
    gate: str | None
    top: int
    parents: list[int]

    def success(self, row: int) -> Score:
        return {"success": [self.at, row]}

    def _nuisance(self, skill: int) -> list[Score]:
        rows = range(self.top + 1) if self.top < MAX_ROWS else (0, self.top)
        skills = dict.fromkeys([*self.parents, skill])
        return [self.success(row) for row in rows] + [{"lowest": at} for at in skills]

    def removal(self, skill: int) -> Change | None:
        """Without a needless skill, people do better than the gate says, or with it worse."""
        if self.gate == "all":
            return [(1, {"success_at": [self.at, 0, skill, 0]})], self._nuisance(skill)
        if self.gate == "any":
            return [(-1, {"success_at": [self.at, self.top, skill, 1]})], self._nuisance(skill)
        return None

    def addition(self, skill: int) -> Change:
        """Without a skill that matters, people do worse than others in their row."""
        rows = {"all": [self.top], "any": [0]}.get(self.gate or "", [0, self.top])
        return [(-1, {"lacking": [skill, self.success(row)]}) for row in rows], self._nuisance(
            skill
        )


def check_qmatrix(
    fit: Fit[Network] | Network,
    responses: Responses | Frame,
    *,
    candidates: int | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """The entries of a Q-matrix with the evidence against each, the most doubtful first.

    Args:
        fit: A network of binary skills, on which its items depend directly.
        candidates: How many of the zeros get a test, which takes a pass for each skill among
            them. A screening pass picks them. By default all for up to 32 skills, and else 20.

    Returns:
        `item`, `skill`, the `change` that is weighed (`"remove"` or `"add"`), `effect`, and the
        evidence as in `check_prerequisites`. `effect` is the most that a listed skill changes
        the chance of success. A removal has a test only under DINA and DINO rules with several
        skills. Other rules can fit a needless skill, which then shows as a small `effect`.
    """
    model, responses = judged(fit, Network, responses, threads)
    variables = {name: at for at, (name, *_) in enumerate(model._native.variables())}
    for name in variables:
        if name in model._levels or len(model._reported.get(name, "01")) != 2:
            raise ModelError(
                f"{name!r} is not a binary skill, so this network has no Q-matrix to check"
            )
    nodes = {node["name"]: node for node in model._fragment.nodes}
    skills, tasks = model.skills, []
    rows: list[tuple[str, str, str, float | None]] = []
    changes: list[Change | None] = []
    for at, (item, output) in enumerate(
        zip(model.items, model._native.success_outputs(), strict=True)
    ):
        parents, success = model.parents(item), model.table(item)[..., -1]
        tasks.append(
            _Task(at, _gate(nodes[item]), len(output) - 1, [variables[p] for p in parents])
        )
        for axis, skill in enumerate(parents):
            if skill in model._reported:
                rows.append((item, skill, "remove", np.abs(np.diff(success, axis=axis)).max()))
                changes.append(tasks[at].removal(variables[skill]))
    places = [variables[skill] for skill in skills]
    zeros = np.argwhere(np.array([~np.isin(places, task.parents) for task in tasks]))
    screens = [task.success(0 if task.gate == "any" else task.top) for task in tasks]
    screens += [{"lowest": at} for at in places]
    n_tests = sum(change is not None for change in changes) + len(zeros)
    with running(threads, progress, "blocks") as job:
        evidence = Evidence(model, responses, job)
        pairs = zeros + np.array([0, len(tasks)])
        for at, other in zeros[evidence.shortlist(screens, pairs, -1, candidates, len(skills))]:
            rows.append((model.items[at], skills[other], "add", None))
            changes.append(tasks[at].addition(places[other]))
        schema = {"item": pl.String, "skill": pl.String, "change": pl.String, "effect": pl.Float64}
        table = evidence.table(pl.DataFrame(rows, schema, orient="row"), changes)
    untested = pl.when(pl.col("z").is_null()).then(pl.col("effect").fill_null(2))
    return ranked(table, n_tests).sort(untested, maintain_order=True)
