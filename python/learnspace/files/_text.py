"""What every reader and writer of files shares: limits, errors that name the file, formulas."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from ..errors import DataError, LearnspaceError, TooLargeError

type FilePath = str | os.PathLike[str]

#: The largest file of a format that is parsed in one piece: JSON, kstIO, BIF and NET.
MAX_TEXT_BYTES = 128 << 20
#: The most that is loaded at once: an unpacked workbook, or text that is not UTF-8.
MAX_LOADED_BYTES = 1 << 30
#: The most columns in a table, and the most items or nodes in a file.
MAX_COLUMNS = 20_000


def _of_file(kind: type[LearnspaceError], path: FilePath, message: str) -> LearnspaceError:
    error = kind(f"{path}: {message}")
    vars(error)["filename"] = path
    return error


@contextmanager
def naming(path: FilePath | None) -> Iterator[None]:
    """Puts the file's name, if there is one file, before any error that its content causes."""
    try:
        yield
    except LearnspaceError as error:
        if path is None or hasattr(error, "filename"):
            raise
        raise _of_file(type(error), path, str(error)) from None
    except (UnicodeError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
            cause = (
                f"the text is in another encoding ({cause}). Save it as UTF-8, or pass encoding=, "
                'such as "cp1252" or "utf-16"'
            )
        raise _of_file(DataError, path or "the files", f"cannot be read: {cause}") from None


def check_size(size: int, limit: int, what: str) -> None:
    """Refuses a count above its limit."""
    if size > limit:
        raise TooLargeError(f"{size:,} {what} are more than the limit of {limit:,}")


def codec(encoding: str | None) -> str:
    """Python's own name for an encoding. By default UTF-8, with or without a byte-order mark."""
    try:
        return codecs.lookup(encoding or "utf-8-sig").name
    except LookupError:
        raise DataError(f'there is no encoding {encoding!r}; try "cp1252" or "utf-16"') from None


def read_text(path: Path, encoding: str | None, limit: int = MAX_TEXT_BYTES) -> str:
    """A whole file, with every kind of line ending as a newline."""
    check_size(path.stat().st_size, limit, "bytes")
    return path.read_text(encoding=codec(encoding))


def refuse_formulas(texts: pl.Series, instead: str) -> None:
    """CSV cannot mark a cell as text, so refuses what a spreadsheet would run."""
    risky = texts.filter(texts.str.contains(r"^\s*[=+\-@]"))
    risky = risky.filter(~risky.str.contains(r"^[+\-]\d+(\.\d+)?$"))
    if len(risky):
        raise DataError(
            f"a spreadsheet would take {risky[0]!r} for a formula, and CSV cannot mark it as text; "
            f"rename it or write {instead}"
        )
