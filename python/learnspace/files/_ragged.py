"""Finds rows of a text with too few or too many cells. Polars pads the one and names neither."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..errors import DataError


@dataclass(frozen=True)
class Body:
    """The rows under a header, in a UTF-8 file or its bytes."""

    source: Path | bytes
    separator: str
    ending: str
    #: The lines up to the header's end, and the number of the row after it.
    skipped: int
    first_row: int

    def scan(self, width: int) -> pl.LazyFrame:
        """The cells as text, with nulls for those that a row lacks."""
        return self._scan(width, self.separator, '"')

    def _scan(self, width: int, separator: str, quote: str | None) -> pl.LazyFrame:
        return pl.scan_csv(
            self.source,
            has_header=False,
            separator=separator,
            quote_char=quote,
            eol_char=self.ending,
            skip_lines=self.skipped,
            schema={f"column {n + 1}": pl.String for n in range(width)},
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    def has_short_line(self, width: int) -> bool:
        """A quick test before `refuse_ragged`. A line break in a cell is a false alarm."""
        line = pl.first().str.replace_all('"[^"]*"', "x")
        is_short = line.str.count_matches(self.separator, literal=True) < width - 1
        is_filled = line.str.strip_chars(f" \t\r{self.separator}") != ""
        found = self._scan(1, "\0", None).select((is_short & is_filled).any())
        return bool(found.collect(engine="streaming").item())

    def refuse_ragged(self, least: int, most: int) -> None:
        """Names the first row that is not empty and has fewer or more cells than these."""
        data = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")
        with io.TextIOWrapper(data, "utf-8", newline="") as text:
            for _ in range(self.skipped):
                text.readline()
            row = self.first_row
            try:
                for cells in csv.reader(text, delimiter=self.separator, skipinitialspace=True):
                    if not least <= len(cells) <= most and any(map(str.strip, cells)):
                        raise self._fault(row, cells, least)
                    row += 1
            except csv.Error as error:
                raise DataError(f"row {row}: {error}; is a quote left open?") from None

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
