"""A command's run directory, budget and executor, shared by its jobs."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cycleprompt.errors import CyclePromptError, RunStoppedError, SetupError
from cycleprompt.execution.coordinator import CallCoordinator
from cycleprompt.execution.executor import Executor, LocalExecutor
from cycleprompt.execution.job import Job
from cycleprompt.execution.job_runner import JobRunner
from cycleprompt.execution.progress import JobProgress, RunObserver
from cycleprompt.execution.ray_executor import open_ray_executor
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.execution.result_index import ResultIndex
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.readers.base import Reader
from cycleprompt.settings import Settings
from cycleprompt.storage.store import Store
from cycleprompt.writers.base import Writer
from cycleprompt.writers.sidecar_files import SidecarOptions

if TYPE_CHECKING:
    from cycleprompt.execution.batch_queue import BatchQueue

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunPlan:
    """One job with its inputs and writers. `sidecars` requires a run directory."""

    job: Job
    reader: Reader
    writers: Sequence[Writer] = ()
    sidecars: SidecarOptions | None = None

    async def execute(self, observer: RunObserver) -> JobProgress:
        with ExitStack() as stack:
            writers = [stack.enter_context(closing(writer)) for writer in self.writers]
            async with open_runner(self.job.settings, [self.job], observer) as runner:
                return await runner.run_job(self.job, self.reader, writers, self.sidecars)


@dataclass
class Runner:
    store: Store | None
    resources: ResourcePool
    coordinator: CallCoordinator
    executor: Executor
    observer: RunObserver
    batch_queue: "BatchQueue | None" = None

    async def run_job(
        self, job: Job, reader: Reader, writers: Sequence[Writer] = (), sidecars: SidecarOptions | None = None
    ) -> JobProgress:
        """Raise `RunStoppedError` or `SetupError` if the run stops early, once the calls in flight are recorded."""
        if self.batch_queue and not reader.is_repeatable:
            raise SetupError("`batch` reads the inputs several times. Pass a list in place of the iterator.")
        for note in reader.notes:
            logger.info("%s", note)
        index = ResultIndex(self.store, job, reader, sidecars) if self.store else None
        progress = self._create_progress(job, reader, index)
        self.observer.on_job_start(job, progress)
        runner = JobRunner(job, reader, writers, self.executor, self.coordinator, index, self.observer, progress)
        try:
            await self._run_passes(runner)
        except CyclePromptError as error:
            if self.store and index:
                with suppress(RunStoppedError):  # the disk may be full
                    self.store.jobs.save_stop_reason(job.name, str(error))
                    index.link_renamed_items()
            raise
        if index:
            index.finish(is_complete=job.settings.limit is None)
        return progress

    async def _run_passes(self, runner: JobRunner) -> None:
        """With `batch`, a new call defers its item, which is replayed after the batch has been collected."""
        if self.batch_queue:
            calls = runner.job.pipeline.estimate_max_calls()
            batch_count = sum(count for role, count in calls.items() if role != "image")
            logger.info(
                "This can take up to %d batches of at most 24 hours each, and more if calls fail or limits apply.",
                batch_count,
            )
            await self.batch_queue.recover_batches()
        deferred_positions = await runner.run_pass()
        while self.batch_queue and deferred_positions and not self.coordinator.stop_error:
            await self.batch_queue.send_and_collect()
            deferred_positions = await runner.run_pass(deferred_positions)
        if self.coordinator.stop_error:
            raise self.coordinator.stop_error

    def _create_progress(self, job: Job, reader: Reader, index: ResultIndex | None) -> JobProgress:
        if not reader.is_repeatable:
            return JobProgress(None, None, reader.skipped, self.coordinator.usage)
        input_count = index.input_count if index else sum(1 for _ in reader.list_items())
        total = min(input_count, job.settings.limit or input_count)
        return JobProgress(total, input_count, reader.skipped, self.coordinator.usage)


@asynccontextmanager
async def open_runner(settings: Settings, jobs: Sequence[Job], observer: RunObserver) -> AsyncIterator[Runner]:
    """Check the keys, prices and sandbox that `jobs` need, and then open the run."""
    async with AsyncExitStack() as stack:
        resources = ResourcePool(settings)
        stack.push_async_callback(resources.aclose)
        _check_jobs(settings, jobs, resources)
        store = stack.enter_context(Store.open_for_writing(settings.out)) if settings.out else None
        if store and settings.redo:
            store.calls.ignore_existing_calls()
        coordinator = CallCoordinator(store.calls if store else None, settings)
        runner = Runner(store, resources, coordinator, LocalExecutor(resources, coordinator), observer)
        if store and settings.batch:
            from cycleprompt.execution.batch_queue import BatchQueue

            endpoints = [endpoint for job in jobs for endpoint in job.endpoints.values() if endpoint.address]
            runner.batch_queue = BatchQueue(store, coordinator, resources, endpoints)
            runner.executor = LocalExecutor(resources, coordinator, runner.batch_queue.defer_call)
        elif store and store.batches.list_batches():
            raise SetupError(f"{store.directory} has a pending batch, which is paid for. Run again with `batch`.")
        if settings.engine == "ray":
            runner.executor = await stack.enter_async_context(open_ray_executor(settings, coordinator))
        yield runner


def _check_jobs(settings: Settings, jobs: Sequence[Job], resources: ResourcePool) -> None:
    endpoints = {entry for job in jobs for entry in job.endpoints.items()}
    for role, endpoint in endpoints:
        endpoint.require_key()
        is_image = role == "image"
        if (
            settings.max_cost is not None
            and resources.pricing.compute_cost(endpoint, ModelResponse(), is_image) is None
        ):
            amounts = "EACH (dollars an image)" if is_image else "IN,OUT (dollars a million tokens)"
            raise SetupError(
                f"`max_cost` needs the price of {endpoint.model}. Give it: `price` {endpoint.model}={amounts}."
            )
        if settings.batch and endpoint.address and endpoint.provider != "openai":
            raise SetupError(f"`batch` works with openai: models, not with {endpoint.model}.")
    if settings.batch and not (settings.out and any(endpoint.address for _, endpoint in endpoints)):
        raise SetupError("`batch` needs an openai: model, and a run directory (`out`) for its queue.")
    if settings.engine == "local" and any(job.requirements.sandbox for job in jobs):
        resources.get_sandbox()
