"""Scoring of outputs with the user's own metric."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.evaluation.rows import build_method_rows
from cycleprompt.evaluation.scorers.base import Scorer, ScoringContext, ScoringResult
from cycleprompt.evaluation.scores import ItemScores, Question, ScoredAnswer, collect_outputs, get_output_key

Metric = Callable[[Any, Any], float | Awaitable[float]]


@dataclass(frozen=True)
class MetricScorer(Scorer):
    """Calls `metric(output, reference)` in this process on every run, so a changed metric takes effect at once."""

    metric: Metric
    references: Sequence[Any]

    async def score_results(self, context: ScoringContext) -> ScoringResult:
        item_scores = []
        for item, reference, outputs in zip(
            context.items, self.references, collect_outputs(context.results), strict=True
        ):
            answers = {
                get_output_key(output): [
                    ScoredAnswer(str(output), await self._compute_score(item.id, output, reference))
                ]
                for output in outputs
            }
            item_scores.append(ItemScores(item.id, [Question(f"Reference: {reference}")], answers))
        return ScoringResult(build_method_rows(context.results, item_scores), item_scores)

    async def _compute_score(self, item_id: str, output: Any, reference: Any) -> float:
        try:
            value = await asyncio.to_thread(self.metric, output, reference)
            score = await value if inspect.isawaitable(value) else value
        except Exception as error:
            cause = f"{type(error).__name__}: {format_one_line(error)}"
            raise SetupError(f"`metric` failed on item {item_id} ({cause}).") from error
        if not isinstance(score, SupportsFloat) or not 0 <= float(score) <= 1:
            raise SetupError(f"`metric` returned {score!r} for item {item_id}. It must return a number from 0 to 1.")
        return float(score)
