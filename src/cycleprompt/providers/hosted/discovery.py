"""The check before the first item: identifies the server, and reads what it says about the model."""

import asyncio
import difflib
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from cycleprompt.errors import SetupError, TransientError
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.providers.hosted import profiles
from cycleprompt.providers.hosted.client import HttpClient
from cycleprompt.providers.hosted.failures import ServerError, classify_error, describe_error
from cycleprompt.providers.hosted.probes import PREFLIGHT_PROMPT_NAME
from cycleprompt.providers.hosted.profiles import ServerProfile

logger = logging.getLogger(__name__)

MAX_LOAD_SECONDS = 600.0
LOAD_POLL_SECONDS = 0.25
MAX_LISTED_MODELS = 8


async def discover_profile(client: HttpClient, endpoint: Endpoint) -> tuple[ServerProfile, bool]:
    """Return the model's profile, and whether its capabilities should be confirmed with probe requests.

    Raises:
        SetupError: The server does not have the model.
    """
    if hosted_profile := profiles.get_hosted_profile(endpoint):
        return await _inspect_hosted_model(client, endpoint, hosted_profile), False
    models = await _list_models(client, endpoint)
    owners = {str(model.get("owned_by")) for model in models}
    if "llamacpp" in owners:
        return await _inspect_llama_cpp(client, endpoint, models), True
    if "vllm" in owners:
        return _inspect_vllm(endpoint, models), True
    if endpoint.provider == "ollama" or "library" in owners or (models and await _is_ollama(client, endpoint)):
        return await _inspect_ollama(client, endpoint, models), bool(models)
    # Other servers load a model on demand or accept aliases, so a name that is not listed may still work.
    profile = profiles.build_generic_profile(endpoint.name)
    if not models:
        return profile, False
    return profile.with_capabilities(logprobs=True, json_schema=True), True


async def _inspect_hosted_model(client: HttpClient, endpoint: Endpoint, profile: ServerProfile) -> ServerProfile:
    if endpoint.provider == "openrouter":
        return _inspect_openrouter(endpoint, profile, await _list_models(client, endpoint))
    if endpoint.provider in ("openai", "gemini") and endpoint.uses_default_url:
        try:
            await client.get_json(f"/models/{quote(endpoint.name, safe=':/')}")
        except ServerError as error:
            if error.status == 404:  # a restricted key may lack the permission to read models, but not to use them
                raise classify_error(error, endpoint, profile) from None
        except TransientError as error:
            logger.debug("Cannot look up %s: %s", endpoint, error)
    return profile


def _inspect_openrouter(endpoint: Endpoint, profile: ServerProfile, models: Sequence[Any]) -> ServerProfile:
    if not models or endpoint.name.startswith("@"):  # a preset is not listed
        return profile
    model = _find_model(endpoint, models, endpoint.name, endpoint.name.partition(":")[0])
    parameters = model.get("supported_parameters") or ()
    may_reason = "reasoning" in parameters
    return replace(profile, may_reason=may_reason, context_length=model.get("context_length")).with_capabilities(
        images="image" in (model.get("architecture") or {}).get("input_modalities", ["image"]),
        logprobs="top_logprobs" in parameters and not may_reason,
        json_schema="structured_outputs" in parameters,
        stop_sequences="stop" in parameters and not may_reason,
    )


async def _inspect_llama_cpp(client: HttpClient, endpoint: Endpoint, models: Sequence[Any]) -> ServerProfile:
    """With one model, llama-server ignores the name in a request."""
    model = models[0] if len(models) == 1 else _find_model(endpoint, models, endpoint.name)
    properties = await _fetch_object(client, f"{_get_root_url(endpoint)}/props?model={quote(endpoint.name)}")
    parameter_count = (model.get("meta") or {}).get("n_params") or profiles.parse_parameter_count(model["id"])
    profile = replace(
        profiles.LLAMA_CPP.with_parameter_count(parameter_count),
        may_reason=re.search(r"think|reason|<\|channel", properties.get("chat_template", "think"), re.I) is not None,
        context_length=properties.get("default_generation_settings", {}).get("n_ctx") or None,
        slot_count=properties.get("total_slots") or None,
    )
    return profile.with_capabilities(images=properties.get("modalities", {}).get("vision", True))


def _inspect_vllm(endpoint: Endpoint, models: Sequence[Any]) -> ServerProfile:
    model = _find_model(endpoint, models, endpoint.name)
    parameter_count = profiles.parse_parameter_count(str(model.get("root") or endpoint.name))
    return replace(profiles.VLLM.with_parameter_count(parameter_count), context_length=model.get("max_model_len"))


async def _is_ollama(client: HttpClient, endpoint: Endpoint) -> bool:
    return set(await _fetch_object(client, f"{_get_root_url(endpoint)}/api/version")) == {"version"}


async def _inspect_ollama(client: HttpClient, endpoint: Endpoint, models: Sequence[Any]) -> ServerProfile:
    root_url = _get_root_url(endpoint)
    try:
        description = await client.post_json(f"{root_url}/api/show", {"model": endpoint.name}, PREFLIGHT_PROMPT_NAME)
    except ServerError as error:
        if error.status == 404 and endpoint.name in error.message:
            advice = f"Run: ollama pull {endpoint.name}"
            raise SetupError(f"{_describe_missing_model(endpoint, models)} {advice}") from None
        return replace(profiles.OLLAMA, slot_count=None).with_capabilities(
            logprobs=bool(models)
        )  # a gateway that forwards only /v1
    except TransientError as error:
        raise _build_connection_error(endpoint, error) from None
    features = description.get("capabilities") or ["vision"]
    profile = replace(
        profiles.OLLAMA.with_parameter_count((description.get("model_info") or {}).get("general.parameter_count")),
        may_reason="thinking" in features,
        no_reasoning_fields={"reasoning_effort": "none"},
    ).with_capabilities(images="vision" in features)
    if endpoint.is_ollama_cloud:
        return replace(profile, slot_count=None, truncates_prompts=False)
    slot_count = os.environ.get("OLLAMA_NUM_PARALLEL", "")  # no route reports it
    return replace(
        profile,
        context_length=await _load_ollama_model(client, endpoint),
        slot_count=max(1, int(slot_count)) if slot_count.isdecimal() else 1,
    )


async def _load_ollama_model(client: HttpClient, endpoint: Endpoint) -> int | None:
    """Return the context length, which Ollama chooses when it loads the model."""
    root_url = _get_root_url(endpoint)
    try:
        await client.post_json(f"{root_url}/api/generate", {"model": endpoint.name}, PREFLIGHT_PROMPT_NAME)
    except ServerError as error:
        if error.status in (400, 500):
            raise SetupError(f"Ollama cannot load {endpoint.name} ({describe_error(error, endpoint)}).") from None
    except TransientError as error:
        raise _build_connection_error(endpoint, error) from None
    loaded_models = (await _fetch_object(client, f"{root_url}/api/ps")).get("models") or []
    names = (endpoint.name.lower(), f"{endpoint.name.lower()}:latest")
    return next((model.get("context_length") for model in loaded_models if model["name"].lower() in names), None)


async def _list_models(client: HttpClient, endpoint: Endpoint) -> list[Mapping[str, Any]]:
    """Return the server's models, or an empty list if it does not list them. Wait while it is loading one."""
    deadline, has_reported = time.monotonic() + MAX_LOAD_SECONDS, False
    while True:
        try:
            listing = await client.get_json("/models")
        except TransientError:
            return []  # the first call retries the connection, and reports it
        except ServerError as error:
            if error.status != 503 or "loading" not in error.message.lower() or time.monotonic() > deadline:
                return []
            if not has_reported:
                logger.warning("Waiting for %s to load its model.", endpoint.address)
            has_reported = True
            await asyncio.sleep(LOAD_POLL_SECONDS)
        else:
            models = listing.get("data") if isinstance(listing, dict) else None
            return [model for model in models or () if isinstance(model, dict) and isinstance(model.get("id"), str)]


async def _fetch_object(client: HttpClient, url: str) -> Mapping[str, Any]:
    try:
        content = await client.get_json(url)
    except (ServerError, TransientError):
        return {}
    return content if isinstance(content, dict) else {}


def _find_model(endpoint: Endpoint, models: Sequence[Mapping[str, Any]], *names: str) -> Mapping[str, Any]:
    for name in names:
        for model in models:
            if name == model["id"] or name in (model.get("aliases") or ()):
                return model
    raise SetupError(_describe_missing_model(endpoint, models))


def _describe_missing_model(endpoint: Endpoint, models: Sequence[Mapping[str, Any]]) -> str:
    names = difflib.get_close_matches(endpoint.name, [model["id"] for model in models], MAX_LISTED_MODELS, cutoff=0)
    return f"{endpoint.address} has no model '{endpoint.name}'. It has: {', '.join(names) or 'none'}."


def _build_connection_error(endpoint: Endpoint, error: TransientError) -> SetupError:
    return SetupError(f"Cannot reach {endpoint.address} ({error}). Start the server, or check the base URL.")


def _get_root_url(endpoint: Endpoint) -> str:
    return endpoint.address.removesuffix("/v1")
