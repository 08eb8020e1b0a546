"""Pictures. Each takes `ax=None` and returns its axes. All but `to_dot` need matplotlib."""

from .criticism import (
    calibration,
    item_fit,
    posterior_check,
    prior_and_posterior,
    replicated_responses,
    residuals,
)
from .estimates import convergence, item_parameters
from .graphs import hasse, network, to_dot
from .progress import course, learning_curves

__all__ = [
    "calibration",
    "convergence",
    "course",
    "hasse",
    "item_fit",
    "item_parameters",
    "learning_curves",
    "network",
    "posterior_check",
    "prior_and_posterior",
    "replicated_responses",
    "residuals",
    "to_dot",
]
