"""The scores of one item's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cycleprompt.results import Result

PASS_THRESHOLD = 0.5  # the minimum score of a correct answer
MethodResults = Mapping[str, Sequence[Result[Any]]]  # for each method, one result for each item


@dataclass(frozen=True)
class Question:
    """`category` groups the accuracy by type of question."""

    text: str
    references: tuple[str, ...] = ()
    category: str = ""


@dataclass(frozen=True)
class ScoredAnswer:
    text: str = ""
    score: float = 0.0

    @property
    def passed(self) -> bool:
        return self.score >= PASS_THRESHOLD


@dataclass(frozen=True)
class ItemScores:
    """For each output of an item, by `get_output_key`, one answer to each question."""

    item_id: str
    questions: Sequence[Question]
    answers_by_output: Mapping[str, Sequence[ScoredAnswer]]

    def get_answers(self, output: Any) -> Sequence[ScoredAnswer]:
        """A failed item has the output None, which scores 0."""
        if output is None:
            return [ScoredAnswer()] * len(self.questions)
        return self.answers_by_output[get_output_key(output)]

    def get_scores(self, output: Any) -> list[float]:
        return [answer.score for answer in self.get_answers(output)]


def get_output_key(output: Any) -> str:
    """A custom cycle's output need not be text, or hashable."""
    return output if isinstance(output, str) else repr(output)


def collect_outputs(results: MethodResults) -> list[list[Any]]:
    """Return each item's distinct outputs: the final one of every method, and the steps of iterative methods."""
    collected = []
    for item_results in zip(*results.values(), strict=True):
        outputs = []
        for method, result in zip(results, item_results, strict=True):
            outputs.append(result.output)
            if is_iterative(method):
                outputs += [step.output for step in result.steps]
        collected.append(list({get_output_key(output): output for output in outputs if output is not None}.values()))
    return collected


def is_iterative(method: str) -> bool:
    return method not in ("once", "best-of")
