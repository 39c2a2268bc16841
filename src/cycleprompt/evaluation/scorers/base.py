"""The `Scorer` interface, and the base of the pipelines that scorers run."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cycleprompt.errors import RunStoppedError
from cycleprompt.evaluation.rows import Row
from cycleprompt.evaluation.scores import ItemScores, MethodResults
from cycleprompt.items import Item
from cycleprompt.pipelines.base import OutputT, Pipeline
from cycleprompt.results import Result
from cycleprompt.settings import Settings


class ScoringPipeline(Pipeline[OutputT]):
    """Reads the outputs and references from `Item.attributes`. It resumes and is budgeted like any pipeline."""

    name = "scorer"
    is_scorer = True


@dataclass(frozen=True)
class ScoringContext:
    """The items, each method's results for them, and a function that runs one of the scorer's jobs by name."""

    items: Sequence[Item]
    results: MethodResults
    run_job: Callable[[str, Sequence[Item]], Awaitable[Sequence[Result[Any]]]]

    async def collect_results(self, job_name: str, attributes: Sequence[Mapping[str, Any]]) -> Sequence[Result[Any]]:
        """Run a job on the items, each with its entry of `attributes`."""
        pairs = zip(self.items, attributes, strict=True)
        items = [replace(item, attributes=values, existing_outputs=()) for item, values in pairs]
        return await self.run_job(job_name, items)

    async def require_outputs(self, job_name: str, attributes: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Stop the run if an item fails, because counting it as wrong would blame the method."""
        results = await self.collect_results(job_name, attributes)
        if failed := next((result for result in results if result.error), None):
            raise RunStoppedError(f"{failed.id} could not be scored: {failed.error}")
        return [result.output for result in results]


@dataclass(frozen=True)
class ScoringResult:
    rows: list[Row]
    item_scores: Sequence[ItemScores]


class Scorer(ABC):
    """Holds a data set's references, in the order of its items."""

    def create_pipelines(self, settings: Settings) -> Mapping[str, ScoringPipeline[Any]]:
        """Return the pipelines that `score_results` runs, by job name."""
        return {}

    @abstractmethod
    async def score_results(self, context: ScoringContext) -> ScoringResult: ...
