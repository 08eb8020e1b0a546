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
from ._cells import refuse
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
    rows: pl.Series, lines: pl.Series, width: int | None = None, hint: str = ""
) -> Digits:
    """Texts of one length as a matrix."""
    if rows.is_empty():
        raise DataError("there are no rows of digits")
    refuse(rows, lines, ~rows.str.contains("^[0-9]+$").fill_null(False), f"digits alone{hint}")
    width = len(rows[0]) if width is None else width
    check_size(width, MAX_COLUMNS, "items")
    refuse(rows, lines, rows.str.len_bytes() != width, f"{width} digits, one an item{hint}")
    return np.frombuffer(rows.str.join().item().encode(), np.uint8).reshape(-1, width) - ord("0")


def parse(text: str) -> Matrix:
    """Reads the matrix, KST or SRBT form."""
    lines = pl.Series("digits", [text]).str.split("\n").explode().str.strip_chars().to_frame()
    lines = lines.with_row_index("line", 1).filter(pl.col("digits") != "")
    kind = None
    if lines.height and lines["digits"][0].upper().startswith("#SRBT"):
        words = lines["digits"][0].lower().split()
        if len(words) < 3 or words[1] != "v2.0" or words[2] not in _KINDS or "binary" in words[3:4]:
            raise DataError(
                f"line {lines['line'][0]}: expected #SRBT v2.0 and one of {', '.join(_KINDS)}, in "
                "ASCII"
            )
        kind = words[2]
    lines = lines.filter(~pl.col("digits").str.starts_with("#"))
    first = lines["digits"].head(3).to_list()
    # A matrix's lines are equally long, and a count of items is shorter than a row of them.
    is_kst = len(first) == 3 and first[0] == str(len(first[2])) != "1"
    n_counts = 1 if kind == "relation" else 2 if kind or is_kst else 0
    if len(first) < n_counts or not all(re.fullmatch("[0-9]{1,12}", n) for n in first[:n_counts]):
        raise DataError("expected the number of items, and then of rows, before the digits")
    counts, body = [int(count) for count in first[:n_counts]], lines.slice(n_counts)
    if counts and counts[-1] != body.height:
        raise DataError(
            f"line {lines['line'][n_counts - 1]} announces {counts[-1]} rows, but {body.height} "
            "follow; is the file cut short?"
        )
    digits = digits_of(body["digits"], body["line"], counts[0] if counts else None)
    return Matrix(digits, body["line"], kind)


def spell(digits: Digits, form: str, kind: str) -> str:
    """A matrix in the form `"matrix"`, `"kst"` or `"srbt"`."""
    height, width = digits.shape
    counts = f"{width}\n" if kind == "relation" else f"{width}\n{height}\n"
    title = f"#SRBT v2.0 {kind}{'' if kind in ('basis', 'relation') else ' ASCII'}\n"
    body = np.column_stack([digits + ord("0"), np.full(height, ord("\n"), np.uint8)])
    return {"matrix": "", "kst": counts, "srbt": title + counts}[form] + body.tobytes().decode()
