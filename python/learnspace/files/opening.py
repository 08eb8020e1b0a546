"""What every reader and writer of files shares: paths, limits, and errors that name the file."""

import codecs
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import IOBase
from pathlib import Path

import polars as pl

from ..data.frames import is_frame
from ..data.names import quoted
from ..errors import DataError, LearnspaceError, TooLargeError
from ..models.storage import as_path

type FilePath = str | os.PathLike[str]

#: The largest file of a format that is parsed in one piece: JSON, kstIO, BIF and NET.
MAX_TEXT_BYTES = 128 << 20
#: The most that is loaded at once: an unpacked workbook, or text that is not UTF-8.
MAX_LOADED_BYTES = 1 << 30
#: The most columns in a table, and the most items or nodes in a file.
MAX_COLUMNS = 20_000
#: What stands for bytes that could not be decoded. They do no harm where they are not used.
UNDECODED = "\ufffd"


def path_of(path: object) -> Path:
    """The argument `path` of a reader or writer, whose faults are those of data."""
    return as_path(path, DataError)


def paths_of(source: object) -> list[Path]:
    """A file, a glob's files in the order of their names, or several of either."""
    if isinstance(source, str | os.PathLike):
        is_glob = not path_of(source).exists() and re.search(r"[*?\[]", str(source))
        names = sorted(glob.glob(str(source), recursive=True)) if is_glob else [source]
        # They may be read again later, from another working directory or on another machine.
        paths = [Path(name).absolute() for name in names]
    elif isinstance(source, Iterable) and not (
        is_frame(source) or isinstance(source, IOBase | Mapping)
    ):
        paths = [path for one in source for path in paths_of(one)]
    else:
        raise DataError(
            f"expected a path, a glob or a list of them, got {type(source).__name__}; answers "
            "that are already in a frame go to Responses"
        )
    if not paths:
        raise FileNotFoundError(f"no file matches {source!r}")
    return paths


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuses an argument that is neither `None` nor one of the `choices`."""
    if value is not None and not (isinstance(value, str) and value in choices):
        raise DataError(f"{name} must be one of {quoted(choices, 20)}, got {value!r:.80}")


def check_type(name: str, value: object, kind: type, expected: str) -> None:
    """Refuses an argument that is neither `None` nor of its kind."""
    if value is not None and not isinstance(value, kind):
        raise DataError(f"{name} must be {expected}, got {value!r:.80}")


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
        b"a".decode(name := "utf-8-sig" if encoding is None else encoding, "ignore")
    except LookupError, TypeError, ValueError:
        raise DataError(f'there is no encoding {encoding!r}; try "cp1252" or "utf-16"') from None
    return codecs.lookup(name).name


def read_text(
    path: Path, encoding: str | None, limit: int = MAX_TEXT_BYTES, errors: str = "strict"
) -> str:
    """A whole file, with every kind of line ending as a newline."""
    check_size(path.stat().st_size, limit, "bytes")
    return readable(path.read_text(codec(encoding), errors))


def readable(text: str) -> str:
    """Refuses what was no text, or one in wide characters. Drops a byte-order mark."""
    if "\0" in text:
        raise UnicodeError("it has zero bytes, as UTF-16, compressed and other binary files do")
    return text.removeprefix("\ufeff")


def refuse_formulas(texts: pl.Series, instead: str) -> None:
    """CSV cannot mark a cell as text, so refuses what a spreadsheet would run."""
    risky = texts.filter(texts.str.contains(r"^\s*[=+\-@]"))
    risky = risky.filter(~risky.str.contains(r"^[+\-]\d+(\.\d+)?$"))
    if len(risky):
        raise DataError(
            f"a spreadsheet would take {risky[0]!r} for a formula, and CSV cannot mark it as text; "
            f"rename it or write {instead}"
        )
