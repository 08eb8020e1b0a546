"""One file as named columns, read batch by batch through polars."""

import copy
import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from io import IOBase
from pathlib import Path

import polars as pl

from ..data.frames import batches_of, is_frame
from ..data.names import check_distinct, quoted
from ..errors import DataError
from . import _layout, _workbook
from ._cells import ERRORS, ROW, key, refuse, refuse_errors
from ._ragged import Body
from ._text import MAX_COLUMNS, MAX_LOADED_BYTES, FilePath, check_size, codec, naming, read_text

PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".ipc", ".feather")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SOURCES = (str, os.PathLike, Iterable)
_PACKED = (".gz", ".zip", ".zst", ".bz2", ".xz")
_HEAD_BYTES = 4 << 20
#: What pandas and R call a column of row names that they have read back.
_ROW_NAMES = ("unnamed:0", "...1", "indexlevel0")


@dataclass(frozen=True)
class Dialect:
    """What a caller may say of how a table was saved."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    pad_rows: bool = False
    #: The cells that mean no answer, among which may be a workbook's error values.
    missing: tuple[str, ...] = ()


def paths_of(source: FilePath | Iterable[FilePath]) -> list[Path]:
    """A file, a glob's files in the order of their names, or several of either."""
    if is_frame(source) or isinstance(source, IOBase | bytes) or not isinstance(source, _SOURCES):
        raise DataError(
            f"expected a path, a glob or a list of them, got {type(source).__name__}; answers "
            "that are already in a frame go to Responses"
        )
    if not isinstance(source, str | os.PathLike):
        paths = [path for one in source for path in paths_of(one)]
    elif Path(source).exists() or not re.search(r"[*?\[]", str(source)):
        paths = [Path(source)]
    else:
        paths = [Path(path) for path in sorted(glob.glob(str(source), recursive=True))]
    if not paths:
        raise FileNotFoundError(f"no file matches {source!r}")
    # They may be read again later, from another working directory or on another machine.
    return [path.absolute() for path in paths]


def is_text(path: Path) -> bool:
    """Whether a file's name leaves it to be text."""
    return path.suffix.lower() not in PARQUET + ARROW + WORKBOOKS


def head_of(path: Path, encoding: str | None) -> str:
    """The first whole lines of a text. Faults of encoding are left for the full reading."""
    if path.suffix.lower() in _PACKED:
        raise DataError("this file is compressed; unpack it first")
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
    head = data.decode(codec(encoding), errors="replace")
    if "\0" in head:
        raise UnicodeError("it has zero bytes, as UTF-16 and binary files do")
    return head if len(data) < _HEAD_BYTES else head[: max(map(head.rfind, "\r\n")) + 1]


class Table:
    """A file's columns. Those of a text or a sheet are text, without spaces at either end.

    A first column of row names is called "". Batches carry each row's number in the file.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.separator, self._first_row = path, "", 1
        self._is_typed = path.suffix.lower() in PARQUET + ARROW
        #: The columns that have no name, and so must stay empty.
        self._spare: list[str] = []
        self._has_padded_quotes = False
        self._dialect = dialect
        self._body: Body | None = None
        #: The columns of a text or sheet, and those up to the last that the header names.
        self._width = self._named_width = 0
        with naming(path):
            if self._is_typed:
                scan = pl.scan_parquet if path.suffix.lower() in PARQUET else pl.scan_ipc
                self._scan = scan(path, glob=False)
                stored = self._scan.collect_schema().names()
                self._name([(name.strip(), name) for name in stored])
            elif is_text(path):
                self._open_text(dialect)
            else:
                cells = _workbook.read_sheet(path, dialect.sheet)
                sample = cells.head(_layout.SAMPLE_ROWS).rows()
                rows = [[(cell or "").strip() for cell in row] for row in sample]
                at = self._place(rows, cells.width)
                cells.columns = [f"column {n + 1}" for n in range(cells.width)]
                self._scan = cells.slice(at + 1).lazy()

    def _open_text(self, dialect: Dialect) -> None:
        head = head_of(self.path, dialect.encoding)
        self.separator = dialect.separator or _layout.find_separator(head)
        if len(self.separator.encode()) != 1:
            raise DataError(f"separator must be one ASCII character, got {self.separator!r}")
        self._has_padded_quotes = f'{self.separator} "' in head
        rows, lines = _layout.split(head, self.separator)
        # One column more than the header has gives an overlong row a place to be noticed in.
        width = max(map(len, rows), default=0) + 1
        at = self._place(rows, width)
        if any("\ufffd" in name for name in self.columns):
            raise UnicodeError("the header cannot be decoded")
        ending = "\n" if "\n" in head or "\r" not in head else "\r"
        self._body = Body(self.path, self.separator, ending, lines[at], self._first_row)
        self._decode(self._body, dialect.encoding)

    def _decode(self, body: Body, encoding: str | None) -> None:
        if codec(encoding) not in ("utf-8", "utf-8-sig"):
            text = read_text(self.path, encoding, MAX_LOADED_BYTES)
            body = replace(body, source=text.encode(), ending="\n")
        self._body, self._scan = body, body.scan(self._width)

    def _place(self, rows: _layout.Rows, width: int) -> int:
        """Names the columns from the header, and gives its position."""
        check_size(width - 1, MAX_COLUMNS + 8, "columns")
        at, header = _layout.find_header(rows)
        self._first_row, self._width, self._named_width = at + 2, width, _layout.extent(header)
        used = {n for row in rows[at + 1 :] for n, cell in enumerate(row) if cell}
        first = min(used | {n for n, name in enumerate(header) if name})
        names = [(name, f"column {n + 1}") for n, name in enumerate([*header, *[""] * width])]
        is_spare = [not name and n != first for n, (name, _) in enumerate(names[:width])]
        self._spare = [names[n][1] for n in range(width) if is_spare[n]]
        self._name([names[n] for n in range(width) if not is_spare[n]])
        return at

    def _name(self, names: list[tuple[str, str]]) -> None:
        self.columns = ["" if key(name) in _ROW_NAMES else name for name, _ in names]
        # A file that pandas or R saved twice has two columns of row names.
        if self.columns[:2] == ["", ""]:
            self.columns, names = self.columns[1:], names[1:]
        check_distinct(self.columns)
        self._stored = {name: stored for name, (_, stored) in zip(self.columns, names, strict=True)}
        self._alike: dict[str, list[str]] = {}
        for name in self.columns:
            self._alike.setdefault(key(name), []).append(name)

    def recoded(self, dialect: Dialect) -> Table:
        """The same columns, with the cells of a text decoded otherwise."""
        if self._body is None:
            return self
        other = copy.copy(self)
        other._decode(self._body, dialect.encoding)
        return other

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and underscores."""
        for name in names:
            found = [name] if name in self._stored else self._alike.get(key(name), [])
            if len(found) > 1:
                raise DataError(f"{name!r} could be any of the columns {quoted(found)}")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        found = self.find(name)
        if found is None:
            raise DataError(f"no column for {name!r}; there are {quoted(self.columns, 20)}")
        return found

    def batches(
        self, columns: Sequence[str], where: pl.Expr | None = None
    ) -> Iterator[pl.DataFrame]:
        """One or more batches of the rows that are not empty and meet `where`."""
        needed = {name: name for name in columns}
        if where is not None:
            needed |= {name: self.column(name) for name in where.meta.root_names()}
        stored = {name: self._stored[column] for name, column in needed.items()}
        scan = self._scan.with_row_index(ROW, self._first_row)
        if not self._is_typed:
            text = pl.col(pl.String)
            if self._has_padded_quotes:
                # Polars sees quotes only directly after a separator.
                text = text.str.replace(r'^ +"([^"]*)" *$', "${1}")
            text = text.str.strip_chars()
            scan = scan.with_columns(pl.when(text != "").then(text))
            scan = scan.filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))
        for batch in self._whole_rows(scan, [ROW, *stored.values(), *self._spare]):
            for name in self._spare:
                refuse(batch[name], batch[ROW], batch[name].is_not_null(), _NOTHING)
            named = pl.DataFrame({ROW: batch[ROW]} | {n: batch[at] for n, at in stored.items()})
            named = named if where is None else named.filter(where)
            yield self._without_errors(named) if self.path.suffix.lower() in WORKBOOKS else named

    def _whole_rows(self, scan: pl.LazyFrame, columns: list[str]) -> Iterator[pl.DataFrame]:
        """Batches, unless a text has a ragged row. Only a gap in the last column can hide one."""
        body, least = self._body, 0 if self._dialect.pad_rows else self._named_width
        if body is None:
            yield from batches_of(scan, list(dict.fromkeys(columns)))
            return
        last, is_unsure = f"column {max(least, 1)}", least > 1
        try:
            for batch in batches_of(scan, list(dict.fromkeys([*columns, last]))):
                if is_unsure and batch[last].has_nulls():
                    is_unsure = False
                    if body.has_short_line(least):
                        body.refuse_ragged(least, self._width)
                yield batch
        except pl.exceptions.PolarsError:
            body.refuse_ragged(least, self._width)
            raise

    def _without_errors(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A failed formula is no missing answer, unless the caller says so."""
        allowed = [one for one in ERRORS.values() if key(one) in map(key, self._dialect.missing)]
        text = pl.col(pl.String)
        batch = batch.with_columns(pl.when(~text.is_in(allowed)).then(text))
        for column in batch.drop(ROW):
            refuse_errors(column, batch[ROW], _OR_MISSING)
        return batch

    def read(self) -> pl.DataFrame:
        """The whole table."""
        return pl.concat(self.batches(self.columns))


_OR_MISSING = ' or, if it means no answer, give read_responses that error, as in missing=["#N/A"]'
_NOTHING = "nothing, as that column has no name in the header. Is there a stray separator?"
