"""Which parameters the answers can determine."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from .. import _constraints, _core
from .._constraints import Fixed, Tied
from .._runtime import run, to_json
from ..blim import Blim
from ..errors import ModelError, TooLargeError
from ..fit import Fit
from ..responses import Responses
from ..static import StaticModel
from ..structure import Structure


@dataclass(frozen=True)
class Identifiability:
    """What one answer to each item can determine, locally and at typical values.

    Attributes:
        identifiable: Whether it determines every parameter, or `None` if that was not established.
        rank: The rank of the Jacobian of the patterns' probabilities, if it was computed.
        n_parameters: The number of free parameters.
        forward_graded: The items that can be added to every state.
        backward_graded: The items that can be removed from every state.
        trade_offs: Sets of parameters that can change together without changing any probability.
        not_tested: What was left out because of the model's size, if anything was.
    """

    identifiable: bool | None
    rank: int | None
    n_parameters: int
    forward_graded: tuple[str, ...]
    backward_graded: tuple[str, ...]
    trade_offs: list[tuple[str, ...]]
    not_tested: str | None


def check_identifiability(
    model: Structure | StaticModel | Fit[StaticModel],
    *,
    fixed: Fixed = None,
    tied: Tied = None,
    threads: int | None = None,
) -> Identifiability:
    """Finds which parameters of a structure's BLIM, a model or a fit trade off against each other.

    The parameters are those that `fit` would estimate with the same `fixed` and `tied`. Past 150
    items or 2,600 parameters, only the trade-offs that follow from graded items are given.
    """
    if isinstance(model, Fit):
        constraints, is_constrained, model = model._constraints, model._is_constrained, model.model
    else:
        model = Blim(model) if isinstance(model, Structure) else model
        if isinstance(model, StaticModel):
            nobody = Responses({item: [] for item in model.items})
            model = model._for_fitting(nobody, _constraints.as_mapping(fixed))[0]
            constraints, is_constrained = (
                to_json(_constraints.resolve(model, False, fixed, None, tied)),
                bool(fixed or tied),
            )
    if not isinstance(model, StaticModel):
        raise ModelError(
            f"expected a Structure, a Blim, a Network or a fit of one, got {type(model).__name__}"
        )
    graded = model.structure._native.graded_items() if isinstance(model, Blim) else ([], [])
    forward, backward = (tuple(model.items[at] for at in items) for items in graded)
    try:
        n_parameters, rank, groups = _core.identifiability(model._native, constraints, run(threads))
    except TooLargeError as error:
        known = [] if is_constrained else model._known_trade_offs()
        pairs = [
            tuple(kind if kind == "state" else f"{kind}[{item}]" for kind in kinds)
            for item, *kinds in known
        ]
        return Identifiability(
            False if pairs else None,
            None,
            model._native.dimension(constraints),
            forward,
            backward,
            pairs,
            str(error),
        )
    name = pl.concat_str(
        "parameter",
        pl.format(
            "[{}]", pl.concat_str(pl.exclude("parameter"), separator=", ", ignore_nulls=True)
        ),
    )
    names = model._named_labels().select(name.str.strip_suffix("[]")).to_series()
    trade_offs = [tuple(names.gather(group)) for group in groups]
    return Identifiability(
        rank == n_parameters, rank, n_parameters, forward, backward, trade_offs, None
    )
