"""How a run reports its progress and its results."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cycleprompt.execution.job import Job
from cycleprompt.results import Result, Results, StepRecord, Usage


@dataclass
class JobProgress:
    """The state of one job.

    Attributes:
        total: The number of items to process. None for a lazy iterable.
        input_count: The number of items before `limit`.
        skipped_inputs: The reader's counts of inputs that yielded no item.
        usage: What this command has spent on all of its jobs, by role.
        resumed: The successful items whose results were already stored.
        skipped: The items that a writer excluded.
        kept: The successful items whose output is the user's text.
        findings: The successful items that the pipeline reports as findings.
        inconsistent: The successful items, except kept ones, whose verdict is negative.
        stop_counts: The successful items by stop reason.
    """

    total: int | None
    input_count: int | None
    skipped_inputs: Mapping[str, int]
    usage: Mapping[str, Usage]
    start_time: float = field(default_factory=time.monotonic)
    succeeded: int = 0
    resumed: int = 0
    failed: int = 0
    skipped: int = 0
    kept: int = 0
    findings: int = 0
    inconsistent: int = 0
    stop_counts: Counter[str] = field(default_factory=Counter)

    @property
    def finished(self) -> int:
        return self.succeeded + self.failed + self.skipped

    @property
    def unfinished(self) -> int:
        return 0 if self.total is None else self.total - self.finished

    def count_result(self, job: Job, result: Result[Any] | None) -> None:
        if result is None:
            self.skipped += 1
        elif result.status == "failed":
            self.failed += 1
        elif result.provenance != "model" and job.pipeline.replaces_outputs:
            self.succeeded += 1
            self.kept += 1
        else:
            self.succeeded += 1
            self.stop_counts[str(result.stop)] += 1
            if job.pipeline.is_finding(result):
                self.findings += 1
            if result.consistent is False:
                self.inconsistent += 1


class RunObserver:
    """Receives the events of a run. This base class ignores them.

    Attributes:
        needs_steps: Whether resumed results must include their steps, which are slower to load.
    """

    needs_steps = False

    def on_job_start(self, job: Job, progress: JobProgress) -> None: ...

    def on_step(self, index: int, step: StepRecord[Any]) -> None:
        """Called only in a job of one item."""

    async def on_result(self, position: int, result: Result[Any] | None) -> None:
        """`result` is None for a skipped item. The worker takes no new item until this returns."""


class ResultCollector(RunObserver):
    """Keeps the results of the latest job, and forwards job starts and results to `observer`."""

    needs_steps = True

    def __init__(self, observer: RunObserver | None = None) -> None:
        self._observer = observer or RunObserver()
        self._results: dict[int, Result[Any]] = {}

    def on_job_start(self, job: Job, progress: JobProgress) -> None:
        self._results = {}
        self._observer.on_job_start(job, progress)

    async def on_result(self, position: int, result: Result[Any] | None) -> None:
        if result:
            self._results[position] = result
        await self._observer.on_result(position, result)

    def get_results(self) -> Results[Any]:
        """Return the results in input order."""
        return Results(self._results[position] for position in sorted(self._results))
