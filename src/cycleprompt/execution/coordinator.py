"""The record of calls, the budget and the rate limits, behind one interface: begin a call, then commit or abort it."""

import asyncio
import time
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from cycleprompt.errors import CyclePromptError, RequestRejectedError, TransientError
from cycleprompt.execution.budget import Budget
from cycleprompt.execution.rate_limiter import AdaptiveRateLimiter
from cycleprompt.execution.retries import RejectionMonitor, RetryPolicy
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.results import Usage
from cycleprompt.settings import Settings
from cycleprompt.storage.calls import CallTable, RecordedCall
from cycleprompt.storage.records import CallMetadata


class Timestamp(NamedTuple):
    """`shared_time` advances by the elapsed time divided by the number of calls in flight."""

    time: float
    shared_time: float


class Coordinator(Protocol):
    async def begin_call(self, call: CallMetadata) -> RecordedCall | Timestamp:
        """Return the recorded response. Otherwise reserve the call's maximum cost, and return its start time."""

    async def commit_call(
        self, call: CallMetadata, start: Timestamp, response: ModelResponse, cost: float | None
    ) -> Usage: ...

    async def abort_call(self, call: CallMetadata, start: Timestamp, error: Exception) -> None:
        """Release a failed call. For a transient failure, wait until its retry, or raise if there is none."""

    async def find_computation(self, key: str) -> Any:
        """Return the recorded result of a sandbox program or a measurement, or None."""

    async def save_computation(self, key: str, value: Any) -> None: ...


class CallCoordinator:
    """The `Coordinator` of a command.

    Attributes:
        usage: What this command has spent, by role.
        stop_error: Once it is set, no new call begins.
    """

    def __init__(self, calls: CallTable | None, settings: Settings) -> None:
        self._calls, self._settings = calls, settings
        self._limiters: dict[str, AdaptiveRateLimiter] = {}
        self._retry_policies: dict[str, RetryPolicy] = defaultdict(RetryPolicy)
        self._rejections = RejectionMonitor()
        self._budget = Budget(settings.max_calls, settings.max_cost)
        self._changed = asyncio.Event()
        self._start_time = time.time()
        self._clock = Timestamp(time.monotonic(), 0.0)
        self.usage: dict[str, Usage] = defaultdict(Usage)
        self.stop_error: CyclePromptError | None = None

    async def begin_call(self, call: CallMetadata) -> RecordedCall | Timestamp:
        if self._calls and (recorded := self._calls.find_response(call)):
            return recorded
        limiter = self._get_limiter(call)
        while not (self._may_send(call, limiter) and self.reserve_call(call)):
            await limiter.wait(self._changed)
        limiter.in_flight += 1
        return self._clock

    async def commit_call(
        self, call: CallMetadata, start: Timestamp, response: ModelResponse, cost: float | None
    ) -> Usage:
        limiter = self._get_limiter(call)
        limiter.in_flight -= 1
        limiter.record_success(start.time)
        self._retry_policies[call.address].record_success(call, start.time)
        usage = self.release_call(call, response, cost, start)
        if response.error:
            self.record_rejection(call, response.error)
        else:
            self._rejections.record_success(call)
        return usage

    async def abort_call(self, call: CallMetadata, start: Timestamp, error: Exception) -> None:
        limiter = self._get_limiter(call)
        limiter.in_flight -= 1
        is_billed = isinstance(error, TransientError) and error.billed
        self.release_call(call, str(error), call.max_cost if is_billed else 0.0, start)
        if isinstance(error, RequestRejectedError):
            self.record_rejection(call, str(error))
        if not isinstance(error, TransientError):
            return
        retry_policy = self._retry_policies[call.address]
        delay = retry_policy.record_failure(call, error, call.item in self._previously_failed_items)
        limiter.record_failure(error, start.time, retry_policy.is_service_failing(error))
        await asyncio.sleep(delay)

    def record_rejection(self, call: CallMetadata, message: str) -> None:
        """Stop the run if the calls of many items are rejected with the same message."""
        if call.item not in self._previously_failed_items and (error := self._rejections.record_failure(call, message)):
            self.stop_run(error)

    async def find_computation(self, key: str) -> Any:
        self._raise_if_stopped()
        return self._calls.find_computation(key) if self._calls else None

    async def save_computation(self, key: str, value: Any) -> None:
        if self._calls:
            self._calls.save_computation(key, value)

    def reserve_call(self, call: CallMetadata) -> bool:
        """Return False if the call must wait until the real cost of those in flight is known."""
        self._raise_if_stopped()
        self._advance_clock()
        return self._budget.reserve_call(call)

    def cancel_reservation(self, call: CallMetadata) -> None:
        """Release a call that the service never ran."""
        self._advance_clock()
        self._budget.cancel_reservation(call)

    def release_call(
        self, call: CallMetadata, outcome: ModelResponse | str, cost: float | None, start: Timestamp | None = None
    ) -> Usage:
        """Release a reservation, and record the call's response or error message."""
        end = self._advance_clock()
        start = start or end
        self._budget.release_call(call, cost)
        self._notify_waiters()
        return self.record_call(call, outcome, cost, end.time - start.time, end.shared_time - start.shared_time)

    def record_call(
        self,
        call: CallMetadata,
        outcome: ModelResponse | str,
        cost: float | None,
        seconds: float = 0,
        shared_seconds: float = 0,
    ) -> Usage:
        response = outcome if isinstance(outcome, ModelResponse) else ModelResponse()
        usage = Usage(1, response.input_tokens, response.output_tokens, cost, round(shared_seconds, 6))
        self.usage[call.role] += usage
        if self._calls:
            self._calls.save_call(call, outcome, usage, seconds)
        return usage

    def stop_run(self, error: CyclePromptError) -> None:
        self.stop_error = self.stop_error or error
        self._notify_waiters()

    @cached_property
    def _previously_failed_items(self) -> set[str]:
        """A resumed run starts with these items, so their failures are no evidence about the service."""
        return self._calls.list_items_with_errors(self._start_time) if self._calls else set()

    def _may_send(self, call: CallMetadata, limiter: AdaptiveRateLimiter) -> bool:
        self._raise_if_stopped()
        return (limiter.is_open or not call.address) and not self._budget.is_awaiting_first_cost(call)

    def _raise_if_stopped(self) -> None:
        if self.stop_error:
            raise type(self.stop_error)(*self.stop_error.args)

    def _advance_clock(self) -> Timestamp:
        """Must precede every change of the number of calls in flight."""
        now, in_flight = time.monotonic(), self._budget.in_flight
        self._clock = Timestamp(now, self._clock.shared_time + (now - self._clock.time) / max(1, in_flight))
        return self._clock

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _get_limiter(self, call: CallMetadata) -> AdaptiveRateLimiter:
        if call.address not in self._limiters:
            self._limiters[call.address] = AdaptiveRateLimiter(
                call.address or call.model, self._settings.concurrency, self._settings.timeout
            )
        return self._limiters[call.address]
