"""What each kind of server accepts, as far as it is known without asking the server."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cycleprompt.models.capabilities import MIN_ADVANCED_PARAMETERS, ModelCapabilities
from cycleprompt.models.endpoints import Endpoint


@dataclass(frozen=True)
class ServerProfile:
    """How to write requests for one model on one server.

    Attributes:
        server: The kind of server, for messages.
        may_reason: The model may spend tokens on reasoning before its answer.
        is_self_hosted: Nothing but a length limit stops a looping model before the end of its context.
        length_field: The name of the length limit.
        strict_schema: The server takes only schemas in OpenAI's strict subset.
        prefill_fields: Fields that make the server continue a last assistant message.
        no_reasoning_fields: Fields that turn reasoning off, for requests that read the first token or prefill it.
        cache_key: The server routes requests to its prompt cache by `prompt_cache_key`.
        cache_breakpoint: The server reuses an image across prompts only up to a `prompt_cache_breakpoint`.
        caches_prefixes: The server reuses a prompt's prefix once a request with that prefix has been read.
        context_length: The tokens that one request can hold.
        context_advice: How the user increases `context_length`.
        truncates_prompts: The server silently shortens a prompt that exceeds `context_length`.
        vision_advice: How the user gets a model that accepts images.
        slot_count: The number of requests that the server processes at once, each with its own cache.
    """

    server: str
    capabilities: ModelCapabilities = field(default_factory=ModelCapabilities)
    may_reason: bool = True
    is_self_hosted: bool = False
    length_field: str = "max_tokens"
    strict_schema: bool = False
    max_top_logprobs: int = 20
    prefill_fields: Mapping[str, Any] = field(default_factory=dict)
    no_reasoning_fields: Mapping[str, Any] = field(default_factory=dict)
    cache_key: bool = False
    cache_breakpoint: bool = False
    caches_prefixes: bool = False
    context_length: int | None = None
    context_advice: str = "Use a model with a longer context."
    truncates_prompts: bool = False
    vision_advice: str = "Name a vision model."
    slot_count: int | None = None

    def with_capabilities(self, **changes: Any) -> "ServerProfile":
        return replace(self, capabilities=replace(self.capabilities, **changes))

    def with_parameter_count(self, parameter_count: float | None) -> "ServerProfile":
        """Set the instruction tier by the model's size. A model of unknown size is advanced."""
        is_small = parameter_count is not None and 0 < parameter_count < MIN_ADVANCED_PARAMETERS
        return self.with_capabilities(instruction_tier="basic" if is_small else "advanced")


_ALL_FIELDS = ModelCapabilities(multiple_images=True, logprobs=True, json_schema=True, stop_sequences=True)
_SCHEMA_ONLY = ModelCapabilities(multiple_images=True, json_schema=True)
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

GENERIC_SERVER = "The server"
_NON_REASONING_NAME = re.compile(r"gpt-(3\.?5|4)")
_REASONING_NAME = re.compile(r"qwen3|think|reason|\br1\b", re.IGNORECASE)

LLAMA_CPP = ServerProfile(
    "llama-server",
    replace(_ALL_FIELDS, prefill=True),
    is_self_hosted=True,
    no_reasoning_fields=_NO_THINKING,
    context_advice="Start llama-server with a larger --ctx-size.",
    vision_advice="Start llama-server with a vision model and its --mmproj file.",
)
VLLM = ServerProfile(
    "vLLM",
    replace(_ALL_FIELDS, prefill=True),
    is_self_hosted=True,
    prefill_fields={"continue_final_message": True, "add_generation_prompt": False},
    no_reasoning_fields=_NO_THINKING,
    context_advice="Start vLLM with a larger --max-model-len.",
    vision_advice="Serve a vision model, with images allowed by --limit-mm-per-prompt.",
)
OLLAMA = ServerProfile(
    "Ollama",
    _ALL_FIELDS,
    is_self_hosted=True,
    context_advice="Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH.",
    truncates_prompts=True,
    vision_advice='Name a model for which "ollama show" lists vision.',
    slot_count=1,
)


def parse_parameter_count(model_name: str) -> float | None:
    """Return the largest size in a name such as `Qwen3-30B-A3B` or `SmolVLM-256M`. `-1M` is a context length."""
    sizes = re.findall(r"(?<![\d.])(\d+(?:\.\d+)?(?=b\b)|\d{3}(?=m\b))([bm])", model_name.lower().replace("_", "-"))
    return max((float(number) * {"b": 1e9, "m": 1e6}[unit] for number, unit in sizes), default=None)


def build_generic_profile(model_name: str) -> ServerProfile:
    """Return the profile for an unidentified server. It has only the model's name to go by."""
    profile = ServerProfile(
        GENERIC_SERVER, ModelCapabilities(multiple_images=True), is_self_hosted=True, strict_schema=True
    )
    profile = profile.with_parameter_count(parse_parameter_count(model_name))
    if profile.capabilities.instruction_tier == "basic":
        return replace(profile, may_reason=_REASONING_NAME.search(model_name) is not None)
    return replace(profile, may_reason=_NON_REASONING_NAME.search(model_name) is None)


def _build_openai_profile(model_name: str) -> ServerProfile:
    is_non_reasoning = _NON_REASONING_NAME.search(model_name) is not None
    version = re.search(r"gpt-(\d)(?:\.(\d+))?\b", model_name)
    return ServerProfile(
        "OpenAI",
        _ALL_FIELDS if is_non_reasoning else _SCHEMA_ONLY,
        may_reason=not is_non_reasoning,
        length_field="max_completion_tokens",
        strict_schema=True,
        cache_key=True,
        cache_breakpoint=version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6),
        caches_prefixes=True,
    )


def _build_azure_profile(deployment_name: str) -> ServerProfile:
    return replace(_build_openai_profile(deployment_name), server="Azure", max_top_logprobs=5)


HOSTED_PROFILES: dict[str, Callable[[str], ServerProfile]] = {
    "openai": _build_openai_profile,
    "azure": _build_azure_profile,
    "anthropic": lambda name: ServerProfile("Anthropic", _SCHEMA_ONLY, strict_schema=True),
    "gemini": lambda name: ServerProfile("Gemini", _SCHEMA_ONLY, caches_prefixes=True),
    "openrouter": lambda name: ServerProfile("OpenRouter", _SCHEMA_ONLY, strict_schema=True, caches_prefixes=True),
}


def get_hosted_profile(endpoint: Endpoint) -> ServerProfile | None:
    """Return the profile of a hosted provider, or None if only the server can say what it is."""
    if endpoint.provider not in HOSTED_PROFILES or (endpoint.provider == "openai" and not endpoint.uses_default_url):
        return None
    return HOSTED_PROFILES[endpoint.provider](endpoint.name)
