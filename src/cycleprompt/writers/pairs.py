"""Preference pairs."""

from typing import Any

from cycleprompt.images import EncodedImage
from cycleprompt.results import Result
from cycleprompt.writers.file import Row, RowWriter


class PairsWriter(RowWriter):
    """Pairs each output with the lowest-scored other one. The user's text is preferred to any model output."""

    requirement = "an item with two outputs of different scores"

    def create_rows(self, result: Result[Any]) -> list[Row]:
        others = [step for step in result.steps if step.output != result.output]
        is_corrected = all(step.output != result.output for step in result.steps) or result.provenance == "review"
        if not is_corrected:
            others = [step for step in others if _is_lower(step.score, result.score)]
        if not others:
            self.omitted["without a worse output"] += 1
            return []
        worst = min(others, key=lambda step: 1 if step.score is None else step.score)
        source: Row = {"prompt": result.source}
        if isinstance(result.source, EncodedImage):
            source = {"image": result.to_dict().get("path", result.id)}
        scores = {"chosen_score": result.score, "rejected_score": worst.score}
        return [{"id": result.id, **source, "chosen": result.output, "rejected": worst.output, **scores}]


def _is_lower(score: float | None, reference: float | None) -> bool:
    return score is not None and reference is not None and score < reference
