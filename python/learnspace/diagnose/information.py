"""How much one variable of a model says about another."""

from .. import _core
from ..data.names import name_of
from ..errors import ModelError
from ..estimate.fit import Fit
from ..models.static import StaticModel


def mutual_information(
    model: StaticModel | Fit[StaticModel],
    first: str,
    second: str,
    *,
    answers: tuple[bool, bool] = (False, False),
    group: object = None,
) -> float:
    """The mutual information between two skills, items or other variables, in bits.

    In a `Network`, an item's name stands for an answer to it. In a `Blim` it stands for its
    mastery, unless `answers` says otherwise for that name.
    """
    model = model.predictive if isinstance(model, Fit) else model
    if not isinstance(model, StaticModel):
        raise ModelError(f"expected a Blim, a Network or a fit of one, got {type(model).__name__}")
    if not (isinstance(answers, tuple | list) and len(answers) == 2):
        raise ModelError(f"answers must be a pair of booleans, got {answers!r}")
    hidden = {name for name, _, _ in model.core.variables()}
    one, other = (
        (name, bool(is_answer) or (name in model.items and name not in hidden))
        for name, is_answer in zip((name_of(first), name_of(second)), answers, strict=True)
    )
    return _core.mutual_information(
        model.core, None if group is None else name_of(group), one, other
    )
