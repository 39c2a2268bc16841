"""Every result's summary fields, for a spreadsheet."""

from pathlib import Path
from typing import Any

from cycleprompt.results import SUMMARY_FIELDS, Result
from cycleprompt.writers.file import CsvFile, Row, RowWriter


class CsvWriter(RowWriter):
    is_training_data = False

    def open_file(self, path: Path) -> CsvFile:
        return CsvFile(path)

    def create_rows(self, result: Result[Any]) -> list[Row]:
        values = result.to_dict()
        return [{name: values[name] for name in (*SUMMARY_FIELDS, "provenance", "decision")}]
