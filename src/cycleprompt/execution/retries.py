"""Decides whether failed calls are the fault of their items, which then fail alone, or of the service."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass

from cycleprompt.errors import ItemError, RequestTimeoutError, RunStoppedError, SetupError, TransientError
from cycleprompt.storage.records import CallMetadata

MAX_ATTEMPTS = 10
MAX_TIMEOUTS = 5
MAX_CONNECT_ATTEMPTS = 4  # to a server that has never answered
INITIAL_DELAY_SECONDS = 0.05
MAX_DELAY_SECONDS = 5.0
MIN_OUTAGE_ITEMS = 10
MAX_OUTAGE_SECONDS = 90.0
MAX_RATE_LIMIT_SECONDS = 900.0
MAX_REJECTED_ITEMS = 16


@dataclass
class _FailureHistory:
    first_time: float
    attempt_count: int = 0
    timeout_count: int = 0
    refusal_count: int = 0


class RetryPolicy:
    """The failures at one address.

    The service is failing if it refuses connections, limits the rate, or fails the calls of many items in a row. A
    call that still fails after a later call has succeeded is no evidence of that.
    """

    def __init__(self) -> None:
        self._histories: dict[str, _FailureHistory] = {}
        self._failing_items: set[str] = set()  # since the last success, as is the next
        self._outage_start_time: float | None = None
        self._last_success_start_time = 0.0
        self._has_connected = False

    def is_service_failing(self, error: TransientError) -> bool:
        return error.rate_limited or error.refused or len(self._failing_items) >= MIN_OUTAGE_ITEMS

    def record_success(self, call: CallMetadata, start_time: float) -> None:
        self._histories.pop(call.key, None)
        self._failing_items.clear()
        self._outage_start_time, self._has_connected = None, True
        self._last_success_start_time = max(self._last_success_start_time, start_time)

    def record_failure(self, call: CallMetadata, error: TransientError, has_failed_before: bool) -> float:
        """Return the delay in seconds before this call's retry.

        Raises:
            ItemError: The call has used its attempts.
            RunStoppedError: The service has been failing for too long.
            SetupError: The server has never accepted a connection.
        """
        now, address = time.monotonic(), call.address or call.model
        history = self._histories.setdefault(call.key, _FailureHistory(now))
        if not error.refused:
            self._has_connected = True
        elif not self._has_connected:
            history.refusal_count += 1
            if history.refusal_count >= MAX_CONNECT_ATTEMPTS:
                raise SetupError(f"Cannot connect to {address} ({error}). Start the server, or check the base URL.")
        if not has_failed_before and history.first_time > self._last_success_start_time:
            self._failing_items.add(call.item)
        if error.wait > MAX_RATE_LIMIT_SECONDS:
            raise RunStoppedError(f"{address} asks to wait {error.wait / 60:.0f} minutes ({error}). Resume then.")
        if self.is_service_failing(error):
            self._outage_start_time = self._outage_start_time or now
            max_seconds = MAX_RATE_LIMIT_SECONDS if error.rate_limited else MAX_OUTAGE_SECONDS
            if now - self._outage_start_time > max_seconds:
                raise RunStoppedError(f"{address} is not answering ({error}). Try again later.")
            return 0.0
        history.attempt_count += 1
        if isinstance(error, RequestTimeoutError):
            history.timeout_count += 1
        if history.attempt_count >= MAX_ATTEMPTS or history.timeout_count >= MAX_TIMEOUTS:
            del self._histories[call.key]
            raise ItemError(f"{address} failed {history.attempt_count} times ({error}). Run again to retry.")
        return min(MAX_DELAY_SECONDS, INITIAL_DELAY_SECONDS * 2.0 ** (history.attempt_count - 1))


class RejectionMonitor:
    """Counts the items whose calls with one prompt were rejected alike, since that prompt last succeeded."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str], dict[str, set[str]]] = {}

    def record_success(self, call: CallMetadata) -> None:
        self._items.pop((call.model, call.prompt_name), None)

    def record_failure(self, call: CallMetadata, message: str) -> SetupError | None:
        """Return the error that stops the run, if there are too many."""
        items_by_message = self._items.setdefault((call.model, call.prompt_name), defaultdict(set))
        items = items_by_message[re.sub(r"\w*\d\w*", "", message)]  # without token counts and request ids
        items.add(call.item)
        if len(items) < MAX_REJECTED_ITEMS:
            return None
        return SetupError(f"{len(items)} items in a row failed for the same reason: {message}")
