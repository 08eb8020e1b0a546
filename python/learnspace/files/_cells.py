"""From cells as people type them to answers, names and numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import cast

import polars as pl

from ..data import codebook
from ..data.codebook import Codebook
from ..data.names import folded, quoted
from ..errors import DataError

#: The column of a batch that holds each row's number in its file.
ROW = "\x1frow"
#: The level that a cleaned column has for "don't know".
DONT_KNOW = "\x1fdon't know"
#: What a spreadsheet shows for a formula that failed, by the name that fastexcel gives it.
ERRORS = {
    "NA": "#N/A",
    "Div0": "#DIV/0!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
    "Name": "#NAME?",
    "Num": "#NUM!",
    "Null": "#NULL!",
    "other": "#ERROR!",
}
_WORDS = {*codebook.RIGHT, *codebook.WRONG, "hint"}


@lru_cache(1 << 16)
def key(name: str) -> str:
    """What is left of a name without its case, spaces and underscores."""
    return re.sub(r"[\s_]", "", folded(name))


def is_plain_answer(cell: str) -> bool:
    """Whether a cell is 0, 1, a truth value or missing."""
    is_padded = re.match(r"0\d", cell)
    return not is_padded and codebook.spelling(cell) in ("0", "1", "true", "false", "na", "nan", "")


def refuse(column: pl.Series, rows: pl.Series, bad: pl.Series, expected: str) -> None:
    """Raises an error that names the file's first row where `bad` holds, if there is one."""
    if bad.any():
        at = bad.arg_true()[0]
        held = "nothing" if column[at] is None else f"{str(column[at])!r:.80}"
        raise DataError(f"row {rows[at]}, column {column.name!r} holds {held}; expected {expected}")


def refuse_errors(column: pl.Series, rows: pl.Series, advice: str = "") -> None:
    """Refuses what a failed formula left in a column."""
    if column.dtype == pl.String and column.alias("").str.starts_with("#").any():
        expected = f"a value, not a formula's error. Repair the formula{advice}"
        refuse(column, rows, column.alias("").is_in(list(ERRORS.values())), expected)


def names(
    column: pl.Series, rows: pl.Series, required: bool = True, *, is_stripped: bool = False
) -> pl.Series:
    """Identifiers. Text stays text, so leading zeros are kept."""
    if column.dtype == pl.String and not is_stripped:
        column = column.str.strip_chars().replace("", None)
    if required:
        refuse(column, rows, column.is_null(), "a name")
        refuse_errors(column, rows)
    return column


def refuse_near_twins(
    names: Iterable[str], kind: str = "items", otherwise: str = "name both in items="
) -> None:
    """Names in cells that differ only in case may be one, typed twice, or two."""
    spelled: dict[str, str] = {}
    for name in names:
        if (other := spelled.setdefault(folded(name), name)) != name:
            raise DataError(
                f"the {kind} {quoted([other, name])} differ only in letter case or Unicode form; "
                f"spell them alike, or {otherwise} if they are two"
            )


def refuse_retyped_people(people: pl.Series) -> None:
    """The same for people's names. A column with digits holds codes, in which case can matter."""
    if people.dtype == pl.String and not people.alias("").str.contains("[0-9]").any():
        refuse_near_twins(people, "people", "give a frame to Responses.from_long")


def without_blanks(column: pl.Series) -> pl.Series:
    """Nulls for the usual spellings of a missing value."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column.fill_nan(None) if column.dtype.is_float() else column
    cells = column.alias("").cast(pl.String)
    return cells.replace(
        [one for one in cells.unique() if one and one.lower() in codebook.MISSING], None
    )


def numbers(column: pl.Series, rows: pl.Series, decimal: str | None, separator: str) -> pl.Series:
    """Numbers with a decimal point or comma. Integers stay exact."""
    if column.dtype != pl.String:
        return column
    text = column.str.strip_chars()
    if not (whole := text.cast(pl.Int64, strict=False)).has_nulls():
        return whole
    if decimal is None:
        marks = ".," if separator == ";" else ","
        unclear = text.str.contains(rf"^[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
        expected = (
            'a clear number: that mark may be decimal or for thousands. Pass decimal="," or "."'
        )
        refuse(column, rows, unclear, expected)
    else:
        mark = "," if decimal == "." else "."
        grouped = text.str.contains(rf"^\d{{1,3}}([{mark}]\d{{3}})+([{decimal}]\d*)?$")
        stray = text.str.contains(mark, literal=True) & ~grouped
        refuse(column, rows, stray, f"a number with the decimal mark {decimal!r}")
        text = text.str.replace_all(mark, "", literal=True)
    values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    refuse(column, rows, ~values.is_finite().fill_null(False), "a number")
    return values


def weights(column: pl.Series, rows: pl.Series, decimal: str | None, separator: str) -> pl.Series:
    """As `numbers`, for how many people a row stands for."""
    values = numbers(column, rows, decimal, separator).cast(pl.Float64)
    refuse(column, rows, ~values.is_between(0, 1e15).fill_null(False), "a weight from 0 to 1e15")
    return values


@cache
def _smallest(*numbers: int) -> pl.DataType:
    return pl.Series(numbers).shrink_dtype().dtype


def _among(column: pl.Series, allowed: list[int]) -> pl.Series | None:
    """The column as numbers, if a quick test shows that it holds no others. It may miss that."""
    if column.dtype == pl.String:
        whole = column.cast(_smallest(*allowed), strict=False)
        return _among(whole, allowed) if whole.null_count() == column.null_count() else None
    if column.dtype.is_float():
        column = column.fill_nan(None)
        return column if column.cast(pl.Float64).is_in([*map(float, allowed)]).all() else None
    if not column.dtype.is_integer():
        return column if column.dtype == pl.Boolean and allowed == [0, 1] else None
    low, high = cast(tuple[int, int], (column.min() or 0, column.max() or 0))
    is_among = high - low < len(allowed) and set(range(low, high + 1)) <= set(allowed)
    return column if is_among else None


class Coding:
    """What each cell of an answer column means."""

    def __init__(
        self,
        codes: Mapping[object, object] | None = None,
        missing: Iterable[object] = (),
        dont_know: object = None,
        hint: str = "",
        allow_missing: bool = True,
    ) -> None:
        self._codes = {codebook.spelling(code): meaning for code, meaning in (codes or {}).items()}
        self._codes |= {codebook.spelling(code): None for code in missing}
        if dont_know is not None:
            self._codes[codebook.spelling(dont_know)] = DONT_KNOW
        self._hint, self._allow_missing = hint, allow_missing

    def _level(self, text: str, books: Sequence[Codebook]) -> str | None:
        """A level's name or number. Raises `KeyError` for a cell of unknown meaning."""
        meaning = self._codes.get(codebook.spelling(text), text)
        if meaning is None or meaning == DONT_KNOW:
            return None if meaning is None else DONT_KNOW
        text = str(meaning)
        if any(text in book.levels for book in books):
            return text
        # In a log of several kinds of item, only the item's own codebook knows what a number means.
        if any(codebook.spelling(text) in map(str, book.numbers) for book in books[1:]):
            return codebook.spelling(text)
        for book in books[:-1]:
            with suppress(KeyError):
                return book.spelled(text)
        return books[-1].spelled(text)

    def answers(self, column: pl.Series, rows: pl.Series, *books: Codebook) -> pl.Series:
        """The column as levels: numbers if the levels are, truth values for words, or an enum."""
        # Polars takes a name such as "^a$" for a pattern.
        cells = column.alias("")
        if cells.dtype.is_nested():
            refuse(column, rows, cells.is_not_null(), "one answer")
        levels = list(dict.fromkeys(level for book in books for level in book.levels))
        own = list(dict.fromkeys(number for book in books for number in book.numbers))
        is_numbered = list(map(str, own)) == levels and DONT_KNOW not in self._codes.values()
        plain = _among(cells, own) if is_numbered and not self._codes else None
        if plain is not None and (self._allow_missing or not plain.has_nulls()):
            return (
                column
                if cells.dtype == pl.Boolean
                else plain.cast(_smallest(*own)).alias(column.name)
            )
        cells, meanings = cells if cells.dtype.is_integer() else cells.cast(pl.String), []
        allowed = [*levels, "a missing value"] if self._allow_missing else levels
        expected = f"{', '.join(allowed[:-1])} or {allowed[-1]}{self._hint}"
        for value in (distinct := cells.drop_nulls().unique(maintain_order=True)):
            try:
                meanings.append(self._level(str(value), books))
            except KeyError:
                refuse(column, rows, cells == value, expected)
        names = dict.fromkeys([*levels, *map(str, own), DONT_KNOW])
        meant = pl.Series(meanings, dtype=pl.String).cast(
            _smallest(*own) if is_numbered else pl.Enum([*names])
        )
        # A graded model reads "correct" as full credit, and 1 as its second level.
        answered = {codebook.spelling(value) for value in distinct.filter(meant.is_not_null())}
        if is_numbered and own == [0, 1] and answered and answered <= _WORDS:
            meant = meant.cast(pl.Boolean)
        answers = cells.replace_strict(distinct, meant, default=None, return_dtype=meant.dtype)
        if not self._allow_missing:
            refuse(column, rows, answers.is_null(), expected)
        return answers.alias(column.name)
