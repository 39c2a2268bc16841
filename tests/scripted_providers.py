"""Makes the scripted server pose as a particular provider or program."""

import asyncio
from dataclasses import replace

from cycleprompt.models import endpoints
from cycleprompt.models.endpoints import resolve_endpoint
from cycleprompt.models.options import ProviderOptions
from cycleprompt.providers.openai import create_model
from cycleprompt.settings import Settings


def pose_as_provider(server, monkeypatch, model):
    """Make the server the default URL of the provider in `model`, and return the keywords that reach it."""
    prefix, _, name = model.partition(":")
    provider = replace(endpoints.PROVIDERS[prefix], get_default_url=lambda: server.url)
    monkeypatch.setitem(endpoints.PROVIDERS, prefix, provider)
    monkeypatch.setenv(provider.key_variable, "test-key")
    server.metadata[f"/v1/models/{name}"] = {"id": name}
    return {"model": model}


def pose_as_ollama(server, features=("completion", "vision"), context_length=4096, parameter_count=7e9):
    server.metadata |= {
        "/v1/models": {"data": [{"id": "scripted:latest", "owned_by": "library"}]},
        "/api/show": {"capabilities": features, "model_info": {"general.parameter_count": parameter_count}},
        "/api/generate": {"done": True},
        "/api/ps": {"models": [{"name": "scripted:latest", "context_length": context_length}]},
    }
    return {"model": "ollama:scripted", "base_url": server.url}


def pose_as_llama_cpp(server, vision=True, context_length=8192, parameter_count=7e9, slot_count=4, template=""):
    properties = {"total_slots": slot_count, "modalities": {"vision": vision}, "chat_template": template}
    server.metadata |= {
        "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_params": parameter_count}}]},
        "/props": properties | {"default_generation_settings": {"n_ctx": context_length}},
    }
    return server.options


def pose_as_vllm(server, name="Qwen/Qwen3-8B", context_length=65536):
    server.metadata["/v1/models"] = {"data": [{"id": name, "owned_by": "vllm", "max_model_len": context_length}]}
    return {"model": f"openai:{name}", "base_url": server.url}


def generate_responses(keywords, *requests, **options):
    """Send `requests` in order to one model. Return its capabilities afterwards, and the responses."""

    async def generate():
        endpoint = resolve_endpoint(Settings.from_keywords(keywords), "forward", "")
        model = await create_model(endpoint, ProviderOptions(**options))
        try:
            responses = [await model.generate(request) for request in requests]
            return model.capabilities, responses
        finally:
            await model.aclose()

    return asyncio.run(generate())
