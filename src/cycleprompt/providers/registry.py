"""Creates a model by the provider prefix of its name."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.options import ProviderOptions
from cycleprompt.providers.local import provider as local

ModelFactory = Callable[[Endpoint, ProviderOptions, bool], Awaitable[Any]]


async def _create_local_model(endpoint: Endpoint, options: ProviderOptions, is_image_model: bool) -> Any:
    load_model = local.create_image_model if is_image_model else local.create_model
    return await asyncio.to_thread(load_model, endpoint.name, options)


async def _create_hosted_model(endpoint: Endpoint, options: ProviderOptions, is_image_model: bool) -> Any:
    from cycleprompt.providers import openai

    create_hosted_model = openai.create_image_model if is_image_model else openai.create_model
    return await create_hosted_model(endpoint, options)


# A provider that is not listed here uses the OpenAI-compatible protocol.
MODEL_FACTORIES: dict[str, ModelFactory] = {"local": _create_local_model}


async def create_model(endpoint: Endpoint, options: ProviderOptions, is_image_model: bool) -> Any:
    """Return a `Model`, or an `ImageModel` if `is_image_model`."""
    return await MODEL_FACTORIES.get(endpoint.provider, _create_hosted_model)(endpoint, options, is_image_model)
