"""A text with separators: how it was written, its cells by way of polars, and its ragged rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import polars as pl

from ..errors import DataError
from ._layout import SAMPLE_ROWS
from .opening import MAX_LOADED_BYTES, codec, read_text, readable

if TYPE_CHECKING:
    from _csv import Reader

type Schema = Mapping[str, type[pl.DataType]]
_PACKED = (".gz", ".zip", ".zst", ".bz2", ".xz")
_HEAD_BYTES = 4 << 20
_HEAD = re.compile(rb"(?:[^\n]*+\n){1000}")


def head_of(path: Path, encoding: str | None) -> str:
    """The first whole lines of a text. Faults of encoding are left for the full reading."""
    if path.suffix.lower() in _PACKED:
        raise DataError("this file is compressed; unpack it first")
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
    is_cut = (lines := _HEAD.match(data)) or len(data) == _HEAD_BYTES
    head = readable((lines[0] if lines else data).decode(codec(encoding), errors="replace"))
    return head[: max(map(head.rfind, "\r\n")) + 1] if is_cut else head


def _quote(head: str, separator: str) -> str | None:
    """The quote, unless it is mere text: in a tutor's log, and where it encloses no cell."""
    if separator == "\t" and "Anon Student Id\t" in head:
        return None
    if '"' not in head:
        return '"'
    enclosed = r'"[^\t]*"[\t\r\n]' if separator == "\t" else '"'
    return '"' if re.search(rf"[\r\n{re.escape(separator)}] *{enclosed}", f"\n{head}\n") else None


def _reader(lines: Iterable[str], separator: str, quote: str | None) -> Reader:
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)


class Delimited:
    """A file, with its first `rows`. A `header` is a place among those."""

    def __init__(self, path: Path, encoding: str | None, separator: str | None) -> None:
        head = head_of(path, encoding)

        @cache
        def sample(separator: str) -> list[tuple[list[str], int]]:
            """Rows, and the line on which each ends."""
            reader = _reader(io.StringIO(head, newline=""), separator, _quote(head, separator))
            try:
                return [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
            except csv.Error as error:
                raise DataError(f"line {reader.line_num}: {error}; is a quote left open?") from None

        def evenness(separator: str) -> float:
            """The rows that are cut alike. Spaces are also in names, so they count for less."""
            try:
                sizes = (
                    [len(row) for row, _ in sample(separator) if row] if separator in head else []
                )
            except DataError:
                return 0
            alike = max(Counter(size for size in sizes if size > 1).values(), default=0)
            return 0.6 * alike * (sizes[-1] > 1) if separator == " " and alike else alike

        # In a tie the comma loses, as it may be decimal.
        best = separator or max("\t;,| ", key=evenness)
        self.separator = best if separator or evenness(best) else ","
        self.rows = [list(map(str.strip, row)) for row, _ in sample(self.separator)]
        self.has_padded_quotes = f'{self.separator} "' in head
        self._ends = [line for _, line in sample(self.separator)]
        self._quote, self._is_lossy = _quote(head, self.separator), encoding is None
        self._ending = "\n" if "\n" in head or "\r" not in head else "\r"
        self._source: Path | bytes = path
        if codec(encoding) not in ("utf-8", "utf-8-sig"):
            self._source, self._ending = read_text(path, encoding, MAX_LOADED_BYTES).encode(), "\n"

    def scan(self, header: int, schema: Schema) -> pl.LazyFrame:
        """The cells, with nulls for those that a row lacks, and for NA among numbers."""
        return pl.scan_csv(
            self._source,
            has_header=False,
            separator=self.separator,
            quote_char=self._quote,
            eol_char=self._ending,
            skip_lines=self._ends[header],
            schema=dict(schema),
            null_values={name: "NA" for name, kind in schema.items() if kind is pl.Int8} or None,
            encoding="utf8-lossy" if self._is_lossy else "utf8",
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    def _bytes(self) -> BinaryIO:
        source = self._source
        return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")

    def has_short_line(self, header: int, width: int) -> bool:
        """A quick test before `refuse_ragged`. An empty line or a cell of two is a false alarm."""
        separator, ending, skipped = (
            self.separator.encode(),
            self._ending.encode(),
            self._ends[header],
        )
        others = bytes(set(range(256)) - {*separator, *ending, *(self._quote or "").encode()})
        with self._bytes() as file:
            while lines := file.read(2 * _HEAD_BYTES) + file.readline():
                body, skipped = lines.split(ending, skipped)[-1].rstrip(b"\r\n"), 0
                marks = body.translate(None, others).replace(b'""', b"")
                marks = re.sub(b'"[^"\r\n]*"?', b"", marks) if b'"' in marks else marks
                starts = (ending + marks).count(ending + separator * (width - 1))
                if body and starts <= marks.count(ending):
                    return True
        return False

    def _all_rows(self) -> Iterator[list[str]]:
        with io.TextIOWrapper(self._bytes(), "utf-8-sig", "replace", newline="") as text:
            yield from _reader(text, self.separator, self._quote)

    def refuse_ragged(self, header: int, least: int, most: int) -> None:
        """Names the first row that is not empty and has fewer or more cells than these.

        Polars pads the one, and names neither.
        """
        row = header + 1
        try:
            for row, cells in enumerate(islice(self._all_rows(), header + 1, None), header + 2):
                if not least <= len(cells) <= most and any(map(str.strip, cells)):
                    raise self._fault(row, cells, least)
        except csv.Error as error:
            raise DataError(f"row {row + 1}: {error}; is a quote left open?") from None

    def _fault(self, row: int, cells: list[str], width: int) -> DataError:
        start = f"row {row}, {self.separator.join(cells)[:60]!r}, has"
        if len(cells) > width:
            return DataError(f"{start} more cells than the header. Is there a stray separator?")
        if "\n" in cells[-1]:
            return DataError(f"{start} a quote that is left open")
        return DataError(
            f"{start} {len(cells)} of the header's {width} cells. Is a cell lost? A short last row "
            "may be a footer, or a file cut short. Complete the row or remove it. If rows only "
            "leave out empty cells at their end, read_responses takes pad_rows=True"
        )
