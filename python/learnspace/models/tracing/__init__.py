"""Learning over time."""

from ...estimate.validation import ForecastScores
from .dynamic import DynamicNetwork, learning
from .knowledge import KnowledgeTracing
from .learners import FactoredLearner, JointLearner, Learner, SkillLearner
from .structure import StructureTracing

__all__ = [
    "DynamicNetwork",
    "FactoredLearner",
    "ForecastScores",
    "JointLearner",
    "KnowledgeTracing",
    "Learner",
    "SkillLearner",
    "StructureTracing",
    "learning",
]
