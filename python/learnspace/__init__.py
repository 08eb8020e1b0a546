"""Find out what a learner knows: knowledge structures, skill networks and adaptive tests."""

from . import criticism, discovery, files, plots, tracing
from ._core import __version__
from .assess import select, stop
from .assess.assessment import DONT_KNOW, SKIPPED, Assessment, Question, Quota, Result
from .assess.study import Study, compare_designs, design_study
from .blim import Blim, SimpleLearning
from .check.identifiability import Identifiability, check_identifiability
from .cluster import Partitioned
from .criticism import *  # noqa: F403
from .discovery import *  # noqa: F403
from .errors import ConvergenceWarning, DataError, LearnspaceError, ModelError, TooLargeError
from .files import *  # noqa: F403
from .fit import Fit, Test, likelihood_ratio
from .network import nodes, rules
from .network.model import Network
from .responses import Responses
from .static import Cost
from .storage import from_json, load
from .structure import Distance, Structure
from .tracing import *  # noqa: F403

__all__ = [
    "DONT_KNOW",
    "SKIPPED",
    "Assessment",
    "Blim",
    "ConvergenceWarning",
    "Cost",
    "DataError",
    "Distance",
    "Fit",
    "Identifiability",
    "LearnspaceError",
    "ModelError",
    "Network",
    "Partitioned",
    "Question",
    "Quota",
    "Responses",
    "Result",
    "SimpleLearning",
    "Structure",
    "Study",
    "Test",
    "TooLargeError",
    "__version__",
    "check_identifiability",
    "compare_designs",
    "design_study",
    "from_json",
    "likelihood_ratio",
    "load",
    "nodes",
    "plots",
    "rules",
    "select",
    "stop",
]
__all__ += criticism.__all__
__all__ += discovery.__all__
__all__ += files.__all__
__all__ += tracing.__all__
