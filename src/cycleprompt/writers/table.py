"""The values of charts, as CSV."""

from pathlib import Path
from typing import Any

from cycleprompt.results import Result
from cycleprompt.writers.file import CsvFile, Row, RowWriter


class TableWriter(RowWriter):
    requirement = "a run with --backward chart"

    def open_file(self, path: Path) -> CsvFile:
        return CsvFile(path)

    def create_rows(self, result: Result[Any]) -> list[Row]:
        rows: list[Row] = [{"id": result.id, **row} for row in result.details.get("table", ())]
        if not rows:
            self.omitted["without a table"] += 1
        return rows
