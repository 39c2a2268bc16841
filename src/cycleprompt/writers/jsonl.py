"""Every result as `--json` prints it."""

from typing import Any

from cycleprompt.results import Result
from cycleprompt.writers.file import Row, RowWriter


class JsonLinesWriter(RowWriter):
    is_training_data = False

    def create_rows(self, result: Result[Any]) -> list[Row]:
        return [result.to_dict()]
