"""Which parameters the answers can determine."""

from dataclasses import dataclass

import polars as pl

from .. import _core
from ..data.responses import Responses
from ..data.structure import Structure
from ..errors import ModelError, TooLargeError
from ..estimate.constraints import Fixed, Tied, as_mapping, resolve
from ..estimate.fit import Fit
from ..models.blim import Blim
from ..models.static import StaticModel
from ..runtime import run, to_json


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
        constraints, is_constrained, model = model.constraints, model.is_constrained, model.model
    else:
        model = Blim(model) if isinstance(model, Structure) else model
        if isinstance(model, StaticModel):
            nobody = Responses({item: [] for item in model.items})
            model = model.for_fitting(nobody, as_mapping(fixed))[0]
            constraints, is_constrained = (
                to_json(resolve(model, False, fixed, None, tied)),
                bool(fixed or tied),
            )
    if not isinstance(model, StaticModel):
        raise ModelError(
            f"expected a Structure, a Blim, a Network or a fit of one, got {type(model).__name__}"
        )
    graded = model.structure.core.graded_items() if isinstance(model, Blim) else ([], [])
    forward, backward = (tuple(model.items[at] for at in items) for items in graded)
    try:
        n_parameters, rank, groups = _core.identifiability(model.core, constraints, run(threads))
    except TooLargeError as error:
        known = [] if is_constrained else model.known_trade_offs()
        pairs = [
            tuple(kind if kind == "state" else f"{kind}[{item}]" for kind in kinds)
            for item, *kinds in known
        ]
        return Identifiability(
            False if pairs else None,
            None,
            model.core.dimension(constraints),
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
    names = model.named_labels().select(name.str.strip_suffix("[]")).to_series()
    trade_offs = [tuple(names.gather(group)) for group in groups]
    return Identifiability(
        rank == n_parameters, rank, n_parameters, forward, backward, trade_offs, None
    )
