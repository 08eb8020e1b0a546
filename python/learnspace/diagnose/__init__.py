"""How well a model fits."""

from .comparison import CrossValidation, compare, cross_validate
from .draws import Draws, sample_posterior, sample_prior
from .information import mutual_information
from .posterior_check import PosteriorCheck, check_posterior
from .predictive import PredictiveFit, check_people, chi_squared, predictive_fit
from .recovery import Recovery, recovery_study
from .residuals import check_instances, check_items, check_pairs

__all__ = [
    "CrossValidation",
    "Draws",
    "PosteriorCheck",
    "PredictiveFit",
    "Recovery",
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
