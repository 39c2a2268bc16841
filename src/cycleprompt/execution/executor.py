"""The `Executor` interface, and the executor that processes items in this process."""

import asyncio
import logging
import time
from typing import Any, NamedTuple, Protocol

from cycleprompt.concurrency import item_start_time
from cycleprompt.errors import (
    CallDeferred,
    ItemError,
    RunStoppedError,
    SetupError,
    UnusableResponseError,
    format_one_line,
)
from cycleprompt.execution.computations import RecordingMeasurer, RecordingSandbox
from cycleprompt.execution.coordinator import Coordinator
from cycleprompt.execution.job import Job
from cycleprompt.execution.recording import CallRecorder, DeferCall, RecordingModel
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.items import Item
from cycleprompt.models.options import ProviderOptions
from cycleprompt.pipelines.base import PipelineOutput
from cycleprompt.pipelines.context import PipelineContext, RoleClient, StepCallback
from cycleprompt.results import Result, StepRecord, to_json_value

logger = logging.getLogger(__name__)


class ItemOutcome(NamedTuple):
    """`invalid_keys` are the recorded calls that led to a failure, and must not be replayed."""

    result: Result[Any]
    invalid_keys: list[str]


class Executor(Protocol):
    async def process_item(self, job: Job, item: Item, on_step: StepCallback | None) -> ItemOutcome:
        """A failed item is a result. Only an error that concerns the whole run is raised."""


class LocalExecutor:
    def __init__(self, resources: ResourcePool, coordinator: Coordinator, defer_call: DeferCall | None = None) -> None:
        self._resources, self._coordinator, self._defer_call = resources, coordinator, defer_call

    async def process_item(self, job: Job, item: Item, on_step: StepCallback | None) -> ItemOutcome:
        item_start_time.set(time.monotonic())
        recorder = CallRecorder(job, item, self._resources, self._coordinator, self._defer_call)
        context = await self._create_context(job, recorder, on_step)
        start_time, invalid_keys = time.monotonic(), []
        try:
            fields = _get_success_fields(await job.pipeline.process_item(item, context))
        except (SetupError, RunStoppedError, CallDeferred):
            raise
        except Exception as error:
            logger.debug("%s failed", item.id, exc_info=True)
            fields = _get_failure_fields(error, context)
            if isinstance(error, UnusableResponseError):
                keys = recorder.keys_by_role
                invalid_keys = keys.get("forward") or next(reversed(keys.values()), [])
        source: Any = item.source if isinstance(item.source, str) else None
        if context.source_image:
            source = await asyncio.to_thread(context.source_image.thumbnail)
        seconds = round(time.monotonic() - start_time, 3)
        result = Result(id=item.id, origin=item.origin, source=source, usage=recorder.usage, seconds=seconds, **fields)
        return ItemOutcome(result, invalid_keys)

    async def _create_context(self, job: Job, recorder: CallRecorder, on_step: StepCallback | None) -> PipelineContext:
        models, prompts = await self._resources.prepare_job(job), job.pipeline.prompts
        roles = {role: RoleClient(RecordingModel(recorder, role, model), prompts) for role, model in models.items()}
        sandbox = RecordingSandbox(self._resources, self._coordinator)
        measurer = RecordingMeasurer(self._coordinator, ProviderOptions(device=job.settings.device))
        return PipelineContext(job.settings, prompts, roles, sandbox, measurer, on_step)


def _get_success_fields(output: PipelineOutput[Any]) -> dict[str, Any]:
    trace = output.trace
    steps = [StepRecord.from_step(step) for step in trace.steps]
    chosen_step = steps[trace.chosen] if steps else StepRecord(None)
    return {
        "output": to_json_value(output.output),
        "consistent": chosen_step.consistent,
        "score": chosen_step.score,
        "stop": trace.stop.value,
        "cycles": trace.cycles,
        "note": trace.note,
        "chosen": trace.chosen,
        "details": to_json_value(output.details),
        "steps": steps,
    }


def _get_failure_fields(error: Exception, context: PipelineContext) -> dict[str, Any]:
    message = str(error)
    if isinstance(error, UnusableResponseError):
        message = f"{message[:1].upper()}{message[1:].rstrip('.')}."
    elif not isinstance(error, ItemError):  # such as an exception in the user's own function
        message = f"{type(error).__name__}: {format_one_line(error)}"
    steps = [step for _, step in sorted(context.steps.items())]
    return {"output": None, "status": "failed", "stop": "failed", "error": message, "steps": steps}
