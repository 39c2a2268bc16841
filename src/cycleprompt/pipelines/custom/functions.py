"""A cycle defined by three functions."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic

from cycleprompt.images import EncodedImage
from cycleprompt.loop import Cycle, OutputT, Step, Verdict, collect_hints
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.verdicts import parse_verdict
from cycleprompt.pipelines.base import SourceType
from cycleprompt.pipelines.context import PipelineContext, RoleClient
from cycleprompt.pipelines.custom.base import CustomPipeline
from cycleprompt.settings import Settings

# A synchronous function blocks a thread for each item in flight. Threads are created on demand.
_THREAD_POOL = ThreadPoolExecutor(4096, "cycleprompt-function")


@dataclass(frozen=True)
class Functions(Generic[OutputT]):
    """A cycle as three functions, synchronous or async.

    Each function's first argument is its role's model: `model(prompt)` or `model(prompt, image)` returns the response.

    Attributes:
        forward: `(model, source, hints)` returns the output.
        backward: `(model, output)` returns the reconstruction.
        discriminate: `(model, source, reconstruction, output)` returns a `Verdict`, a bool, or a response, which is
            the hint unless it says "consistent".
        source_type: With "image", the inputs are images and `source` is an `EncodedImage`.
    """

    forward: Callable[[Any, Any, list[str]], OutputT | Awaitable[OutputT]]
    backward: Callable[..., Any]
    discriminate: Callable[..., Any]
    source_type: SourceType = "text"


class FunctionPipeline(CustomPipeline[OutputT]):
    is_deterministic = False  # a change to the functions cannot be detected

    def __init__(self, settings: Settings, functions: Functions[OutputT]) -> None:
        super().__init__(settings, functions.source_type)
        self._functions = functions

    def create_cycle(self, context: PipelineContext) -> Cycle[Any, OutputT, Any]:
        return _FunctionCycle(context, self._functions)


@dataclass(frozen=True)
class _FunctionCycle:
    context: PipelineContext
    functions: Functions[Any]

    async def forward(self, source: Any, history: Sequence[Step[Any, Any]]) -> Any:
        return await _call_function(self.functions.forward, self.context.forward, source, collect_hints(history))

    async def backward(self, output: Any) -> Any:
        return await _call_function(self.functions.backward, self.context.backward, output)

    async def discriminate(self, source: Any, reconstruction: Any, output: Any) -> Verdict:
        client = self.context.discriminator
        answer = await _call_function(self.functions.discriminate, client, source, reconstruction, output)
        if isinstance(answer, bool):
            return Verdict(answer, 1.0 if answer else 0.0)
        return answer if isinstance(answer, Verdict) else parse_verdict(ModelResponse(str(answer)))


async def _call_function(function: Callable[..., Any], client: RoleClient, *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(client, *arguments)
    event_loop = asyncio.get_running_loop()

    def call_model(prompt: str, image: EncodedImage | None = None) -> str:
        return asyncio.run_coroutine_threadsafe(client(prompt, image), event_loop).result()

    return await event_loop.run_in_executor(_THREAD_POOL, function, call_model, *arguments)
