"""The inference thread. It collects calls from any event loop and steps each engine that has work."""

import asyncio
import atexit
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from cycleprompt.concurrency import item_start_time

T = TypeVar("T")

QUIET_SECONDS = 0.01  # after this long without a call, the callers have submitted all that they can
MAX_COLLECT_SECONDS = 0.1
MAX_EXIT_WAIT_SECONDS = 10
# cuDNN's attention is left out because it builds a plan for each new shape, and here almost every shape is new.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(eq=False)
class Call(Generic[T]):
    payload: T
    future: Future[Any] = field(default_factory=Future)
    priority: float = field(default_factory=item_start_time.get)  # the lowest goes first

    def set_result(self, result: Any) -> None:
        with suppress(InvalidStateError):  # cancelled by the caller
            self.future.set_result(result)

    def set_exception(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class Engine(Protocol):
    """Only the inference thread calls these methods."""

    def add_call(self, call: Call[Any]) -> None: ...

    def run_step(self) -> bool:
        """Do one short unit of work, and return whether any may remain."""


def run_with_splitting(run_batch: Callable[[Sequence[Call[T]]], None], calls: Sequence[Call[T]]) -> None:
    """Run `calls` as one batch. If that fails, run each half, so that only a call that fails alone gets an error."""
    calls = [call for call in calls if not call.future.done()]
    if not calls:
        return
    try:
        run_batch(calls)
        return
    except Exception as error:
        if len(calls) == 1:
            calls[0].set_exception(error)
            return
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    run_with_splitting(run_batch, calls[: len(calls) // 2])
    run_with_splitting(run_batch, calls[len(calls) // 2 :])


class BatchEngine(Generic[T]):
    """Runs calls to completion in order of arrival, up to `batch_size` with equal `get_key` at a time."""

    def __init__(
        self,
        process_batch: Callable[[Sequence[T]], Sequence[Any]],
        batch_size: int = 1,
        get_key: Callable[[T], object] = lambda _: None,
    ) -> None:
        self._process_batch, self._batch_size, self._get_key = process_batch, batch_size, get_key
        self._waiting: list[Call[T]] = []

    def add_call(self, call: Call[T]) -> None:
        self._waiting.append(call)

    def run_step(self) -> bool:
        key = self._get_key(self._waiting[0].payload)
        batch = [call for call in self._waiting if self._get_key(call.payload) == key][: self._batch_size]
        self._waiting = [call for call in self._waiting if call not in batch]
        run_with_splitting(self._run_batch, batch)
        return bool(self._waiting)

    def _run_batch(self, calls: Sequence[Call[T]]) -> None:
        for call, result in zip(calls, self._process_batch([call.payload for call in calls]), strict=True):
            call.set_result(result)


class Worker:
    def __init__(self) -> None:
        self._arrivals: queue.SimpleQueue[tuple[Engine, Call[Any]]] = queue.SimpleQueue()
        self._active: dict[Engine, None] = {}
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._step_lock = threading.Lock()
        # At exit, Python ends a daemon thread wherever it is. Inside a torch operator, that aborts the process.
        atexit.register(self._step_lock.acquire, timeout=MAX_EXIT_WAIT_SECONDS)

    async def submit(self, engine: Engine, payload: Any) -> Any:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._serve, name="cycleprompt-inference", daemon=True)
                self._thread.start()
        call = Call(payload)
        self._arrivals.put((engine, call))
        return await asyncio.wrap_future(call.future)

    def _serve(self) -> None:
        with torch.inference_mode():
            while True:
                self._collect_calls()
                backends = sdpa_kernel(ATTENTION_BACKENDS) if torch.cuda.is_initialized() else nullcontext()
                with self._step_lock, backends:
                    self._active = {engine: None for engine in self._active if engine.run_step()}

    def _collect_calls(self) -> None:
        with suppress(queue.Empty):
            self._accept_call(*self._arrivals.get(block=not self._active))
            deadline = time.monotonic() + MAX_COLLECT_SECONDS
            while True:
                self._accept_call(*self._arrivals.get(block=time.monotonic() < deadline, timeout=QUIET_SECONDS))

    def _accept_call(self, engine: Engine, call: Call[Any]) -> None:
        self._active[engine] = None
        engine.add_call(call)


worker = Worker()
