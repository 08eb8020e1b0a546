"""Tables of 0 and 1 with named columns, as structures and Q-matrices are kept."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..data.codebook import codebook_of
from ..data.names import check_distinct
from ..errors import DataError, LearnspaceError
from ..models.storage import replacing
from . import _cells
from ._cells import ROW, key
from ._table import ROW_NAMES
from .opening import refuse_formulas

#: Names to which a reader gives a meaning.
_SPECIAL = {"item", "prerequisite", "statesize", "stateid", "strategy", "resp", "na", *ROW_NAMES}


def digits(
    frame: pl.DataFrame, columns: Sequence[str], most: int = 1, hint: str = ""
) -> NDArray[np.uint8]:
    """The columns' cells, each from 0 to `most`."""
    if not columns or not frame.height:
        raise DataError("expected columns of 0 and 1 under a header, and at least one row")
    cells = [frame[name] for name in columns]
    if all(own.dtype == pl.Int8 and not own.has_nulls() for own in cells):
        plain = np.array([own.to_numpy() for own in cells]).view(np.uint8)
        if plain.max() <= most:
            return plain.T
    book = codebook_of(tuple(map(str, range(most + 1))))
    coding = _cells.Coding({"true": 1, "false": 0}, hint=hint, allow_missing=False)
    matrix = np.empty((frame.height, len(columns)), np.uint8)
    for at, name in enumerate(columns):
        matrix[:, at] = book.read(coding.answers(frame[name], frame[ROW], book))
    return matrix


def labels(frame: pl.DataFrame, column: str) -> list[str]:
    """A column of names."""
    return _cells.names(frame[column], frame[ROW]).cast(pl.String).to_list()


def _are_plain(names: Sequence[str]) -> bool:
    """Whether names surely read back from CSV. Any others are put to the test."""
    keys = set(map(key, names))
    is_word = re.compile(r"\w([\w .()-]*[\w)])?").fullmatch
    is_distinct = len(keys) == len(names) and keys.isdisjoint(_SPECIAL)
    is_header = not all(map(_cells.is_plain_answer, names[1:]))
    return is_distinct and is_header and all(map(is_word, names))


def write_csv(
    path: Path,
    leading: Mapping[str, pl.Series],
    names: Sequence[str],
    matrix: NDArray[np.uint8],
    reads_back: Callable[[Path], bool],
) -> None:
    """Writes the `leading` columns and then a matrix, unless a name would not survive."""
    texts = (own.drop_nulls() for own in leading.values() if own.dtype == pl.String)
    named = list(dict.fromkeys(chain(names, *texts)))
    if not (are_plain := _are_plain(named)):
        refuse_formulas(pl.Series(named, dtype=pl.String), "JSON")
    check_distinct([*leading, *names])
    frame = pl.DataFrame({**leading, **dict(zip(names, matrix.T, strict=True))})
    with replacing(path) as draft:
        frame.write_csv(draft, quote_style="non_numeric")
        try:
            survived = are_plain or reads_back(draft)
        except LearnspaceError:
            survived = False
        if not survived:
            raise DataError(
                "CSV cannot hold these names, as one is empty, has spaces at an end, or would be "
                "taken for data or for a special column; write JSON"
            )
