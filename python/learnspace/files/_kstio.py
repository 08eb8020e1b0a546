"""Rows of digits, as R's kstIO saves matrices and pks names patterns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..data.names import check_distinct, names_of
from ..errors import DataError
from .opening import MAX_COLUMNS, check_size

Digits = NDArray[np.uint8]
_KINDS = ("space", "structure", "data", "basis", "relation")


@dataclass(frozen=True)
class Matrix:
    """A file's digits, the line of each row, and its kind if the file says."""

    digits: Digits
    lines: pl.Series
    kind: str | None


def is_kstio(head: str) -> bool:
    """Whether a text has the SRBT header, or begins with lines of digits alone."""
    return bool(re.match(r"\s*(#SRBT|\d+[ \t]*([\r\n]\s*\d+[ \t]*([\r\n]|$)|\s*$))", head, re.I))


def item_names(n: int, items: Iterable[object] | None, joiner: str = ".") -> list[str]:
    """The given names of `n` columns, or those that R makes up: a to z, then a.1 or a1."""
    if items is None:
        return [
            ascii_lowercase[at % 26] + (f"{joiner}{at // 26}" if at >= 26 else "")
            for at in range(n)
        ]
    names = names_of(items)
    check_distinct(names)
    if len(names) != n:
        raise DataError(f"the rows have {n} digits, but items= has {len(names)} names")
    return names


def digits_of(
    rows: list[str], lines: pl.Series, width: int | None = None, hint: str = ""
) -> Digits:
    """Texts of one length as a matrix."""
    if not rows:
        raise DataError("there are no rows of digits")
    width, joined = len(rows[0]) if width is None else width, "".join(rows).encode()
    check_size(width, MAX_COLUMNS, "items")
    if not joined.isdigit() or set(map(len, rows)) != {width}:
        at = next(
            at for at, row in enumerate(rows) if len(row) != width or not row.encode().isdigit()
        )
        raise DataError(
            f"row {lines[at]} holds {rows[at]!r:.80}; expected {width} digits, one an item{hint}"
        )
    return np.frombuffer(joined, np.uint8).reshape(-1, width) - ord("0")


def parse(text: str) -> Matrix:
    """Reads the matrix, KST or SRBT form."""
    kind, every = None, list(map(str.strip, text.split("\n")))
    if (words := next(filter(None, every), "").lower().split()) and words[0].startswith("#srbt"):
        if len(words) < 3 or words[1] != "v2.0" or words[2] not in _KINDS or "binary" in words[3:4]:
            raise DataError(f"expected #SRBT v2.0 and one of {', '.join(_KINDS)}, in ASCII")
        kind = words[2]
    lines = [at for at, row in enumerate(every, 1) if row and row[0] != "#"]
    rows = [every[at - 1] for at in lines]
    # A matrix's lines are equally long, and a count of items is shorter than a row of them.
    is_kst = len(rows) > 2 and rows[0] == str(len(rows[2])) != "1"
    n_counts = 1 if kind == "relation" else 2 if kind or is_kst else 0
    if len(rows) < n_counts or not all(re.fullmatch("[0-9]{1,12}", n) for n in rows[:n_counts]):
        raise DataError("expected the number of items, and then of rows, before the digits")
    counts, body = [int(count) for count in rows[:n_counts]], rows[n_counts:]
    if counts and counts[-1] != len(body):
        raise DataError(
            f"line {lines[n_counts - 1]} announces {counts[-1]} rows, but {len(body)} follow; is "
            "the file cut short?"
        )
    numbers = pl.Series(lines[n_counts:], dtype=pl.Int64)
    return Matrix(digits_of(body, numbers, counts[0] if counts else None), numbers, kind)


def spell(digits: Digits, form: str, kind: str) -> str:
    """A matrix in the form `"matrix"`, `"kst"` or `"srbt"`."""
    height, width = digits.shape
    counts = f"{width}\n" if kind == "relation" else f"{width}\n{height}\n"
    title = f"#SRBT v2.0 {kind}{'' if kind in ('basis', 'relation') else ' ASCII'}\n"
    body = np.column_stack([digits + ord("0"), np.full(height, ord("\n"), np.uint8)])
    return {"matrix": "", "kst": counts, "srbt": title + counts}[form] + body.tobytes().decode()
