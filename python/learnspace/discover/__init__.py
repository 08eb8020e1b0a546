"""Finding and repairing structures."""

from .choice import Choice, choose_model
from .correlations import skill_graph
from .iita import ItemTree, item_tree_analysis
from .links import check_prerequisites, suggest_prerequisites
from .qmatrix import check_qmatrix
from .query import ExpertQuestion, Query
from .search import Search, search_prerequisites
from .variance import pvaf

__all__ = [
    "Choice",
    "ExpertQuestion",
    "ItemTree",
    "Query",
    "Search",
    "check_prerequisites",
    "check_qmatrix",
    "choose_model",
    "item_tree_analysis",
    "pvaf",
    "search_prerequisites",
    "skill_graph",
    "suggest_prerequisites",
]
