"""The base classes of export writers."""

import csv
import json
import os
import re
import tempfile
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

from cycleprompt.errors import SetupError
from cycleprompt.files import write_atomically
from cycleprompt.results import Result
from cycleprompt.writers.base import Writer

Row = Mapping[str, Any]
FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class FileWriter(Writer):
    """Writes one export format to temporary files, which `close` renames and `discard` deletes.

    Attributes:
        requirement: What a run must contain for this format to have rows.
        is_training_data: Whether failed and rejected items are omitted.
        field: The column from which the run read existing captions, if the user named one.
        row_count: The rows written so far.
        omitted: Counts of the results that gave no row, by reason.
    """

    requirement: ClassVar[str] = ""
    is_training_data: ClassVar[bool] = True

    def __init__(self, path: Path, overwrite: bool = False, field: str | None = None) -> None:
        self.path, self.overwrite, self.field = path, overwrite, field
        self.row_count = 0
        self.omitted: Counter[str] = Counter()
        self.resources = ExitStack()
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Create the destination with `stage_file`, and register what must be closed with `resources`."""

    def flush(self) -> None:
        """Write what is buffered. It is called once, after the last result."""

    def close(self) -> None:
        with self.resources:
            self.flush()

    def discard(self, error: BaseException) -> None:
        with suppress(OSError):
            self.resources.__exit__(type(error), error, error.__traceback__)

    def get_usage_hint(self) -> str:
        """Return Python code that loads the file, or an empty string."""
        return ""

    def stage_file(self, path: Path) -> Path:
        """Return the temporary path that becomes `path`."""
        if os.path.lexists(path) and not self.overwrite:
            raise SetupError(f"{path} exists. Give another name, or `overwrite`.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return self.resources.enter_context(write_atomically(path))


class RowWriter(FileWriter):
    """Writes each result as any number of JSON Lines or CSV rows."""

    def open(self) -> None:
        self._file = self.open_file(self.stage_file(self.path))
        self.resources.callback(self._file.close)

    def open_file(self, path: Path) -> "JsonLinesFile | CsvFile":
        return JsonLinesFile(path)

    @abstractmethod
    def create_rows(self, result: Result[Any]) -> Iterable[Row]: ...

    def write_result(self, result: Result[Any]) -> None:
        for row in self.create_rows(result):
            self._file.write_row(row)
            self.row_count += 1


class JsonLinesFile:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w", encoding="utf-8", newline="\n")

    def write_row(self, row: Row) -> None:
        self._file.write(json.dumps(row, default=str) + "\n")

    def close(self) -> None:
        self._file.close()


class CsvFile:
    """Rows are spooled until all columns are known. For a spreadsheet, there is a BOM and formulas are escaped."""

    def __init__(self, path: Path, for_spreadsheet: bool = True) -> None:
        self._path, self._for_spreadsheet = path, for_spreadsheet
        self._spool = tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent)  # noqa: SIM115
        self._columns: dict[str, None] = {}

    def write_row(self, row: Row) -> None:
        self._columns.update(dict.fromkeys(row))
        self._spool.write(json.dumps(row, default=str) + "\n")

    def close(self) -> None:
        encoding = "utf-8-sig" if self._for_spreadsheet else "utf-8"
        with self._spool, self._path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(self._escape_formula, self._columns))
            self._spool.seek(0)
            for row in map(json.loads, self._spool):
                writer.writerow(self._escape_formula(row.get(column)) for column in self._columns)

    def _escape_formula(self, value: Any) -> Any:
        is_formula = self._for_spreadsheet and isinstance(value, str) and FORMULA_PREFIX.match(value)
        return f"'{value}" if is_formula else value
