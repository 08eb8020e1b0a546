"""Finds the separator and the header among the first rows of a table."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice

from ..errors import DataError
from ._cells import is_plain_answer

#: The rows that are looked at, empty ones included.
SAMPLE_ROWS = 200
Rows = list[list[str]]


def _commonest(sizes: Iterable[int]) -> tuple[int, int]:
    """How often the most frequent size occurs, and that size. The larger wins a tie."""
    return max(((times, size) for size, times in Counter(sizes).items()), default=(0, 0))


def extent(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((at + 1 for at in reversed(range(len(row))) if row[at]), 0)


def split(head: str, separator: str) -> tuple[Rows, list[int]]:
    """The first rows of a text, and the line on which each ends."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        found = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    except csv.Error as error:
        raise DataError(f"line {reader.line_num}: {error}; is a quote left open?") from None
    return [list(map(str.strip, row)) for row, _ in found], [line for _, line in found]


def find_separator(head: str) -> str:
    """The separator that cuts the most rows alike. Commas come last, as they may be decimal."""

    @cache
    def evenness(separator: str) -> int:
        if separator not in head:
            return 0
        try:
            return _commonest(len(row) for row in split(head, separator)[0] if len(row) > 1)[0]
        except DataError:
            return 0

    best = max("\t;,|", key=evenness)
    return best if evenness(best) else ","


def _holds_answers(row: list[str]) -> bool:
    """Whether a row is more like data than like names. Items may be named 0 and 1, once each."""
    cells = [cell for cell in row[1:] if cell] or row[:1]
    if not all(map(is_plain_answer, cells)):
        return False
    return row[: extent(row)] not in (["", "0", "1"], ["", "0"], ["", "1"])


def find_header(rows: Rows) -> tuple[int, list[str]]:
    """The header's position and its names. Rows above it, narrower than the table, are a title."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise DataError(f"there is no table in the first {SAMPLE_ROWS} rows")
    extents = {at: extent(rows[at]) for at in filled}
    width = _commonest(size for size in extents.values() if size > 1)[1]
    place = next(place for place, at in enumerate(filled) if extents[at] >= width)
    # Where most rows end in missing answers, a title may be as wide as they are.
    if filled[place + 1 :] and extents[filled[place]] < len(below := rows[filled[place + 1]]):
        place += all(below) and not any(map(is_plain_answer, below))
    at = filled[place]
    above = rows[filled[place - 1]] if place else []
    # A header whose last column has no name is narrower than the answers below it.
    is_short = len(above) >= extents[at] == extent(above) + 1 > 2
    if is_short and any(cell and is_plain_answer(cell) for cell in rows[at]):
        return filled[place - 1], above
    if not _holds_answers(rows[at]):
        return at, rows[at]
    labels = [rows[row][0] for row in filled[place:]]
    # R's write.table leaves out the header's cell above the row names.
    if len(above) == len(rows[at]) - 1 > 0 and all(above) and len(set(labels)) == len(labels) > 2:
        return filled[place - 1], ["", *above]
    raise DataError(
        f"row {at + 1} holds answers, and no row above it names all its {extents[at]} columns; "
        "add a header, because columns are matched by name"
    )
