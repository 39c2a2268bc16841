"""A timeout that excludes the time that a request spends in the server's queue."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

logger = logging.getLogger(__name__)

WAIT_NOTICE_SECONDS = 60.0


class QueueAwareTimeout:
    """Ollama and llama-server queue requests, so a slow response may not have been started yet.

    A request gets another `seconds` while the server keeps completing others, until it has completed more of them
    than can have been ahead in its queue. Retrying earlier would repeat the work and lengthen the queue.
    """

    def __init__(self, seconds: float, description: str) -> None:
        self.seconds, self._description = seconds, description
        self._in_flight = self._max_in_flight = self._completed_count = 0
        self._last_activity_time = time.monotonic()

    @asynccontextmanager
    async def limit(self) -> AsyncIterator[None]:
        """Raise `TimeoutError` if the body takes too long."""
        loop, initial_count = asyncio.get_running_loop(), self._completed_count

        timer: asyncio.TimerHandle

        def check_progress(previous_count: int) -> None:
            nonlocal timer
            may_be_queued = self._completed_count - initial_count < 2 * self._max_in_flight
            if self._completed_count > previous_count and may_be_queued:
                timer = loop.call_later(self.seconds, check_progress, self._completed_count)
            else:
                timeout.reschedule(loop.time())

        async with asyncio.timeout(None) as timeout:
            timer = loop.call_later(self.seconds, check_progress, initial_count)
            self._start_request(loop)
            try:
                yield
                self._completed_count += 1
                self._last_activity_time = time.monotonic()
            finally:
                timer.cancel()
                self._in_flight -= 1
                if not self._in_flight:
                    self._notice_timer.cancel()

    def _start_request(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._in_flight:
            self._last_activity_time = time.monotonic()
            self._notice_timer = loop.call_later(WAIT_NOTICE_SECONDS, self._report_wait, loop)
        self._in_flight += 1
        self._max_in_flight = max(self._max_in_flight, self._in_flight)

    def _report_wait(self, loop: asyncio.AbstractEventLoop) -> None:
        seconds = time.monotonic() - self._last_activity_time
        if seconds >= WAIT_NOTICE_SECONDS:
            message = "Waiting for %s: no response for %.0f s (requests in flight: %d)."
            logger.warning(message, self._description, seconds, self._in_flight)
        self._notice_timer = loop.call_later(WAIT_NOTICE_SECONDS, self._report_wait, loop)
