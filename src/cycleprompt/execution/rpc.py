"""Calls in both directions between two processes. Messages travel in batches, to amortise the cost of transport."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

Handler = Callable[..., Awaitable[Any]]


class Message(NamedTuple):
    """The `content` of a request is a method name with its arguments."""

    request_id: int
    kind: Literal["request", "result", "error"]
    content: Any


class RpcChannel:
    """One end of a channel. Its owner passes the result of `take_messages` to the other end's `receive_messages`."""

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        self._outbox: list[Message] = []
        self._has_messages = asyncio.Event()
        self._request_ids = itertools.count()
        self._pending_calls: dict[int, asyncio.Future[Any]] = {}
        self._handler_tasks: set[asyncio.Task[None]] = set()

    async def call_method(self, method: str, *arguments: Any) -> Any:
        future = asyncio.get_running_loop().create_future()
        self._pending_calls[self.send_request(method, *arguments)] = future
        return await future

    def send_request(self, method: str, *arguments: Any) -> int:
        """Send a request without waiting for its result. It is handled before any later message."""
        request_id = next(self._request_ids)
        self._post_message(Message(request_id, "request", (method, arguments)))
        return request_id

    async def take_messages(self) -> list[Message]:
        await self._has_messages.wait()
        self._has_messages.clear()
        messages, self._outbox = self._outbox, []
        return messages

    def receive_messages(self, messages: list[Message]) -> None:
        for request_id, kind, content in messages:
            if kind == "request":
                self._handler_tasks.add(task := asyncio.create_task(self._handle_request(request_id, *content)))
                task.add_done_callback(self._handler_tasks.discard)
            elif (future := self._pending_calls.pop(request_id, None)) and not future.cancelled():
                resolve = future.set_result if kind == "result" else future.set_exception
                resolve(content)

    def close(self) -> None:
        """Cancel the running handlers, and fail the pending calls with `ConnectionResetError`."""
        for task in self._handler_tasks:
            task.cancel()
        for future in self._pending_calls.values():
            if not future.done():
                future.set_exception(ConnectionResetError())

    async def _handle_request(self, request_id: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._post_message(Message(request_id, "result", await self._handlers[method](*arguments)))
        except Exception as error:
            self._post_message(Message(request_id, "error", error))

    def _post_message(self, message: Message) -> None:
        self._outbox.append(message)
        self._has_messages.set()
