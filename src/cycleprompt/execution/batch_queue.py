"""Calls wait in a queue on disk, are sent in batches, and are recorded when their batch is collected."""

import logging
import math
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from openai.types import Batch

from cycleprompt.errors import ItemError, RunStoppedError, SetupError, TransientError, UnusableResponseError
from cycleprompt.execution.coordinator import CallCoordinator
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.pricing import BATCH_PRICE_FACTOR
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.providers import openai_batch
from cycleprompt.providers.openai import OpenAIModel
from cycleprompt.providers.openai_batch import BatchClient, BatchOutputDeletedError
from cycleprompt.storage.batches import PendingBatch
from cycleprompt.storage.calls import RecordedCall
from cycleprompt.storage.records import CallMetadata
from cycleprompt.storage.store import Store

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
QueuedCall = tuple[CallMetadata, int]  # with the size of its line in bytes


class BatchQueue:
    """The stored queue names an endpoint by `str(endpoint)`."""

    def __init__(
        self, store: Store, coordinator: CallCoordinator, resources: ResourcePool, endpoints: Sequence[Endpoint]
    ) -> None:
        self._store, self._coordinator, self._resources = store, coordinator, resources
        self._endpoints = {str(endpoint): endpoint for endpoint in endpoints}
        self._reserved_keys: set[str] = set()
        self._failure_counts: Counter[str] = Counter()
        self._item_errors: dict[str, str] = {}  # by call key
        self._split_sizes: dict[str, int] = {}  # calls in a batch, for endpoints whose token limit was exceeded

    def defer_call(self, call: CallMetadata, endpoint: Endpoint, body: dict[str, Any]) -> RecordedCall | None:
        """Return the recorded response, or None after queueing the call."""
        if recorded := self._store.calls.find_response(call):
            return recorded
        if call.key in self._item_errors:
            raise ItemError(self._item_errors[call.key])
        line = openai_batch.format_batch_line(call.key, call.prompt_name, body)
        discounted_call = replace(call, max_cost=call.max_cost and call.max_cost * BATCH_PRICE_FACTOR)
        self._store.batches.enqueue_call(str(endpoint), discounted_call, line)
        return None

    async def recover_batches(self) -> None:
        """Collect what an earlier command sent. Replay queues again what that command only queued."""
        await self._collect_batches()
        self._store.batches.clear_queue()

    async def send_and_collect(self) -> None:
        """Send as much of the queue as the limits allow, and wait for the responses."""
        for name in self._endpoints:
            queued_calls = self._store.batches.list_unsent_calls(name)
            split_size = self._split_sizes.get(name)
            groups = _group_calls(self._reserve_calls(queued_calls[:split_size]))
            for keys in groups:
                await self._send_batch(name, keys)
        await self._collect_batches()

    def _reserve_calls(self, queued_calls: list[QueuedCall]) -> list[QueuedCall]:
        """Return the leading calls whose maximum cost fits the budget."""
        for index, (call, _) in enumerate(queued_calls):
            try:
                is_reserved = self._coordinator.reserve_call(call)
            except RunStoppedError:
                if not self._reserved_keys:
                    raise
                return queued_calls[:index]
            if not is_reserved:
                if index:
                    logger.info(
                        f"`max_cost` covers the maximum cost of {index:,} of the {len(queued_calls):,} queued calls, "
                        f"so they need at least {math.ceil(len(queued_calls) / index):,} batches, one after another. "
                        "A lower `max_tokens` or a higher `max_cost` needs fewer."
                    )
                return queued_calls[:index]
            self._reserved_keys.add(call.key)
        return queued_calls

    async def _send_batch(self, name: str, keys: Sequence[str]) -> None:
        client = BatchClient(await self._get_model(name))
        # The token is saved first, so that after a crash the batch is found again and not paid for twice.
        token = f"{int(time.time())}-{secrets.token_hex(8)}"
        self._store.batches.create_batch(token, name, keys)
        self._store.batches.save_batch_id(
            token, await client.create_batch(token, self._store.batches.list_lines(token))
        )
        logger.info(f"Sent a batch of {len(keys):,} calls. You can stop now, and run the same command later.")

    async def _collect_batches(self) -> None:
        for pending in self._store.batches.list_batches():
            if pending.endpoint not in self._endpoints:
                raise SetupError(f"A batch for {pending.endpoint} is pending, and is paid for. Run with that model.")
            model = await self._get_model(pending.endpoint)
            client = BatchClient(model)
            batch = await client.wait_for_batch(pending.token, pending.batch_id)
            if batch is None or batch.status == "failed":
                self._discard_batch(pending, batch)
                continue
            try:
                results = await client.download_results(batch)
            except BatchOutputDeletedError:
                logger.warning("The service has deleted the output of batch %s. Its calls are queued again.", batch.id)
                self._discard_batch(pending, None)
                continue
            self._record_batch(pending, model, results)
            if batch.status == "cancelled":
                self._coordinator.stop_run(RunStoppedError(f"Batch {batch.id} was cancelled."))

    def _discard_batch(self, pending: PendingBatch, failed_batch: Batch | None) -> None:
        """Forget a batch that has no results. Replay queues its calls again."""
        calls = self._store.batches.list_calls(pending.token)
        for call in calls:
            if call.key in self._reserved_keys:
                self._reserved_keys.remove(call.key)
                self._coordinator.cancel_reservation(call)
        self._store.batches.delete_batch(pending.token)
        if failed_batch is None:
            return
        errors = (failed_batch.errors and failed_batch.errors.data) or []
        if len(calls) > 1 and any(error.code == "token_limit_exceeded" for error in errors):
            size = self._split_sizes[pending.endpoint] = math.ceil(len(calls) / 2)
            logger.info(f"The batch exceeds the account's token limit. Sending {size:,} calls at a time.")
        else:
            reason = str(errors[0].message).rstrip(".") if errors else "no reason given"
            self._coordinator.stop_run(RunStoppedError(f"Batch {failed_batch.id} failed: {reason}."))

    def _record_batch(self, pending: PendingBatch, model: OpenAIModel, results: Mapping[str, Any]) -> None:
        inputs = openai_batch.index_batch_lines(self._store.batches.list_lines(pending.token))
        with self._store.database.transaction():
            for call in self._store.batches.list_calls(pending.token):
                outcome = self._parse_result(call, model, results.get(call.key, {}), inputs[call.key]["body"])
                cost: float | None = 0.0
                if isinstance(outcome, ModelResponse):
                    cost = self._resources.pricing.compute_cost(model.endpoint, outcome)
                    cost = cost and cost * BATCH_PRICE_FACTOR
                if call.key in self._reserved_keys:
                    self._reserved_keys.remove(call.key)
                    self._coordinator.release_call(call, outcome, cost)
                else:  # an earlier command sent it
                    self._coordinator.record_call(call, outcome, cost)
            self._store.batches.delete_batch(pending.token)

    def _parse_result(
        self, call: CallMetadata, model: OpenAIModel, result: Mapping[str, Any], body: Mapping[str, Any]
    ) -> ModelResponse | str:
        """Return the call's response, or its error message."""
        try:
            response = openai_batch.parse_batch_result(model, result, body)
        except UnusableResponseError as refusal:
            return ModelResponse(refusal=str(refusal))
        except ItemError as error:
            response = ModelResponse(error=str(error))
        except TransientError as error:
            self._failure_counts[call.key] += 1
            if self._failure_counts[call.key] >= MAX_ATTEMPTS:
                self._item_errors[call.key] = f"A call failed in {MAX_ATTEMPTS} batches ({error}). Run again to retry."
            return str(error)
        except (RunStoppedError, SetupError) as error:
            self._coordinator.stop_run(error)
            return str(error)
        if response.error:
            self._item_errors[call.key] = response.error
        return response

    async def _get_model(self, name: str) -> OpenAIModel:
        model: OpenAIModel = await self._resources.get_endpoint_model(self._endpoints[name])
        return model


def _group_calls(queued_calls: Sequence[QueuedCall]) -> Iterator[list[str]]:
    """Yield the keys of each batch, within the service's limits on lines and bytes."""
    keys: list[str] = []
    byte_count = 0
    for call, size in queued_calls:
        if keys and (len(keys) >= openai_batch.MAX_BATCH_LINES or byte_count + size > openai_batch.MAX_BATCH_BYTES):
            yield keys
            keys, byte_count = [], 0
        keys.append(call.key)
        byte_count += size
    if keys:
        yield keys
