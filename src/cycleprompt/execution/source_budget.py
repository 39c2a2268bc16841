"""A limit on the bytes of source files that are in memory at once."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from cycleprompt.items import Item

MAX_SOURCE_BYTES = 2**30


class SourceBudget:
    """Lowers concurrency only for very large files. A file over the limit is processed alone."""

    def __init__(self) -> None:
        self._available = MAX_SOURCE_BYTES
        self._released = asyncio.Event()
        self._admission = asyncio.Lock()  # keeps small files from starving a large one

    @asynccontextmanager
    async def reserve_source(self, item: Item) -> AsyncIterator[None]:
        size = min(_get_file_size(item), MAX_SOURCE_BYTES)
        async with self._admission:
            while self._available < size:
                self._released.clear()
                await self._released.wait()
            self._available -= size
        try:
            yield
        finally:
            self._available += size
            self._released.set()


def _get_file_size(item: Item) -> int:
    try:
        return os.path.getsize(item.source) if isinstance(item.source, Path) else 0
    except OSError:  # loading the item reports it
        return 0
