"""Tables of 0 and 1, such as a Q-matrix."""

from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import ModelError
from .codebook import Codebook
from .frames import Frame, labels_of, refuse_first, to_frame, with_index


def indicators(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """A frame of 0 and 1 without gaps, as a matrix."""
    matrix = np.empty((frame.height, frame.width), dtype=bool)
    for at, codes in enumerate(Codebook.RIGHT_OR_WRONG.read_all(frame.get_columns())):
        if codes.min(initial=0) < 0:
            refuse_first(frame.to_series(at), pl.Series(codes < 0), "0 or 1")
        matrix[:, at] = codes
    return matrix


def _is_skill(column: pl.Series) -> bool:
    return set(column) <= {0, 1, "0", "1"}


def read_skill_map(qmatrix: Frame) -> tuple[list[str], dict[str, list[list[str]]]]:
    """A Q-matrix's skills, and for each item the skills of each of its rows."""
    indexed, index = with_index(qmatrix, "item")
    frame = to_frame(indexed)
    # An index names the items unless a column does.
    has_text = frame.dtypes[1:2] == [pl.String]
    if index is not None and has_text and not _is_skill(frame.to_series(1)):
        frame = frame[:, 1:]
    # Two items may be called 0 and 1, in that order.
    first = frame.to_series(0) if frame.width > 1 else pl.Series()
    if _is_skill(first) and labels_of(first).to_list() not in (["0"], ["1"], ["0", "1"]):
        raise ModelError(
            "a Q-matrix needs a column of item names, then a 0/1 column for each skill"
        )
    skills, rows = frame.columns[1:], dict[str, list[list[str]]]()
    for item, row in zip(
        labels_of(first), indicators(pl.DataFrame(frame.get_columns()[1:])).tolist(), strict=True
    ):
        if not any(row):
            raise ModelError(f"item {item!r} has no skill in the Q-matrix; every item needs one")
        rows.setdefault(item, []).append(list(compress(skills, row)))
    return skills, rows
