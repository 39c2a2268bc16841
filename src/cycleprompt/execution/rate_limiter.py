"""The pace of calls to one address: a backoff that all workers share, and concurrency that adapts."""

import asyncio
import logging
import random
import time
from contextlib import suppress

from cycleprompt.errors import RequestTimeoutError, TransientError

logger = logging.getLogger(__name__)

INITIAL_PAUSE_SECONDS = 0.05
MAX_PAUSE_SECONDS = 20.0
MIN_REPORTED_PAUSE_SECONDS = 5.0
CONCURRENCY_INCREMENT = 0.25
CONCURRENCY_DECREASE_FACTOR = 0.7


class AdaptiveRateLimiter:
    """Concurrency grows with each success. It shrinks on a rate limit, a timeout, or a long wait in a queue."""

    def __init__(self, address: str, max_concurrency: int, timeout: float) -> None:
        self._address, self._max_concurrency, self._timeout = address, max_concurrency, timeout
        self.concurrency = float(max_concurrency)
        self.in_flight = 0
        self._resume_time = self._reported_resume_time = 0.0
        self._last_pause_time = self._last_decrease_time = 0.0
        self._pause_count = 0  # since the last success
        self._rng = random.Random()

    @property
    def is_open(self) -> bool:
        return self.in_flight < int(self.concurrency) and time.monotonic() >= self._resume_time

    async def wait(self, changed: asyncio.Event) -> None:
        """Return when `changed` is set or the pause ends."""
        pause = self._resume_time - time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(pause if pause > 0 else 1.0):
                await changed.wait()

    def record_success(self, start_time: float) -> None:
        self._pause_count = 0
        if time.monotonic() - start_time > self._timeout:  # only a queued call outlives the timeout
            self._decrease_concurrency(start_time)
        else:
            self.concurrency = min(self._max_concurrency, self.concurrency + CONCURRENCY_INCREMENT)

    def record_failure(self, error: TransientError, start_time: float, is_service_failing: bool) -> None:
        """Pause all calls if the service is failing, or if it asked for a delay."""
        now = time.monotonic()
        if error.rate_limited or isinstance(error, RequestTimeoutError):
            self._decrease_concurrency(start_time)
        pause = error.wait
        if is_service_failing and start_time >= self._last_pause_time:  # calls in flight together are one burst
            backoff = min(MAX_PAUSE_SECONDS, INITIAL_PAUSE_SECONDS * 2 ** min(self._pause_count, 20))
            pause = max(pause, backoff * self._rng.uniform(1, 1.25))
            self._last_pause_time, self._pause_count = now, self._pause_count + 1
        self._resume_time = max(self._resume_time, now + pause)
        if pause >= MIN_REPORTED_PAUSE_SECONDS and now >= self._reported_resume_time:
            self._reported_resume_time = self._resume_time
            logger.warning("Waiting %.0f s before retrying %s (%s).", pause, self._address, error)

    def _decrease_concurrency(self, start_time: float) -> None:
        if start_time >= self._last_decrease_time:
            self._last_decrease_time = time.monotonic()
            self.concurrency = max(1.0, CONCURRENCY_DECREASE_FACTOR * min(self.concurrency, self.in_flight + 1))
