"""Which entry of a Q-matrix is wrong."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.frames import Frame
from ..data.responses import Responses
from ..errors import ModelError, TooLargeError
from ..estimate.fit import Fit
from ..models.network import Network
from ..runtime import Progress, run, running, whole
from ._evidence import LEVEL, UNSEEN, Change, Evidence, Score, judged, ranked
from ._neighbours import n_cheap_fits, quick_fit
from .variance import Variances

#: With more rows in an item's table, its tests allow for the lowest and the highest alone.
MAX_ROWS = 16
#: However large the network, this many entries are refitted by default.
MIN_REFITS = 3


def _gate(node: dict[str, Any]) -> str:
    """Whether a task turns on `"all"` or `"any"` of some skills, one `"variable"`, or `"more"`."""
    (how, parts), *_ = node["terms"][0].items()
    is_plain = how == "variable" or (how in ("all", "any") and all("variable" in p for p in parts))
    return str(how) if is_plain and len(node["terms"]) == 1 else "more"


@dataclass(frozen=True)
class _Task:
    """An item's position, its rule, the highest row of its table and its parents' positions."""

    at: int
    gate: str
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
        return self.lacking(skill, {"all": [self.top], "any": [0]}.get(self.gate, [0, self.top]))

    def lacking(self, skill: int, rows: Iterable[int]) -> Change:
        directions = [(-1, {"lacking": [skill, self.success(row)]}) for row in rows]
        return directions, self._nuisance(skill)


def _variables(model: Network) -> dict[str, int]:
    return {name: at for at, (name, *_) in enumerate(model.core.variables())}


def _task(model: Network, item: str) -> _Task:
    node = next(node for node in model.fragment.nodes if node["name"] == item)
    variables, n_rows = _variables(model), len(model.core.chance_outputs(item)[0])
    parents = [variables[name] for name in model.parents(item)]
    return _Task(model.items.index(item), _gate(node), n_rows - 1, parents)


def _is_separable(node: dict[str, Any], skill: str) -> bool:
    """Whether a skill is one of several terms of a task, with parameters that are its alone."""
    is_bound = any(node.get(option) for option in ("share", "share_slopes", "fixed", "weight"))
    return len(node["terms"]) > 1 and {"variable": skill} in node["terms"] and not is_bound


def _without(model: Network, item: str, skill: str) -> Network:
    """The network with a term less in one task, and the same values in every other node."""

    def trimmed(node: dict[str, Any]) -> dict[str, Any]:
        terms = [term for term in node["terms"] if term != {"variable": skill}]
        return {key: node[key] for key in node.keys() - {"table", "values"}} | {"terms": terms}

    nodes = (trimmed(node) if node["name"] == item else node for node in model.fragment.nodes)
    fewer = Network(replace(model.fragment, nodes=tuple(nodes)), groups=model.groups)
    own, others = (one.labels["item"].eq_missing(item).to_numpy() for one in (fewer, model))
    values = fewer.values.copy()
    values[~own] = model.values[~others]
    return fewer.with_values(values)


def _p_of_ratio(base: Fit[Network], fewer: Fit[Network]) -> float | None:
    """The likelihood-ratio test that the effects which `fewer` lacks are zero.

    None can be negative, so each is estimated at zero half of the time. The mixture of chi-squared
    distributions is exact for one effect, and takes several as independent.
    """
    n, statistic = (
        base.n_parameters - fewer.n_parameters,
        2 * (base.log_likelihood - fewer.log_likelihood),
    )
    if n < 1:
        return None
    if statistic <= 0:
        return 1.0
    tails = ((k, _core.chi_squared_tail(statistic, k) or 0) for k in range(1, n + 1))
    return float(sum(math.comb(n, k) / 2**n * tail for k, tail in tails))


def _p_of_scores(fewer: Fit[Network], item: str, skill: str, threads: int | None) -> float:
    """The score test of the same, in two rows of the item's table at a time. 0 if there is none."""
    task, variable = _task(fewer.model, item), _variables(fewer.model)[skill]
    rows = [{row, task.top - row} for row in range(min(task.top, MAX_ROWS) // 2 + 1)]
    changes = [task.lacking(variable, sorted(both)) for both in rows]
    evidence = Evidence(fewer.model, fewer.responses, run(threads))
    p_values = [test[1] for test in evidence.tests(changes, UNSEEN) if test]
    return min(min(p_values, default=0) * len(p_values), 1)


def no_effect(
    model: Network,
    responses: Responses,
    table: pl.DataFrame,
    refits: int | None,
    threads: int | None,
) -> pl.Series:
    """For each row of `table`, the p-value of a refit without its skill, if it gets one."""
    nodes = {node["name"]: node for node in model.fragment.nodes}
    entries = table.with_row_index().filter(change="remove").sort("effect", maintain_order=True)
    chosen = [row for row in entries[:, :3].rows() if _is_separable(nodes[row[1]], row[2])]
    if refits is None:
        refits = max(n_cheap_fits(model, responses), MIN_REFITS)
    found: list[float | None] = [None] * table.height
    if chosen := chosen[: whole("refits", refits)]:
        base = quick_fit(model, responses, threads)
        for at, item, skill in chosen:
            fewer = quick_fit(_without(base.model, item, skill), responses, threads)
            # An adaptive test leaves other parameters barely determined. They bend to the skill,
            # which doubles the ratio's false alarms, but the score test does not let them.
            if (p_value := _p_of_ratio(base, fewer)) is not None:
                found[at] = max(p_value, _p_of_scores(fewer, item, skill, threads))
    return pl.Series(found, dtype=pl.Float64)


def _pvaf(
    model: Network, responses: Responses, table: pl.DataFrame, threads: int | None
) -> pl.Series:
    """For each row of `table`, the item's PVAF after that change, if the skills are few enough."""
    try:
        variances = Variances(model, responses, threads)
    except TooLargeError, ModelError:
        return pl.repeat(None, table.height, dtype=pl.Float64, eager=True)
    rows = {item: (variances.bits(model.parents(item)), at) for at, item in enumerate(model.items)}
    changed = (
        variances.shares[rows[item][0] ^ variances.bits([skill]), rows[item][1]]
        for item, skill in table.select("item", "skill").rows()
    )
    return pl.Series(changed, dtype=pl.Float64).fill_nan(None)


def check_qmatrix(
    fit: Fit[Network] | Network,
    responses: Responses | Frame,
    *,
    candidates: int | None = None,
    refits: int | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> pl.DataFrame:
    """The entries of a Q-matrix with the evidence against each, the most doubtful first.

    Args:
        fit: A network of binary skills, on which its items depend directly.
        candidates: How many of the zeros get a test, which takes a pass for each skill among
            them. A screening pass picks them. By default all for up to 32 skills, and else 40.
        refits: Under G-DINA and the additive rules, how many of the ones get a refit without
            their skill, from the smallest `effect` up. By default as many as are cheap, from 3 to
            100.

    Returns:
        `item`, `skill`, the `change` that is weighed (`"remove"` or `"add"`), `effect`, the
        evidence as in `check_prerequisites`, and `p_no_effect`. `effect` is the most that a listed
        skill changes the chance of success. Under DINA and DINO a needless skill spoils the fit,
        and gets a small `p_value`. Other rules fit it with no effect, which `p_no_effect` tests: a
        small one shows that the skill is needed. Entries with one above 0.05 come right after
        the significant changes. With up to 12 skills, `pvaf` is the item's after the change.
    """
    model, responses = judged(fit, Network, responses, threads)
    variables = _variables(model)
    for name in variables:
        if name in model.levels or len(model.reported.get(name, "01")) != 2:
            raise ModelError(
                f"{name!r} is not a binary skill, so this network has no Q-matrix to check"
            )
    skills, tasks = model.skills, [_task(model, item) for item in model.items]
    rows: list[tuple[str, str, str, float | None]] = []
    changes: list[Change | None] = []
    for at, item in enumerate(model.items):
        parents, success = model.parents(item), model.table(item)[..., -1]
        for axis, skill in enumerate(parents):
            if skill in model.reported:
                rows.append((item, skill, "remove", np.abs(np.diff(success, axis=axis)).max()))
                changes.append(tasks[at].removal(variables[skill]))
    places = [variables[skill] for skill in skills]
    zeros = np.argwhere(np.array([~np.isin(places, task.parents) for task in tasks]))[:, ::-1]
    screens = [task.success(0 if task.gate == "any" else task.top) for task in tasks]
    n_tests = sum(change is not None for change in changes) + len(zeros)
    with running(threads, progress, "blocks") as job:
        evidence = Evidence(model, responses, job)
        for other, at in evidence.shortlist(places, screens, zeros, candidates):
            rows.append((model.items[at], skills[other], "add", None))
            changes.append(tasks[at].addition(places[other]))
        schema = {"item": pl.String, "skill": pl.String, "change": pl.String, "effect": pl.Float64}
        table = evidence.table(pl.DataFrame(rows, schema, orient="row"), changes)
    table = ranked(table, n_tests)
    table = table.with_columns(
        p_no_effect=no_effect(model, responses, table, refits, threads),
        pvaf=_pvaf(model, responses, table, threads),
    )
    tier = (
        pl.when(pl.col("p_adjusted") < LEVEL)
        .then(0)
        .when(pl.col("p_no_effect") > LEVEL)
        .then(2 - pl.col("p_no_effect"))
        .when(pl.col("z").is_not_null())
        .then(2)
        .otherwise(3 + pl.col("effect").fill_null(2))
    )
    return table.sort(tier, maintain_order=True)
