"""What the statistics ask of a model and of a fit, without knowing their classes."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, Self, cast, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import _core
from ..data.codebook import Codebook
from ..data.frames import Frame
from ..data.responses import Responses
from ..data.wide import Part
from ..errors import DataError, ModelError
from ..runtime import Floats, run


class Static(Protocol):
    """A model of knowledge at one time."""

    @property
    def core(self) -> _core.Model: ...
    @property
    def items(self) -> tuple[str, ...]: ...
    @property
    def groups(self) -> tuple[str, ...]: ...
    @property
    def reported(self) -> dict[str, list[str]]: ...
    @property
    def reported_codebooks(self) -> dict[str, Codebook]: ...
    @property
    def traits(self) -> dict[str, Floats]: ...
    @property
    def covariates(self) -> tuple[str, ...]: ...
    def read_new(self, responses: Responses | Frame, threads: int | None) -> Responses: ...
    def with_unseen(self, responses: Responses) -> Self: ...
    def read(self, responses: Responses | Frame, threads: int | None) -> Responses: ...
    def placed(self, responses: Responses) -> list[tuple[int, Part]]: ...
    def mastery(self, responses: Responses | Frame, *, threads: int | None = None) -> Floats: ...
    def log_likelihood(
        self, responses: Responses | Frame, *, threads: int | None = None
    ) -> float: ...


@runtime_checkable
class Fitted(Protocol):
    """The result of fitting any model."""

    model: Any
    responses: Responses
    log_likelihood: float

    @property
    def predictive(self) -> Any: ...
    @property
    def data(self) -> Any: ...
    @property
    def problem(self) -> _core.Problem: ...


def is_static(model: object) -> bool:
    return isinstance(getattr(model, "core", None), _core.Model)


def static(model: object, purpose: str, instead: str) -> Static:
    """`model`, unless it is not one of knowledge at one time."""
    if not is_static(model):
        raise ModelError(
            f"{purpose} needs a Blim or a Network, whose people stay as they are; got "
            f"{type(model).__name__}. {instead}"
        )
    return cast(Static, model)


def refuse_covariates(model: Static, purpose: str) -> None:
    if model.covariates:
        raise ModelError(
            f"{purpose} needs one prior for each group, and covariates give each person their "
            "own; fit the model without them"
        )


def is_fitted_to(fit: Fitted, responses: Responses | Frame, threads: int | None) -> bool:
    """Whether these are the answers of the fit, in any order."""
    if responses is fit.responses:
        return True
    try:
        found = fit.model.log_likelihood(responses, threads=threads)
    except DataError:
        return False
    return math.isclose(found, fit.log_likelihood, rel_tol=1e-10)


def is_local(responses: Responses) -> bool:
    return not hasattr(responses, "score_batches")


def require_local(responses: Responses) -> None:
    if not is_local(responses):
        raise DataError(
            "this needs the answers on one machine; pass a sample of the people as a frame"
        )


def statistics(model: Static, responses: Responses, threads: int | None) -> _core.Statistics:
    """The core's handle on a model with answers that it has read."""
    require_local(responses)
    parts = [(group, part.core) for group, part in model.placed(responses)]
    return _core.Statistics(model.core, parts, run(threads))


def in_input_order[T: np.generic](
    responses: Responses, values: NDArray[T], shape: Sequence[int]
) -> NDArray[T]:
    """An array for each person, from values that come group after group."""
    values = values.reshape(-1, *shape)
    rows = [part.rows for part in responses.parts if part.rows is not None]
    return values[np.argsort(np.concatenate(rows))] if rows else values


def table_of(*columns: pl.Series) -> pl.DataFrame:
    """A frame in which a column gets a trailing `_` if a later one has its name."""
    taken: dict[str, pl.Series] = {}
    for column in reversed(columns):
        name = column.name
        while name in taken:
            name += "_"
        taken[name] = column
    return pl.DataFrame(dict(reversed(taken.items())))


def design_effect(responses: Responses) -> float:
    """By how much unequal sampling weights widen the variance of a mean (Kish, 1965)."""
    if not responses.is_survey:
        return 1.0
    weights, counts = responses.weights, responses.counts
    return float((weights**2 / np.maximum(counts, 1)).sum() / weights.sum())


def check_rate(fdr: float) -> None:
    if not (isinstance(fdr, float) and 0 < fdr < 1):
        raise ModelError(f"fdr must be between 0 and 1, got {fdr!r}")


def discoveries(table: pl.DataFrame, fdr: float) -> pl.DataFrame:
    """Sorts by `p_value`, and adds Benjamini and Hochberg's `q_value` and `flagged`."""
    p_value = pl.col("p_value")
    scaled = p_value * p_value.count() / pl.int_range(1, pl.len() + 1)
    return (
        table.sort("p_value", nulls_last=True, maintain_order=True)
        .with_columns(q_value=scaled.cum_min(reverse=True))
        .with_columns(flagged=(pl.col("q_value") <= fdr).fill_null(False))
    )
