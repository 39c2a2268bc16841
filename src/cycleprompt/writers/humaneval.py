"""Samples in HumanEval's format."""

import re
from typing import Any

from cycleprompt.images import EncodedImage
from cycleprompt.results import Result
from cycleprompt.writers.file import Row, RowWriter


class HumanEvalWriter(RowWriter):
    """A failed task has an empty completion, so that a grader counts it."""

    requirement = "code"
    is_training_data = False

    def create_rows(self, result: Result[Any]) -> list[Row]:
        is_unread_image = result.origin is not None and result.source is None
        if is_unread_image or isinstance(result.source, EncodedImage) or isinstance(result.output, EncodedImage):
            self.omitted["without code"] += 1
            return []
        return [{"task_id": result.id, "completion": format_completion(str(result.output or ""))}]


def format_completion(module: str | None) -> str:
    """Format a whole module to follow a HumanEval prompt. Its function replaces the prompt's stub."""
    return "\n" + re.sub(r"(?m)^from __future__ .*\n", "", module or "")
