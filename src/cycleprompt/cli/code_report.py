"""The evidence for the results of `code`, on standard error."""

from pathlib import Path
from typing import Any

from cycleprompt.cli.terminal import print_message
from cycleprompt.pipelines.code.evidence import format_evidence
from cycleprompt.results import Result
from cycleprompt.writers.base import Writer


class CodeReporter(Writer):
    """Prints a single task's evidence in full, and a count for several tasks."""

    def __init__(self, is_single_task: bool, written_path: Path | None) -> None:
        self._is_single_task, self._written_path = is_single_task, written_path
        self._counts = dict.fromkeys(("passed every test", "failed a test", "had no test to run"), 0)

    def write_result(self, result: Result[Any]) -> None:
        if evidence := result.details.get("evidence"):
            if self._is_single_task:
                print_message(format_evidence(evidence))
            elif not any(counts["total"] for counts in evidence.values()):
                self._counts["had no test to run"] += 1
            elif any(counts["failures"] for counts in evidence.values()):
                self._counts["failed a test"] += 1
            else:
                self._counts["passed every test"] += 1
        if self._written_path and not result.error:
            print_message(f"Wrote {self._written_path}.")

    def close(self) -> None:
        if counts := ", ".join(f"{count:,} {label}" for label, count in self._counts.items() if count):
            print_message(f"Of the chosen solutions, {counts}.")
