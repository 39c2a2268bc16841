"""Files of records: JSON Lines, JSON, CSV, TSV, Excel, Parquet and plain text."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.readers.arrow import read_parquet_records
from cycleprompt.readers.record import Record, create_record, find_column
from cycleprompt.readers.tables import read_table
from cycleprompt.readers.text import open_text
from cycleprompt.readers.text import read_text as read_text
from cycleprompt.readers.xlsx import read_workbook


def read_records(
    path: Path, columns: Sequence[str], tabular: bool = False, keep_indent: bool = False
) -> Iterator[Record]:
    """Yield a file's records.

    Args:
        columns: Normalised column names. A table's header is the row that has one of them.
        tabular: Read a file of unknown type as a table, not as one text per line.
        keep_indent: Keep the leading spaces of unquoted cells.
    """
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if extension in (".xls", ".ods", ".numbers"):
        raise SetupError(f"{path}: {extension} files are not supported. Save it as .xlsx or CSV.")
    if extension in (".xlsx", ".xlsm"):
        return read_workbook(path, columns)
    if extension == ".parquet":
        return read_parquet_records(path)
    return _read_text_records(path, extension, columns, tabular, keep_indent)


def _read_text_records(
    path: Path, extension: str, columns: Sequence[str], tabular: bool, keep_indent: bool
) -> Iterator[Record]:
    with open_text(path) as file:
        start = file.read(4096).lstrip()
        file.seek(0)
        if "\0" in start:
            raise SetupError(f"{path} contains NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
        first_row = start.partition("\n")[0].split("\t")
        has_json_prefix = "".join(start[:40].split()).startswith(('{"', '[{"', '["'))
        if extension in (".csv", ".tsv", ".tab"):
            yield from read_table(file, path, columns, keep_indent)
        elif extension in (".json", ".jsonl", ".ndjson") or has_json_prefix:
            yield from _read_json(file, path, start, columns)
        elif tabular or (len(first_row) > 1 and find_column(first_row, columns)):  # Excel's "Unicode Text"
            yield from read_table(file, path, columns, keep_indent)
        else:
            yield from (Record(f"line {number}", line.strip()) for number, line in enumerate(file, 1) if line.strip())


def _read_json(file: IO[str], path: Path, start: str, columns: Sequence[str]) -> Iterator[Record]:
    first_lines = list(islice(filter(str.strip, file), 2))
    file.seek(0)
    is_json_lines = len(first_lines) == 2 and any(
        line.startswith(("{", '"')) and not _parse_line(0, line).error for line in first_lines
    )
    if not start or (is_json_lines and not start.startswith("[")):
        yield from (_parse_line(number, line) for number, line in enumerate(file, 1) if line.strip())
        return
    try:
        document = json.load(file)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid JSON: {format_one_line(error)}.") from error
    if isinstance(document, dict) and not find_column(document, columns):
        lists = [value for value in document.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 else document
    for number, value in enumerate(document if isinstance(document, list) else [document], 1):
        yield create_record(f"entry {number}", value)


def _parse_line(number: int, line: str) -> Record:
    try:
        return create_record(f"line {number}", json.loads(line))
    except (ValueError, RecursionError) as error:
        return Record(f"line {number}", error=f"not valid JSON ({getattr(error, 'msg', 'nested too deeply')})")
