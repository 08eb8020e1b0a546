"""A workbook's sheet as text."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ..data.names import quoted
from ..errors import DataError
from ._cells import ERRORS
from .opening import MAX_LOADED_BYTES, check_size

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

MAX_SHEET_CELLS = 100_000_000


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, however little it holds."""
    check_size(path.stat().st_size, MAX_LOADED_BYTES, "bytes")
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        check_size(sum(one.file_size for one in book.filelist), MAX_LOADED_BYTES, "unpacked bytes")
        for name in book.namelist():
            with book.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            if corner:
                width = sum((code - 64) * 26**at for at, code in enumerate(corner[1][::-1]))
                check_size(width * int(corner[2]), MAX_SHEET_CELLS, "cells in a sheet")


def _cells(sheet: ExcelSheet) -> pl.DataFrame:
    """Failed formulas come as nulls and a list beside them, and are put back as they are shown."""
    batch, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    failed: dict[int, dict[int, str]] = defaultdict(dict)
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        kind = error.detail.rpartition("(")[2].partition(")")[0]
        failed[column][row] = ERRORS.get(kind, ERRORS["other"])
    for column, shown in failed.items():
        columns[column].scatter(list(shown), list(shown.values()))
    return pl.DataFrame(columns)


def read_sheet(path: Path, sheet: str | None) -> pl.DataFrame:
    """A sheet's cells as text, from its first row on."""
    try:
        import fastexcel
        import pyarrow  # noqa: F401
    except ImportError:
        raise ImportError("workbooks need the excel extra: pip install fastexcel pyarrow") from None
    try:
        _check_size(path)
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"there is no sheet {sheet!r}; there are {quoted(book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in (book.sheet_names if sheet is None else [sheet])
        }
        used = [name for name, one in sheets.items() if one.height]
        if len(used) > 1:
            raise DataError(f"the sheets {quoted(used)} all hold data; choose one with sheet=")
        return _cells(sheets[used[0]]) if used else pl.DataFrame()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise DataError(f"cannot open this workbook: {error}".partition("\n")[0]) from None
