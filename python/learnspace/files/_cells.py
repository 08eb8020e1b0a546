"""From cells as people type them to answers, names and numbers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import cast

import polars as pl

from ..data.categories import BINARY, level_numbers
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

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "n.a.", "nan", "null", "none", "missing", ".", "-")
_RIGHT = ("1", "true", "t", "yes", "y", "correct", "right")
_WRONG = ("0", "false", "f", "no", "n", "incorrect", "wrong")


def folded(name: str) -> str:
    """A name without its letter case, and with one encoding of each accented letter."""
    return unicodedata.normalize("NFKC", name).casefold()


def key(name: str) -> str:
    """What is left of a name without its case, spaces and underscores."""
    return re.sub(r"[\s_]", "", folded(name))


def _spelling(value: object) -> str:
    """A cell in lower case, and a whole number without its decimals."""
    text = folded(str(value)).strip()
    return re.sub(r"^([+-]?\d+)([.,]0+)?(e\+?0+)?$", r"\1", text)


def is_plain_answer(cell: str) -> bool:
    """Whether a cell is 0, 1, a truth value or missing."""
    return _spelling(cell) in ("0", "1", "true", "false", "na", "nan", "")


def refuse(column: pl.Series, rows: pl.Series, bad: pl.Series, expected: str) -> None:
    """Raises an error that names the file's first row where `bad` holds, if there is one."""
    if bad.any():
        at = bad.arg_true()[0]
        held = "nothing" if column[at] is None else f"{column[at]!r:.80}"
        raise DataError(f"row {rows[at]}, column {column.name!r} holds {held}; expected {expected}")


def refuse_errors(column: pl.Series, rows: pl.Series, advice: str = "") -> None:
    """Refuses what a failed formula left in a column."""
    if column.dtype == pl.String:
        expected = f"a value, not a formula's error. Repair the formula{advice}"
        refuse(column, rows, column.alias("").is_in(list(ERRORS.values())), expected)


def names(column: pl.Series, rows: pl.Series, required: bool = True) -> pl.Series:
    """Identifiers. Text stays text, so leading zeros are kept."""
    if column.dtype == pl.String:
        column = column.str.strip_chars().replace("", None)
    if required:
        refuse(column, rows, column.is_null(), "a name")
        refuse_errors(column, rows)
    return column


def refuse_near_twins(items: Iterable[str]) -> None:
    """Names in cells that differ only in case may be one item, typed twice, or two."""
    spelled: dict[str, str] = {}
    for item in items:
        if (other := spelled.setdefault(folded(item), item)) != item:
            raise DataError(
                f"the items {other!r} and {item!r} differ only in letter case or Unicode form; "
                "spell them alike, or name both in items= if they are two"
            )


def is_blank(column: pl.Series) -> pl.Series:
    """Where a column has one of the usual spellings of a missing value."""
    return column.cast(pl.String).str.to_lowercase().is_in(_MISSING).fill_null(True)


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
        self._codes = {_spelling(code): meaning for code, meaning in (codes or {}).items()}
        self._codes |= {_spelling(code): None for code in missing}
        if dont_know is not None:
            self._codes[_spelling(dont_know)] = DONT_KNOW
        self._hint, self._allow_missing = hint, allow_missing

    def _level(self, value: object, levels: Sequence[str]) -> str | None:
        """Raises `KeyError` for a cell of unknown meaning."""
        value = self._codes.get(_spelling(value), value)
        if value is None or value == DONT_KNOW or value in levels:
            return None if value is None else str(value)
        known: dict[str, str | None] = dict.fromkeys(_MISSING)
        if tuple(levels) == BINARY:
            known |= dict.fromkeys(_WRONG, "0") | dict.fromkeys(_RIGHT, "1")
        known |= {_spelling(level): level for level in levels}
        return known[_spelling(value)]

    def answers(
        self, column: pl.Series, rows: pl.Series, levels: Sequence[str] = BINARY
    ) -> pl.Series:
        """The column as levels: numbers if the levels are numbers, and otherwise an enum."""
        # Polars takes a name such as "^a$" for a pattern.
        cells = column.alias("")
        if cells.dtype.is_nested():
            refuse(column, rows, cells.is_not_null(), "one answer")
        own = level_numbers(levels)
        is_numbered = list(map(str, own)) == list(levels) and DONT_KNOW not in self._codes.values()
        kind = _smallest(*own) if is_numbered else pl.Enum([*levels, DONT_KNOW])
        plain = _among(cells, own) if is_numbered and not self._codes else None
        if plain is not None and (self._allow_missing or not plain.has_nulls()):
            return plain.cast(kind).alias(column.name)
        text, meanings = cells.cast(pl.String), {}
        allowed = [*levels, "a missing value"] if self._allow_missing else levels
        expected = f"{', '.join(allowed[:-1])} or {allowed[-1]}{self._hint}"
        for value in text.drop_nulls().unique(maintain_order=True):
            try:
                meanings[value] = self._level(value, levels)
            except KeyError:
                refuse(column, rows, text == value, expected)
        answers = text.replace_strict(meanings, default=None, return_dtype=pl.String)
        if not self._allow_missing:
            refuse(column, rows, answers.is_null(), expected)
        return answers.cast(kind).alias(column.name)
