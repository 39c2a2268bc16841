"""Concurrent execution of an item's calls."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from cycleprompt.errors import UnusableResponseError

T = TypeVar("T")

# When the current task's item started. A local model serves older items first, so that results finish in input order.
item_start_time: ContextVar[float] = ContextVar("item_start_time", default=0.0)


async def gather(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure waits for the other calls, so that every paid response is recorded."""
    pending = list(awaitables)
    if len(pending) == 1:
        return [await pending[0]]
    results = await asyncio.gather(*pending, return_exceptions=True)
    if failures := [result for result in results if isinstance(result, BaseException)]:
        wider_failures = [failure for failure in failures if not isinstance(failure, UnusableResponseError)]
        raise (wider_failures or failures)[0]
    return [result for result in results if not isinstance(result, BaseException)]
