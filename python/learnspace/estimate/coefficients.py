"""Coefficients that are functions of the parameters: slopes on covariates, and the LCDM's terms."""

import itertools
import json
import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .. import _core
from ..data.responses import Responses
from ..errors import DataError
from ..runtime import Floats

#: A chance nearer than this to 0 or 1 is taken at this distance, so that its logit is finite.
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Coefficient:
    """An estimate with its labels, and its derivative by each parameter that it depends on."""

    labels: dict[str, str]
    estimate: float
    gradient: dict[int, float]


def standardised(responses: Responses, known: Container[str]) -> list[dict[str, Any]]:
    """The mean and the spread of each covariate that is not `known`, as the core takes them."""
    found = []
    for column in (own for own in responses.covariates if own.name not in known):
        values, weights = column.to_numpy(), responses.weights
        if len(np.unique(values[weights > 0])) < 2:
            raise DataError(f"the covariate {column.name!r} is the same for everyone; leave it out")
        centre = np.average(values, weights=weights)
        unit = np.sqrt(np.average((values - centre) ** 2, weights=weights))
        found.append({"name": column.name, "centre": float(centre), "unit": float(unit)})
    return found


def slopes(
    core: _core.Model, named: _core.Parameters, traits: list[str], values: Floats
) -> list[Coefficient]:
    """The effects of the covariates, for one of their own units."""
    rows = []
    for owner, own in itertools.product(traits or [""], json.loads(core.covariates())):
        labels = ({"trait": owner} if len(traits) > 1 else {}) | {"covariate": own["name"]}
        for at in named.positions(f"effect({own['name']})", owner):
            rows.append(Coefficient(labels, values[at] / own["unit"], {at: 1 / own["unit"]}))
    return rows


def log_linear(
    item: str, skills: list[str], named: _core.Parameters, values: Floats
) -> list[Coefficient]:
    """An item's table as terms that add up to the logit of each row that can occur."""
    terms: dict[frozenset[str], Coefficient] = {}
    for size in range(len(skills) + 1):
        for held in itertools.combinations(skills, size):
            ranks = ",".join("01"[skill in held] for skill in skills)
            kind = {"0": "guess", "1": "slip"}.get(ranks, f"success({ranks})")
            for at in named.positions(kind, item):
                sign = -1 if kind == "slip" else 1
                chance = min(max(values[at], _LEAST_CHANCE), 1 - _LEAST_CHANCE)
                logit = sign * math.log(chance / (1 - chance))
                gradient = {at: sign / (chance * (1 - chance))}
                for lower in (term for own, term in terms.items() if own <= set(held)):
                    logit -= lower.estimate
                    for other, slope in lower.gradient.items():
                        gradient[other] = gradient.get(other, 0) - slope
                labels = {"item": item, "covariate": ":".join(held) or "intercept"}
                terms[frozenset(held)] = Coefficient(labels, logit, gradient)
    return list(terms.values())


def coefficient_table(rows: list[Coefficient], status: pl.Series, errors: Floats) -> pl.DataFrame:
    """The rows with their `se`. `errors.T @ errors` is the parameters' covariance."""
    is_sound = status.is_in(["ok", "weak", "fixed"]).to_numpy()

    def error(gradient: dict[int, float]) -> float | None:
        places = list(gradient)
        size = float(np.linalg.norm(errors[:, places] @ list(gradient.values())))
        return size if size > 0 and is_sound[places].all() else None

    labels = pl.DataFrame([row.labels for row in rows], infer_schema_length=None)
    return labels.with_columns(
        estimate=pl.Series([row.estimate for row in rows]),
        se=pl.Series([error(row.gradient) for row in rows], dtype=pl.Float64),
    )
