"""Iterating over results as they finish."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from typing import Any, Unpack

from cycleprompt.api.common import add_writers, observe_progress
from cycleprompt.api.custom import RunOptions, SingleSource, Sources, plan_cycle
from cycleprompt.execution.blocking import iterate_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.progress import JobProgress, RunObserver
from cycleprompt.pipelines.registry import CycleDefinition
from cycleprompt.results import Result


class _QueueObserver(RunObserver):
    """A full queue blocks the workers, so a slow consumer bounds both memory and spending."""

    needs_steps = True

    def __init__(self, observer: RunObserver) -> None:
        self._observer = observer
        self.queue: asyncio.Queue[Result[Any]] = asyncio.Queue(maxsize=1)

    def on_job_start(self, job: Job, progress: JobProgress) -> None:
        self._observer.on_job_start(job, progress)

    async def on_result(self, position: int, result: Result[Any] | None) -> None:
        await self._observer.on_result(position, result)
        if result:
            await self.queue.put(result)


async def astream(
    cycle: CycleDefinition, sources: SingleSource | Sources, **keywords: Unpack[RunOptions]
) -> AsyncGenerator[Result[Any], None]:
    """The async form of `stream`."""
    plan = add_writers(plan_cycle(cycle, sources, dict(keywords))[0], keywords)
    with observe_progress(keywords.get("progress", False)) as progress_observer:
        observer = _QueueObserver(progress_observer)
        execution = asyncio.create_task(plan.execute(observer))
        next_result = asyncio.create_task(observer.queue.get())
        try:
            while True:
                await asyncio.wait([execution, next_result], return_when=asyncio.FIRST_COMPLETED)
                if not next_result.done() and observer.queue.empty():
                    break
                yield await next_result
                next_result = asyncio.create_task(observer.queue.get())
            await execution
        finally:
            next_result.cancel()
            execution.cancel()
            await asyncio.gather(execution, return_exceptions=True)


def stream(
    cycle: CycleDefinition, sources: SingleSource | Sources, **keywords: Unpack[RunOptions]
) -> Generator[Result[Any], None, None]:
    """Yield results in order of completion, including failed ones. Closing the generator stops the run.

    Args:
        cycle: A pipeline's name, such as "caption" or "code", or any other cycle that `run` accepts.
        sources: The inputs. An iterator is consumed only as workers become free.
    """
    return iterate_blocking(astream(cycle, sources, **keywords))
