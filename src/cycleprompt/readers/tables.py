"""Delimited text files, and the header detection that spreadsheets share with them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.readers.record import Record, find_column, normalize_key

MAX_HEADER_ROW = 30
SINGLE_COLUMN = "\x1f"  # a delimiter that text does not contain
DELIMITERS = (SINGLE_COLUMN, ",", ";", "\t", "|")


@dataclass(frozen=True)
class Header:
    """A row that names an expected column.

    Attributes:
        is_confirmed: Whether most of the following rows have as many cells, and that is more than one.
    """

    index: int
    cells: Sequence[str]
    is_confirmed: bool
    delimiter: str = ""

    @property
    def name_count(self) -> int:
        return len([cell for cell in self.cells if cell.strip()])


def read_table(file: IO[str], path: Path, columns: Sequence[str], keep_indent: bool = False) -> Iterator[Record]:
    """Yield the rows under the header. With `keep_indent`, spaces after a delimiter belong to the cell."""
    candidates = []
    for delimiter in DELIMITERS:
        candidates += list_headers(_read_leading_rows(file, delimiter), columns, delimiter)
    header = choose_header(candidates, path, columns)
    file.seek(0)
    if header is None:
        raise create_missing_column_error(path, columns, file.readline())
    is_padded = f"{header.delimiter} " in "".join(islice(file, header.index, header.index + 1))
    file.seek(0)
    yield from read_rows(_parse_rows(file, path, header.delimiter, is_padded or not keep_indent), header)


def list_headers(rows: Sequence[Sequence[str]], columns: Sequence[str], delimiter: str = "") -> list[Header]:
    """Return the rows that can be the header. Below a title, the following rows must be split as it is."""
    filled = [(index, row) for index, row in enumerate(rows) if "".join(row).strip()]
    headers = []
    for position, (index, row) in enumerate(filled):
        if find_column(row, columns) is None:
            continue
        widths = [len(following) for _, following in filled[position + 1 :]]
        is_split = 2 * len([width for width in widths if width > 1]) >= len(widths) > 0
        if position == 0 or len(row) == 1 or is_split:
            headers.append(Header(index, row, len(row) > 1 and 2 * widths.count(len(row)) > len(widths), delimiter))
    return headers


def choose_header(candidates: Sequence[Header], path: Path, columns: Sequence[str]) -> Header | None:
    """Choose the earliest candidate. One with a single name is a title if a confirmed header follows at once."""
    ordered = sorted(candidates, key=lambda header: (header.index, -header.name_count, -len(header.cells)))
    if not ordered:
        return None
    header = ordered[0]
    if header.name_count == 1:
        header = next((other for other in ordered if _is_header_below_title(other, header)), header)
    keys = [normalize_key(cell) for cell in header.cells]
    if duplicates := [name for name in columns if keys.count(name) > 1]:
        raise SetupError(f"{path} has two columns named {duplicates[0]}. Rename one.")
    return header


def read_rows(rows: Iterable[tuple[str, Sequence[str]]], header: Header) -> Iterator[Record]:
    """Convert the (location, cells) pairs below `header`, skipping blank rows and repeated headers."""
    keys = [normalize_key(cell) for cell in header.cells]
    names = [cell.strip() for cell in header.cells]
    for location, row in islice(rows, header.index + 1, None):
        if not "".join(row).strip() or (len(row) == len(keys) and [*map(normalize_key, row)] == keys):
            continue
        if header.delimiter and "".join(row[len(keys) :]).strip():
            error = f"{len(row)} cells under {len(keys)} columns; quote text that contains {header.delimiter!r}"
            yield Record(location, error=error)
        else:
            yield Record(location, dict(zip(keys, row, strict=False)), names=names)


def create_missing_column_error(path: Path, columns: Sequence[str], first_row: str) -> SetupError:
    return SetupError(
        f"{path} has no column named {' or '.join(columns)}; it begins {format_one_line(first_row, 100)!r}. "
        "Name the column with `field`."
    )


def _is_header_below_title(header: Header, title: Header) -> bool:
    are_names = all(len(cell.split()) <= 3 and not cell.strip().endswith(".") for cell in header.cells)
    return header.is_confirmed and header.name_count > 1 and are_names and header.index <= title.index + 4


def _read_leading_rows(file: IO[str], delimiter: str) -> list[list[str]]:
    file.seek(0)
    rows = []
    try:
        for row in islice(csv.reader(file, delimiter=delimiter, skipinitialspace=True), MAX_HEADER_ROW):
            rows.append(row)
    except csv.Error:
        pass  # `_parse_rows` reports it if this delimiter is chosen
    return rows


def _parse_rows(file: IO[str], path: Path, delimiter: str, skip_spaces: bool) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=skip_spaces)
    line_number = 1
    try:
        for row in reader:
            yield f"line {line_number}", row
            line_number = reader.line_num + 1
    except csv.Error as error:
        cause = "a quotation mark is misplaced or not closed"
        if "field limit" in str(error):
            cause = "a cell is too long for CSV (use JSON Lines), or a quotation mark is not closed"
        raise SetupError(f"{path}, line {line_number}: {cause} ({error}).") from error
