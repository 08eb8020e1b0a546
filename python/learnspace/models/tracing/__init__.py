"""Learning over time."""

from .dynamic import DynamicNetwork, learning
from .knowledge import KnowledgeTracing
from .learners import FactoredLearner, JointLearner, SkillLearner
from .structure import StructureTracing
from .validation import ForecastScores

__all__ = [
    "DynamicNetwork",
    "FactoredLearner",
    "ForecastScores",
    "JointLearner",
    "KnowledgeTracing",
    "SkillLearner",
    "StructureTracing",
    "learning",
]
