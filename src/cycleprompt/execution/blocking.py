"""Runs async work from synchronous code, also where an event loop is already running, as in a notebook."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

CANCEL_TIMEOUT = 1.0  # after Ctrl-C, a busy model is not waited for
SIGNAL_POLL_INTERVAL = 0.2  # a signal that is delivered to another thread does not end a wait


class _BackgroundTask(Generic[T]):
    """A coroutine on an event loop in a thread of its own."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task: Future[asyncio.Task[Any] | None] = Future()
        self.outcome: Future[T] = Future()
        threading.Thread(target=asyncio.run, args=(self._run(coroutine),), name="cycleprompt-loop", daemon=True).start()

    async def _run(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task.set_result(asyncio.current_task())
        try:
            self.outcome.set_result(await coroutine)
        except BaseException as error:
            self.outcome.set_exception(error)

    def get_loop(self) -> asyncio.AbstractEventLoop:
        task = self._task.result()
        assert task
        return task.get_loop()

    def cancel(self) -> None:
        with suppress(RuntimeError, TimeoutError):  # the loop has closed, or a model is busy
            if task := self._task.result():
                task.get_loop().call_soon_threadsafe(task.cancel)
            self.outcome.exception(CANCEL_TIMEOUT)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Return the coroutine's result. Ctrl-C cancels it."""
    background = _BackgroundTask(coroutine)
    try:
        return _wait_for_result(background.outcome)
    except KeyboardInterrupt:
        background.cancel()
        raise


def iterate_blocking(generator: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Yield the generator's values. Its tasks keep running between values, and closing this generator cancels them."""
    requests: asyncio.Queue[Future[list[T]]] = asyncio.Queue()

    async def serve_requests() -> None:
        async with aclosing(generator):
            while True:
                request = await requests.get()
                try:
                    request.set_result([await anext(generator)])
                except StopAsyncIteration:
                    request.set_result([])
                except Exception as error:
                    request.set_exception(error)

    background = _BackgroundTask(serve_requests())
    try:
        while True:
            next_values: Future[list[T]] = Future()
            background.get_loop().call_soon_threadsafe(requests.put_nowait, next_values)
            if not (values := _wait_for_result(next_values)):
                return
            yield from values
    finally:
        background.cancel()


def _wait_for_result(future: Future[T]) -> T:
    while not future.done():
        with suppress(TimeoutError):
            future.exception(SIGNAL_POLL_INTERVAL)
    return future.result()
