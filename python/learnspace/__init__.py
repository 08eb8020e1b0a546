"""Find out what a learner knows: knowledge structures, skill networks and adaptive tests."""

from . import diagnose, discover, files, plots
from ._core import __version__
from .assess import select, stop
from .assess.assessment import DONT_KNOW, SKIPPED, Assessment, Question, Quota, Result
from .assess.study import Study, compare_designs, design_study
from .cluster import Partitioned
from .data.responses import Responses
from .data.structure import Distance, Structure
from .diagnose import *  # noqa: F403
from .diagnose.identifiability import Identifiability, check_identifiability
from .discover import *  # noqa: F403
from .errors import ConvergenceWarning, DataError, LearnspaceError, ModelError, TooLargeError
from .estimate.fit import Fit, Test, likelihood_ratio
from .files import *  # noqa: F403
from .models import tracing
from .models.blim import Blim, SimpleLearning
from .models.network import Network
from .models.static import Cost
from .models.storage import from_json, load
from .models.tracing import *  # noqa: F403
from .network import nodes, rules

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
__all__ += diagnose.__all__
__all__ += discover.__all__
__all__ += files.__all__
__all__ += tracing.__all__
