"""Wald tests of contrasts, and of simpler rules for items (de la Torre and Lee, 2013)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.names import name_of
from ..errors import ModelError
from ..runtime import Floats, number

#: A weight for each of some parameters: `kind`, `(kind, item)` or `(kind, item, group)`.
type Contrast = Mapping[Any, float]


@dataclass(frozen=True)
class Test:
    """A test statistic.

    Attributes:
        statistic: Its value.
        df: Its degrees of freedom.
        p_value: The chance of a value at least as large, if the tested model holds.
    """

    statistic: float
    df: int
    p_value: float


def _test(differences: Floats, errors: Floats) -> Test | None:
    """Whether `differences` are zero, given their independent `errors`, if they have any."""
    spreads = np.linalg.norm(errors, axis=0)
    if not (spreads > 1e-9).all():
        return None
    sizes, directions = np.linalg.eigh((errors / spreads).T @ (errors / spreads))
    kept = sizes > 1e-9
    statistic = float(
        (np.square((differences / spreads) @ directions[:, kept]) / sizes[kept]).sum()
    )
    df = int(kept.sum())
    return Test(statistic, df, _core.chi_squared_tail(statistic, df) or 0.0)


def _position(table: pl.DataFrame, selector: object) -> int:
    names = selector if isinstance(selector, tuple) else (selector,)
    columns = [name for name in ("parameter", "item", "group") if name in table]
    matches = [
        pl.col(column).is_null() if name is None else pl.col(column) == name_of(name)
        for column, name in zip(columns, names, strict=False)
    ]
    found = table.with_row_index().filter(matches)
    if found.height != 1 or len(names) > len(columns):
        raise ModelError(
            f"{selector!r} must name one parameter as ({', '.join(columns)}), but fits "
            f"{found.height if len(names) <= len(columns) else 0}; see fit.model.parameters()"
        )
    if (status := found["status"].item()) not in ("ok", "weak", "fixed"):
        raise ModelError(f"{selector!r} is {status}, so a Wald test of it would mislead")
    return int(found["index"].item())


def test_contrasts(
    table: pl.DataFrame,
    errors: Floats,
    contrasts: Contrast | Iterable[Contrast],
    equals: float | Iterable[float],
) -> Test:
    """`table` has each parameter's labels, `estimate` and `status`."""
    is_several = isinstance(contrasts, Iterable) and not isinstance(contrasts, Mapping)
    rows: list[Any] = list(contrasts) if is_several else [contrasts]
    if not rows or not all(isinstance(row, Mapping) and row for row in rows):
        raise ModelError(
            "contrasts must be a weight for each of some parameters, as in "
            f'{{("slip", "add"): 1, ("slip", "divide"): -1}}, or a list of such; got {contrasts!r}'
        )
    targets = list(equals) if isinstance(equals, Iterable) else [equals] * len(rows)
    if len(targets) != len(rows):
        raise ModelError(f"equals must be one number or {len(rows)}, got {len(targets)}")
    weights = np.zeros((table.height, len(rows)))
    for column, row in enumerate(rows):
        for selector, weight in row.items():
            weights[_position(table, selector), column] += number(repr(selector), weight)
    found = table["estimate"].to_numpy() @ weights - [number("equals", one) for one in targets]
    if not np.isfinite(found).all():
        raise ModelError("the weights of contrasts, and equals, must be finite")
    if (test := _test(found, errors @ weights)) is None:
        raise ModelError("a contrast has no error, because its parameters are fixed or tied")
    return test


def _rule_tests(skills: Floats, chances: Floats, errors: Floats) -> Iterable[tuple[str, Test]]:
    """For each rule, whether the chances on its scale lie in the span of its features."""
    forms: dict[str, tuple[Floats, Floats, Floats | float]] = {
        "dina": (skills.min(axis=1), chances, 1.0),
        "dino": (skills.max(axis=1), chances, 1.0),
        "acdm": (skills, chances, 1.0),
    }
    if chances.min() > 1e-6:
        forms["rrum"] = (skills, np.log(chances), 1 / chances)
        if chances.max() < 1 - 1e-6:
            forms["llm"] = (skills, np.log(chances / (1 - chances)), 1 / (chances * (1 - chances)))
    for rule, (features, scaled, speeds) in forms.items():
        design = np.column_stack([np.ones(len(chances)), features])
        others = np.linalg.svd(design)[0][:, np.linalg.matrix_rank(design) :]
        if others.size and (test := _test(scaled @ others, errors * speeds @ others)):
            yield rule, test


def test_rules(table: pl.DataFrame, errors: Floats, level: float) -> pl.DataFrame:
    """Each simpler rule against each item's free table over several binary skills."""
    cells = table.with_row_index().filter(
        pl.col("parameter").str.starts_with("success("),
        pl.col("parameter").str.contains(r"^success\([01](,[01])+\)$").all().over("item"),
        *([pl.col("group").is_null()] if "group" in table else []),
    )
    rows = []
    for (item,), own in cells.group_by("item", maintain_order=True):
        skills = np.array([name[8:-1].split(",") for name in own["parameter"]], dtype=float)
        if not own["status"].is_in(["unanswered", "unidentified"]).any():
            tests = _rule_tests(skills, own["estimate"].to_numpy(), errors[:, own["index"]])
            rows += [(item, rule, test.statistic, test.df, test.p_value) for rule, test in tests]
    if not rows:
        raise ModelError(
            "no item has an identified table over several binary skills to simplify; fit "
            'Network.from_qmatrix(..., "gdina"), or give wald some contrasts'
        )
    tested = pl.DataFrame(rows, ["item", "rule", "statistic", "df", "p_value"], orient="row")
    # Of the rules that stand, the simplest, and of those the one that fits best.
    merit = pl.when(pl.col("p_value") > level).then(pl.col("df") + pl.col("p_value") / 2)
    is_best = merit.rank("ordinal", descending=True).over("item") == 1
    return tested.with_columns(chosen=is_best.fill_null(False))
