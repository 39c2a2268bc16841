"""Orders the requests that share an image, so that the server's prompt cache serves all but the first."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from cachetools import LRUCache

SLOT_RETENTION_SECONDS = 0.05  # long enough for an item to send its next request
MAX_TRACKED_IMAGES = 8192


class ImageScheduler(Protocol):
    def schedule(self, image_digest: str) -> AbstractAsyncContextManager[None]:
        """Wait until a request with this image should be sent."""


class FirstRequestScheduler:
    """For a shared prefix cache: an image's first request goes alone, and the others go together after it."""

    def __init__(self) -> None:
        self._cached: LRUCache[str, asyncio.Event] = LRUCache(MAX_TRACKED_IMAGES)

    @asynccontextmanager
    async def schedule(self, image_digest: str) -> AsyncIterator[None]:
        if image_digest in self._cached:
            await self._cached[image_digest].wait()
            yield
            return
        self._cached[image_digest] = event = asyncio.Event()
        try:
            yield
        finally:
            event.set()


@dataclass
class _ImageQueue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    request_count: int = 0
    has_slot: bool = False
    release_timer: asyncio.TimerHandle | None = None


class SlotScheduler:
    """For a server whose slots each cache one prompt: an image keeps a slot, and its requests go one at a time.

    Concurrent requests would go to different slots, and each slot would encode the image again.
    """

    def __init__(self, slot_count: int) -> None:
        self._slots = asyncio.Semaphore(slot_count)
        self._queues: dict[str, _ImageQueue] = {}

    @asynccontextmanager
    async def schedule(self, image_digest: str) -> AsyncIterator[None]:
        queue = self._queues.setdefault(image_digest, _ImageQueue())
        queue.request_count += 1
        if queue.release_timer:
            queue.release_timer.cancel()
        try:
            async with queue.lock:
                if not queue.has_slot:
                    queue.has_slot = await self._slots.acquire()
                yield
        finally:
            queue.request_count -= 1
            if not queue.request_count:
                loop = asyncio.get_running_loop()
                queue.release_timer = loop.call_later(SLOT_RETENTION_SECONDS, self._release_slot, image_digest)

    def _release_slot(self, image_digest: str) -> None:
        if self._queues.pop(image_digest).has_slot:
            self._slots.release()
