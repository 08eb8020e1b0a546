"""Finds the header among the first rows of a table."""

from collections import Counter

from ..errors import DataError
from ._cells import is_plain_answer, key

#: The rows that are looked at, empty ones included.
SAMPLE_ROWS = 200
#: The names under which a column of people is found unasked.
PEOPLE = ("person", "person_id", "id", "student", "student_id", "learner", "learner_id", "user_id")
type Rows = list[list[str]]


def extent(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    if row and row[-1]:
        return len(row)
    return next((at + 1 for at in reversed(range(len(row))) if row[at]), 0)


def _holds_answers(row: list[str]) -> bool:
    """Whether a row is more like data than like names. Items may be named 0 and 1, once each."""
    cells = [cell for cell in row[1:] if cell] or row[:1]
    if not all(map(is_plain_answer, cells)):
        return False
    return row[: extent(row)] not in (["", "0", "1"], ["", "0"], ["", "1"])


def _has_row_names(header: list[str], rows: Rows) -> bool:
    """R's `write.table` leaves out the header's cell above the row names."""
    if not (len(header) == len(rows[0]) - 1 > 0 and all(header)):
        return False
    # If that would put answers under the people's column, it is another name that is lost.
    if key(header[0]) in map(key, PEOPLE) and all(map(_holds_answers, rows)):
        return False
    labels = [row[0] for row in rows]
    are_names = all(map(str.isdecimal, labels)) or (_holds_answers(rows[0]) and len(rows) > 2)
    return are_names and len(set(labels)) == len(labels)


def find_header(rows: Rows) -> tuple[int, list[str]]:
    """The header's position and its names. Rows above it, narrower than the table, are a title."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise DataError(f"there is no table in the first {SAMPLE_ROWS} rows")
    extents = {at: extent(rows[at]) for at in filled}
    sizes = Counter(size for size in extents.values() if size > 1)
    width = max(sizes, key=lambda size: (sizes[size], size), default=0)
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
    if _has_row_names(above, [rows[row] for row in filled[place:]]):
        return filled[place - 1], ["", *above]
    if not _holds_answers(rows[at]):
        return at, rows[at]
    raise DataError(
        f"row {at + 1} holds answers, and no row above it names all its {extents[at]} columns; "
        "add a header, because columns are matched by name"
    )
