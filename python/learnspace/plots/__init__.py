"""Pictures. Each takes `ax=None` and returns its axes. All but `to_dot` need matplotlib."""

from .estimates import convergence, item_parameters
from .graphs import hasse, network, to_dot
from .progress import course, learning_curves

__all__ = [
    "convergence",
    "course",
    "hasse",
    "item_parameters",
    "learning_curves",
    "network",
    "to_dot",
]
