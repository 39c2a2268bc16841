"""A fake model, for testing code that uses cycleprompt."""

import inspect
import zlib
from collections.abc import Mapping
from typing import Any

from PIL import Image

from cycleprompt.images import EncodedImage
from cycleprompt.models.capabilities import ModelCapabilities
from cycleprompt.models.protocols import ModelRequest, ModelResponse

__all__ = ["FakeModel"]


class FakeModel:
    """A `Model` and `ImageModel` with scripted responses.

    Args:
        responses: A response for every request, or a mapping from prompt names to responses. A response is a string,
            a `ModelResponse`, an exception to raise, a list of responses whose last one repeats, or a function
            (synchronous or async) that takes the `ModelRequest` and returns a response.
        default: The response for a prompt name that the mapping lacks, or in place of None.

    Attributes:
        requests: The requests received, in order.
    """

    def __init__(
        self,
        responses: Any = None,
        *,
        default: Any = None,
        model_id: str = "fake",
        capabilities: ModelCapabilities | None = None,
    ) -> None:
        self.responses, self.default, self.model_id = responses, default, model_id
        self.capabilities = capabilities or ModelCapabilities()
        self.requests: list[ModelRequest] = []

    @property
    def prompt_names(self) -> list[str]:
        """The prompt name of each request received."""
        return [request.prompt_name for request in self.requests]

    async def generate(self, request: ModelRequest) -> ModelResponse:
        response = await self._respond(request, self.default)
        if response is None:
            raise LookupError(f"FakeModel has no response for the prompt '{request.prompt_name}'.")
        return response

    async def generate_image(self, request: ModelRequest) -> ModelResponse:
        """Unless a response is scripted, return an image whose colour depends on the request."""
        response = await self._respond(request, None)
        if response and response.image:
            return response
        colour = zlib.crc32(f"{request.sample_index} {request.prompt}".encode()).to_bytes(4)[:3]
        return ModelResponse(image=EncodedImage.from_image(Image.new("RGB", (64, 64), tuple(colour))))

    async def _respond(self, request: ModelRequest, default: Any) -> ModelResponse | None:
        self.requests.append(request)
        scripted = self.responses.get(request.prompt_name) if isinstance(self.responses, Mapping) else self.responses
        return await _resolve_response(scripted, request) or await _resolve_response(default, request)


async def _resolve_response(response: Any, request: ModelRequest) -> ModelResponse | None:
    if isinstance(response, list):
        response = response.pop(0) if len(response) > 1 else response[0]
    if callable(response):
        response = response(request)
    if inspect.isawaitable(response):
        response = await response
    if isinstance(response, Exception):
        raise response
    if isinstance(response, str):
        return ModelResponse(response, input_tokens=len(request.prompt.split()), output_tokens=len(response.split()))
    return response  # type: ignore[no-any-return]
