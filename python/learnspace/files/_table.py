"""One file as named columns, read batch by batch through polars."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import polars as pl

from ..data.frames import batches_of, joined
from ..data.names import check_distinct, quoted
from ..errors import DataError
from . import _layout, _workbook
from ._cells import ERRORS, ROW, key, refuse, refuse_errors
from ._delimited import Delimited
from .opening import MAX_COLUMNS, UNDECODED, check_size, check_type, codec, naming

PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".ipc", ".feather")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: What pandas and R call a column of row names that they have read back.
ROW_NAMES = ("unnamed:0", "...1", "indexlevel0")
#: The cells that polars can parse straight to bytes, which is far quicker than by way of text.
_SMALL = {"", "NA", *map(str, range(-99, 100))}
_SEPARATORS = (None, "\t", *(chr(code) for code in range(32, 127) if chr(code) != '"'))
_OR_MISSING = ' or, if it means no answer, give read_responses that error, as in missing=["#N/A"]'
_NOTHING = "nothing, as that column has no name in the header. Is there a stray separator?"


def is_text(path: Path) -> bool:
    """Whether a file's name leaves it to be text."""
    return path.suffix.lower() not in PARQUET + ARROW + WORKBOOKS


@dataclass(frozen=True)
class Dialect:
    """What a caller may say of how a table was saved."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    pad_rows: bool = False
    #: The cells that mean no answer, among which may be a workbook's error values.
    missing: tuple[str, ...] = ()

    def check(self, paths: Sequence[Path]) -> None:
        """Refuses an argument that is mistaken, or that applies to none of the files."""
        codec(self.encoding)
        check_type("sheet", self.sheet, str, "a sheet's name")
        check_type("pad_rows", self.pad_rows, bool, "True or False")
        check_type("separator", self.separator, str, "one character")
        if self.separator not in _SEPARATORS:
            raise DataError(f"separator must be one ASCII character, got {self.separator!r}")
        endings, has_text = {path.suffix.lower() for path in paths}, any(map(is_text, paths))
        applies = {"encoding": has_text, "sheet": endings & set(WORKBOOKS)}
        for name in ("encoding", "separator", "sheet", "pad_rows"):
            if getattr(self, name) and not applies.get(name, has_text and endings != {".json"}):
                raise DataError(f"{name}= does not apply to a file such as {paths[0]}")


class Table:
    """A file's columns. Those of a text or a sheet are text, without spaces at either end.

    A first column of row names is called "". Batches carry each row's number in the file.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.separator, self._dialect = path, "", dialect
        self._is_sheet = path.suffix.lower() in WORKBOOKS
        #: Whether the cells come without spaces at either end, and with nulls for empty ones.
        self.is_stripped = self._is_sheet or is_text(path)
        self._text: Delimited | None = None
        #: The header's place among the rows, and its cells up to the last name.
        self._header, self._named_width = -1, 0
        #: The stored columns that have no name and so must stay empty, and those of small numbers.
        self._spare, self._small = list[str](), set[str]()
        with naming(path):
            if is_text(path):
                self._text = text = Delimited(path, dialect.encoding, dialect.separator)
                self.separator = text.separator
                # One column more than the header has gives an overlong row a place to be seen in.
                self._place(text.rows, max(map(len, text.rows), default=0) + 1)
            elif self._is_sheet:
                cells = _workbook.read_sheet(path, dialect.sheet)
                sample = cells.head(_layout.SAMPLE_ROWS).rows()
                self._place([[(cell or "").strip() for cell in row] for row in sample], cells.width)
                cells.columns = self._all
                self._scan = cells.slice(self._header + 1).lazy()
            else:
                scan = pl.scan_parquet if path.suffix.lower() in PARQUET else pl.scan_ipc
                self._scan = scan(path, glob=False)
                self._name([(name.strip(), name) for name in self._scan.collect_schema()])

    def _place(self, rows: _layout.Rows, width: int) -> None:
        """Names the columns from the header."""
        check_size(width - 1, MAX_COLUMNS + 8, "columns")
        self._header, header = _layout.find_header(rows)
        if self._dialect.encoding is None and UNDECODED in "".join(header):
            raise UnicodeError("the header cannot be decoded")
        self._named_width = _layout.extent(header)
        self._all = [f"column {n + 1}" for n in range(width)]
        columns = zip_longest(self._all, header, *rows[self._header + 1 :], fillvalue="")
        names: list[tuple[str, str]] = []
        for stored, name, *cells in columns:
            if name or (not names and any(cells)):
                names.append((name, stored))
            else:
                self._spare.append(stored)
            if _SMALL.issuperset(cells):
                self._small.add(stored)
        self._name(names)

    def _name(self, names: list[tuple[str, str]]) -> None:
        names = [("" if key(name) in ROW_NAMES else name, stored) for name, stored in names]
        # A file that pandas or R saved twice has two columns of row names.
        names = names[1:] if [name for name, _ in names[:2]] == ["", ""] else names
        self.columns, self._stored = [name for name, _ in names], dict(names)
        self._alike: dict[str, list[str]] = {}
        for name in self.columns:
            self._alike.setdefault(key(name), []).append(name)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and underscores."""
        for name in names:
            alike = self._alike.get(key(name), [])
            check_distinct(found := [one for one in alike if one == name] or alike)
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
        self, columns: Sequence[str], where: pl.Expr | None = None, numbers: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """One or more batches of the rows that are not empty and meet `where`.

        In a text, the columns among `numbers` may come as small integers.
        """
        chosen_by = [] if where is None else where.meta.root_names()
        stored = {name: self._stored[self.column(name)] for name in (*columns, *chosen_by)}
        small = self._small & {stored[name] for name in numbers}
        small -= {stored[name] for name in chosen_by}
        for batch in self._batches(
            list(dict.fromkeys([ROW, *stored.values(), *self._spare])), small
        ):
            for name in self._spare:
                refuse(batch[name], batch[ROW], batch[name].is_not_null(), _NOTHING)
            named = pl.DataFrame({ROW: batch[ROW]} | {n: batch[at] for n, at in stored.items()})
            yield self._sound(named if where is None else named.filter(where))

    def _batches(self, columns: list[str], small: set[str]) -> Iterator[pl.DataFrame]:
        """Batches, unless a text has a ragged row. Only a gap in the last column can hide one."""
        if self._text is None:
            scan = self._scan.with_row_index(ROW, self._header + 2)
            yield from batches_of(self._filled(scan) if self._is_sheet else scan, columns)
            return
        least = 0 if self._dialect.pad_rows else self._named_width
        last, is_unsure = self._all[self._named_width - 1], least > 1
        try:
            for batch in self._parsed(self._text, list(dict.fromkeys([*columns, last])), small):
                if is_unsure and batch[last].has_nulls():
                    is_unsure = False
                    if self._text.has_short_line(self._header, least):
                        self._text.refuse_ragged(self._header, least, len(self._all))
                yield batch
        except pl.exceptions.PolarsError:
            self._text.refuse_ragged(self._header, least, len(self._all))
            raise

    def _parsed(
        self, text: Delimited, columns: list[str], small: set[str]
    ) -> Iterator[pl.DataFrame]:
        """The `small` columns as integers for as long as that is safe, and from then on as text."""

        def scan(small: set[str]) -> pl.LazyFrame:
            schema = {name: pl.Int8 if name in small else pl.String for name in self._all}
            return text.scan(self._header, schema).with_row_index(ROW, self._header + 2)

        n_read = 0
        if small:
            has_names = not small.issuperset(set(columns) - {ROW, *self._spare})
            with suppress(pl.exceptions.ComputeError):
                for batch in batches_of(
                    self._stripped(scan(small)) if has_names else scan(small), columns
                ):
                    if _has_empty_row(batch) or any(batch[name].count() for name in self._spare):
                        break
                    yield batch
                    n_read += batch.height
                else:
                    return
        yield from batches_of(self._filled(scan(set()).slice(n_read)), columns)

    def _stripped(self, scan: pl.LazyFrame) -> pl.LazyFrame:
        text = pl.col(pl.String)
        if self._text is not None and self._text.has_padded_quotes:
            # Polars sees quotes only directly after a separator.
            text = text.str.replace(r'^ +"([^"]*)" *$', "${1}")
        # In one expression, polars would strip each cell twice.
        stripped = scan.with_columns(text.str.strip_chars())
        return stripped.with_columns(pl.when(pl.col(pl.String) != "").then(pl.col(pl.String)))

    def _filled(self, scan: pl.LazyFrame) -> pl.LazyFrame:
        return self._stripped(scan).filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))

    def _sound(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Refuses bytes that were not decoded, and failed formulas that do not mean no answer."""
        if self._is_sheet:
            allowed = [
                one for one in ERRORS.values() if key(one) in map(key, self._dialect.missing)
            ]
            text = pl.col(pl.String)
            batch = batch.with_columns(pl.when(~text.is_in(allowed)).then(text))
            for column in batch:
                refuse_errors(column, batch[ROW], _OR_MISSING)
        elif self._text is not None and self._dialect.encoding is None:
            for column in (one for one in batch if one.dtype == pl.String):
                undecoded = column.alias("").cast(pl.Binary).bin.contains(UNDECODED.encode())
                refuse(column, batch[ROW], undecoded, 'UTF-8. Pass encoding=, such as "cp1252"')
        return batch

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """Some columns of a matrix."""
        return joined(self.batches(columns, numbers=columns))


def _has_empty_row(batch: pl.DataFrame) -> bool:
    """Only text tells such a row from one of NA, or from one with cells in other columns."""
    if not all(column.has_nulls() for column in batch if column.name != ROW):
        return False
    return bool(batch.drop(ROW).select(pl.all_horizontal(pl.all().is_null()).any()).item())
