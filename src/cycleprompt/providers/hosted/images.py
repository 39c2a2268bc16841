"""Text-to-image through the images route."""

import asyncio
import base64
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

from cycleprompt.errors import TransientError, UnusableResponseError
from cycleprompt.images import EncodedImage
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.providers.hosted.client import HttpClient
from cycleprompt.providers.hosted.failures import ServerError


async def request_image(
    client: HttpClient, endpoint: Endpoint, request: ModelRequest, extra_body: Mapping[str, Any]
) -> ModelResponse:
    body = {"model": endpoint.name, "prompt": request.prompt}
    if "gpt-image" not in endpoint.name:  # those always return base64, and reject the field
        body["response_format"] = "b64_json"
    result = await client.post_json("/images/generations", {**body, **extra_body}, request.prompt_name)
    try:
        if result.get("error"):
            raise ServerError.from_success_body(result["error"])
        entry, usage = result["data"][0], result.get("usage") or {}
        if entry.get("b64_json"):
            data = base64.b64decode(entry["b64_json"])
        else:
            data = await _download_image(client, endpoint, entry["url"])
        image = await asyncio.to_thread(EncodedImage.from_generated, data)
    except (LookupError, TypeError, AttributeError, ValueError, OSError):
        raise TransientError("the response held no image", billed=True) from None
    return ModelResponse(
        image=image, input_tokens=usage.get("input_tokens") or 0, output_tokens=usage.get("output_tokens") or 0
    )


async def _download_image(client: HttpClient, endpoint: Endpoint, url: str) -> bytes:
    if url.startswith("data:"):
        return base64.b64decode(url.partition(",")[2])
    url = urljoin(endpoint.address, url)
    if urlsplit(url).scheme != "https" and urlsplit(url).hostname != urlsplit(endpoint.address).hostname:
        raise UnusableResponseError("the service left its image on another host, without https")
    return await client.download(url)
