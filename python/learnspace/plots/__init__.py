"""Pictures. Each takes `ax=None` and returns its axes. All but `to_dot` need matplotlib."""

from .criticism import (
    calibration,
    item_fit,
    posterior_check,
    prior_and_posterior,
    replicated_responses,
    residuals,
)
from .curricula import curriculum
from .estimates import convergence, item_parameters
from .graphs import hasse, network, to_dot
from .progress import course, learning_curves
from .scores import class_skills, information, item_curves, people_and_items

__all__ = [
    "calibration",
    "class_skills",
    "convergence",
    "course",
    "curriculum",
    "hasse",
    "information",
    "item_curves",
    "item_fit",
    "item_parameters",
    "learning_curves",
    "network",
    "people_and_items",
    "posterior_check",
    "prior_and_posterior",
    "replicated_responses",
    "residuals",
    "to_dot",
]
