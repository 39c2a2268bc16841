"""Progress messages for the time before results arrive."""

import logging
import time

FIRST_INTERVAL_SECONDS = 3.0
MAX_INTERVAL_SECONDS = 60.0

logger = logging.getLogger(__name__)


class ProgressLog:
    """Logs a model's totals while it works, at intervals that double."""

    def __init__(self) -> None:
        self.image_count = self.token_count = self.call_count = 0
        self._interval = FIRST_INTERVAL_SECONDS
        self._last_time: float | None = None

    def log_if_due(self) -> None:
        now = time.monotonic()
        self._last_time = self._last_time or now
        if now - self._last_time >= self._interval:
            self._last_time, self._interval = now, min(2 * self._interval, MAX_INTERVAL_SECONDS)
            images = f"images read: {self.image_count}, " if self.image_count else ""
            logger.info(
                "Local model: %stokens generated: %d, calls done: %d", images, self.token_count, self.call_count
            )
