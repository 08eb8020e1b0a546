"""Tables of 0 and 1 with named columns, as structures and Q-matrices are kept."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..data.categories import categories_of
from ..data.names import check_distinct
from ..errors import DataError, LearnspaceError
from ..models.storage import replacing
from . import _cells
from ._cells import ROW
from ._text import refuse_formulas


def digits(
    frame: pl.DataFrame, columns: Sequence[str], most: int = 1, hint: str = ""
) -> NDArray[np.uint8]:
    """The columns' cells, each from 0 to `most`."""
    if not columns or not frame.height:
        raise DataError("expected columns of 0 and 1 under a header, and at least one row")
    levels = [str(digit) for digit in range(most + 1)]
    coding = _cells.Coding({"true": 1, "false": 0}, hint=hint, allow_missing=False)
    matrix = np.empty((frame.height, len(columns)), np.uint8)
    for at, name in enumerate(columns):
        matrix[:, at] = categories_of(coding.answers(frame[name], frame[ROW], levels), levels)
    return matrix


def labels(frame: pl.DataFrame, column: str) -> list[str]:
    """A column of names."""
    return _cells.names(frame[column], frame[ROW]).cast(pl.String).to_list()


def write_csv(
    path: Path,
    leading: Mapping[str, pl.Series],
    names: Sequence[str],
    matrix: NDArray[np.uint8],
    reads_back: Callable[[Path], bool],
) -> None:
    """Writes the `leading` columns and then a matrix, unless a name would not survive."""
    texts = (column for column in leading.values() if column.dtype == pl.String)
    refuse_formulas(pl.concat([pl.Series(names, dtype=pl.String), *texts]), "JSON")
    check_distinct([*leading, *names])
    frame = pl.DataFrame({**leading, **dict(zip(names, matrix.T, strict=True))})
    with replacing(path) as draft:
        frame.write_csv(draft, quote_style="non_numeric")
        try:
            survived = reads_back(draft)
        except LearnspaceError:
            survived = False
        if not survived:
            raise DataError(
                "CSV cannot hold these names, as one is empty, has spaces at an end, or would be "
                "taken for data or for a special column; write JSON"
            )
