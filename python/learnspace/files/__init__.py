"""Users' files, also those larger than memory."""

from .networks import read_network, write_network
from .qmatrix import read_qmatrix, write_qmatrix
from .responses import read_responses
from .scores import write_scores
from .structure_writing import write_structure
from .structures import read_structure

__all__ = [
    "read_network",
    "read_qmatrix",
    "read_responses",
    "read_structure",
    "write_network",
    "write_qmatrix",
    "write_scores",
    "write_structure",
]
