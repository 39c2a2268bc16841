"""The two ends of a Ray actor. The actor holds the models and runs the loop; the driver keeps the record and budget."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cycleprompt.errors import CyclePromptError, RunStoppedError, SetupError, TransientError, format_one_line
from cycleprompt.execution.coordinator import CallCoordinator, Timestamp
from cycleprompt.execution.executor import ItemOutcome, LocalExecutor
from cycleprompt.execution.job import Job
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.execution.rpc import Message, RpcChannel
from cycleprompt.items import Item
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.results import Usage
from cycleprompt.settings import Settings
from cycleprompt.storage.calls import RecordedCall
from cycleprompt.storage.records import CallMetadata


class Actor:
    """Runs on a node. It is its executor's `Coordinator`, and forwards those methods to the driver."""

    def __init__(self, settings: Settings) -> None:
        self._channel = RpcChannel({"process_item": self._process_item})
        self._executor = LocalExecutor(ResourcePool(settings), self)
        self._job: Job | None = None

    async def receive_messages(self, messages: list[Message]) -> None:
        self._channel.receive_messages(messages)

    async def take_messages(self) -> list[Message]:
        return await self._channel.take_messages()

    async def begin_call(self, call: CallMetadata) -> RecordedCall | Timestamp:
        start: RecordedCall | Timestamp = await self._channel.call_method("begin_call", call)
        return start

    async def commit_call(
        self, call: CallMetadata, start: Timestamp, response: ModelResponse, cost: float | None
    ) -> Usage:
        self._channel.send_request("commit_call", call, start, response, cost)
        return Usage(1, response.input_tokens, response.output_tokens, cost)  # the driver adds the seconds

    async def abort_call(self, call: CallMetadata, start: Timestamp, error: Exception) -> None:
        await self._channel.call_method("abort_call", call, start, error)

    async def find_computation(self, key: str) -> Any:
        return await self._channel.call_method("find_computation", key)

    async def save_computation(self, key: str, value: Any) -> None:
        await self._channel.call_method("save_computation", key, value)

    async def _process_item(self, new_job: Job | None, item: Item) -> ItemOutcome:
        self._job = new_job or self._job
        assert self._job
        return await self._executor.process_item(self._job, item, None)


class ActorClient:
    """Runs in the driver. It tracks the actor's calls in flight, and releases them if the actor dies."""

    def __init__(self, handle: Any, coordinator: CallCoordinator) -> None:
        self._handle, self._coordinator = handle, coordinator
        self._channel = RpcChannel(
            {
                "begin_call": self._begin_call,
                "commit_call": self._commit_call,
                "abort_call": self._abort_call,
                "find_computation": coordinator.find_computation,
                "save_computation": coordinator.save_computation,
            }
        )
        self._calls_in_flight: set[tuple[CallMetadata, Timestamp]] = set()
        self._seconds_by_item: dict[str, float] = defaultdict(float)
        self._job: Job | None = None
        self.item_count = 0
        self.is_alive = True
        self.transport_task = asyncio.create_task(self._receive_messages())

    async def process_item(self, job: Job, item: Item) -> ItemOutcome:
        new_job, self._job = None if job is self._job else job, job
        self.item_count += 1
        try:
            result, invalid_keys = await self._channel.call_method("process_item", new_job, item)
        finally:
            self.item_count -= 1
            seconds = self._seconds_by_item.pop(item.id, 0.0)
        return ItemOutcome(replace(result, usage=result.usage + Usage(seconds=seconds)), invalid_keys)

    async def _begin_call(self, call: CallMetadata) -> RecordedCall | Timestamp:
        if isinstance(start := await self._coordinator.begin_call(call), Timestamp):
            self._calls_in_flight.add((call, start))
        return start

    async def _commit_call(
        self, call: CallMetadata, start: Timestamp, response: ModelResponse, cost: float | None
    ) -> None:
        self._calls_in_flight.discard((call, start))
        try:
            usage = await self._coordinator.commit_call(call, start, response, cost)
            self._seconds_by_item[call.item] += usage.seconds
        except RunStoppedError as error:
            self._coordinator.stop_run(error)

    async def _abort_call(self, call: CallMetadata, start: Timestamp, error: Exception) -> None:
        self._calls_in_flight.discard((call, start))
        await self._coordinator.abort_call(call, start, error)

    async def _receive_messages(self) -> None:
        import ray

        send_task = asyncio.create_task(self._send_messages())
        try:
            with suppress(ray.exceptions.RayError):
                while not send_task.done():
                    self._channel.receive_messages(await self._handle.take_messages.remote())
        finally:
            self.is_alive = False  # set before the calls are aborted, which waits for their retry delays
            send_task.cancel()
            self._channel.close()
            ray.kill(self._handle)
        for call, start in list(self._calls_in_flight):
            with suppress(CyclePromptError):
                await self._coordinator.abort_call(call, start, TransientError("its worker was lost", billed=True))

    async def _send_messages(self) -> None:
        import ray

        try:
            while True:
                await self._handle.receive_messages.remote(await self._channel.take_messages())
        except (TypeError, ray.exceptions.RayTaskError) as error:  # such as a function that cannot be pickled
            self._coordinator.stop_run(SetupError(f"Cannot send the work to Ray: {format_one_line(error)}"))
        except ray.exceptions.RayError:
            pass
        self.transport_task.cancel()
