"""Find out what a learner knows: knowledge structures, skill networks and adaptive tests."""

from . import discover, files, plots
from ._core import __version__
from .assess import select, stop
from .assess.assessment import Assessment, Question, Quota, Result
from .assess.study import Study, compare_designs, design_study
from .cluster import Partitioned
from .data.codebook import DONT_KNOW, SKIPPED
from .data.responses import Responses
from .data.structure import Distance, Structure
from .diagnose.comparison import compare, cross_validate
from .diagnose.dif import check_dif
from .diagnose.draws import Draws, sample_posterior, sample_prior
from .diagnose.identifiability import Identifiability, check_identifiability
from .diagnose.information import mutual_information
from .diagnose.posterior_check import PosteriorCheck, check_posterior
from .diagnose.predictive import PredictiveFit, check_people, chi_squared, predictive_fit
from .diagnose.recovery import Recovery, recovery_study
from .diagnose.residuals import check_instances, check_items, check_pairs
from .discover import *  # noqa: F403
from .errors import ConvergenceWarning, DataError, LearnspaceError, ModelError, TooLargeError
from .estimate.fit import Fit, likelihood_ratio
from .estimate.validation import CrossValidation
from .estimate.wald import Test
from .files import *  # noqa: F403
from .measure.goodness import M2
from .models import tracing
from .models.blim import Blim, SimpleLearning
from .models.course import Course, CourseFit, CourseLearner
from .models.loading import from_json, load
from .models.network import Network
from .models.static import Cost
from .models.tracing import *  # noqa: F403
from .network import nodes, rules

__all__ = [
    "DONT_KNOW",
    "SKIPPED",
    "Assessment",
    "Blim",
    "ConvergenceWarning",
    "Cost",
    "Course",
    "CourseFit",
    "CourseLearner",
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
__all__ += [
    "M2",
    "CrossValidation",
    "Draws",
    "PosteriorCheck",
    "PredictiveFit",
    "Recovery",
    "check_dif",
    "check_instances",
    "check_items",
    "check_pairs",
    "check_people",
    "check_posterior",
    "chi_squared",
    "compare",
    "cross_validate",
    "mutual_information",
    "predictive_fit",
    "recovery_study",
    "sample_posterior",
    "sample_prior",
]
__all__ += discover.__all__
__all__ += files.__all__
__all__ += tracing.__all__
