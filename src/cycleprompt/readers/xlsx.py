"""Excel workbooks."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.readers import tables
from cycleprompt.readers.record import Record


def read_workbook(path: Path, columns: Sequence[str]) -> Iterator[Record]:
    """Yield the rows of the one visible sheet that has any of `columns`. A formula gives its cached value."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            sheet, header = _choose_sheet(sheets, path, columns)
            rows = ((f"row {number}", row) for number, row in enumerate(_read_cells(sheet), 1))
            yield from tables.read_rows(rows, header)
    except SetupError:
        raise
    except Exception as error:  # the ZIP and XML parsers raise many types
        raise SetupError(f"Cannot read {path} as an Excel workbook: {format_one_line(error)}.") from error


def _choose_sheet(sheets: Sequence[Any], path: Path, columns: Sequence[str]) -> tuple[Any, tables.Header]:
    matches = []
    for sheet in sheets:
        rows = list(islice(_read_cells(sheet), tables.MAX_HEADER_ROW))
        if header := tables.choose_header(tables.list_headers(rows, columns), path, columns):
            matches.append((sheet, header))
    if not matches:
        raise tables.create_missing_column_error(path, columns, ", ".join(next(_read_cells(sheets[0]), [])))
    if len(matches) > 1:
        titles = ", ".join(sheet.title for sheet, _ in matches)
        raise SetupError(f"{path} has the expected column in several sheets ({titles}). Hide all but one.")
    return matches[0]


def _read_cells(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs declare a wrong size
    for row in sheet.iter_rows(values_only=True):
        yield ["" if value is None else str(value).replace("_x000D_", "") for value in row]
