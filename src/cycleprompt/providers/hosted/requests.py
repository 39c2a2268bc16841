"""Builds chat request bodies, and adapts them when a server rejects a field."""

import logging
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import SAMPLE_TEMPERATURE, ModelRequest
from cycleprompt.providers.hosted.failures import ServerError, describe_error
from cycleprompt.providers.hosted.probes import PREFLIGHT_PROMPT_NAME
from cycleprompt.providers.hosted.profiles import ServerProfile
from cycleprompt.providers.hosted.schemas import make_schema_strict

logger = logging.getLogger(__name__)

MAX_SHORT_RESPONSE_TOKENS = 32
MAX_REASONING_TOKENS = 16384  # the length limit of a self-hosted model that may reason
CAPPED_REASONING_TOKENS = 4096  # the allowance for reasoning under `max_cost`
MAX_STOP_SEQUENCES = 4
LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")

# For each optional feature: the body field that shows its use, and how an error message names it.
_FEATURES = {
    "logprobs": ("logprobs", r"logprob"),
    "json_schema": ("response_format", r"response_format|json_schema|\bschema\b|structured output"),
    "stop_sequences": ("stop", r"""['"`]stop['"`]|\bstop[ _]sequences?\b|(?:parameter|field|argument)s?:? stop\b"""),
    "temperature": ("temperature", r"\btemperature\b"),
    "seed": ("seed", r"\bseed\b"),
    "cache_breakpoint": ("prompt_cache_options", r"prompt_cache_(?:options|breakpoint)"),
    "cache_key": ("prompt_cache_key", r"prompt_cache_key"),
    "template_options": ("chat_template_kwargs", r"chat_template_kwargs"),
    "reasoning_effort": ("reasoning_effort", r"reasoning_effort|think value|support thinking"),
}
_PREFILL_ERROR = re.compile(r"prefill|continue_final_message|add_generation_prompt", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"unsupported|not supported|unknown|unrecognized|not permitted|instead", re.IGNORECASE)


class RequestBuilder:
    """Holds the profile of one model, which loses a feature for the rest of the run when the server rejects it."""

    def __init__(self, endpoint: Endpoint, profile: ServerProfile, options: ProviderOptions) -> None:
        self.profile = profile
        self._endpoint, self._options = endpoint, options
        self._dropped_fields: set[str] = set()

    def build_body(self, request: ModelRequest) -> dict[str, Any]:
        profile, capabilities = self.profile, self.profile.capabilities
        seed = self._options.sampling.seed
        messages = [{"role": "user", "content": self._build_content(request)}]
        fields: dict[str, Any] = {
            "temperature": self._select_temperature(request),
            "seed": None if seed is None else seed + request.sample_index,
            profile.length_field: self.get_length_limit(request),
        }
        if self._reads_first_token(request):
            fields |= {"logprobs": True, "top_logprobs": profile.max_top_logprobs}
        if request.schema and capabilities.json_schema:
            schema = make_schema_strict(request.schema) if profile.strict_schema else request.schema
            json_schema = {"name": "response", "strict": True, "schema": schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        if request.stop_sequences and capabilities.stop_sequences and not self._may_reason(request):
            fields["stop"] = list(request.stop_sequences[:MAX_STOP_SEQUENCES])
        if self._sends_prefill(request):
            messages.append({"role": "assistant", "content": request.prefill})
            fields |= profile.prefill_fields
        if profile.may_reason and not self._may_reason(request):
            fields |= profile.no_reasoning_fields
        if request.images and profile.cache_key:
            fields["prompt_cache_key"] = request.images[0].digest
        if profile.cache_breakpoint:  # an implicit breakpoint would pay to cache text that no other request has
            fields["prompt_cache_options"] = {"mode": "explicit"}
        fields = {name: value for name, value in fields.items() if name not in self._dropped_fields}
        body = {"model": self._endpoint.name, "messages": messages, **fields, **self._options.extra_body}
        if any(name in self._options.extra_body for name in LENGTH_FIELDS):
            body |= {name: self._options.extra_body.get(name) for name in LENGTH_FIELDS}
        return {name: value for name, value in body.items() if value is not None}

    def get_length_limit(self, request: ModelRequest) -> int | None:
        """Return the maximum number of tokens in the response, reasoning included."""
        profile, user_limit = self.profile, self.get_user_length_limit()
        if self._reads_first_token(request):
            return 1
        if request.prompt_name == PREFLIGHT_PROMPT_NAME:
            return request.max_tokens
        is_exact = profile.capabilities.instruction_tier == "basic" and not self._may_reason(request)
        if is_exact and not (user_limit and request.max_tokens > MAX_SHORT_RESPONSE_TOKENS):
            return request.max_tokens
        if user_limit:
            return user_limit
        if self._options.max_cost_enabled:
            headroom = CAPPED_REASONING_TOKENS if self._may_reason(request) else max(256, request.max_tokens)
            return min(request.max_tokens + headroom, (profile.context_length or sys.maxsize) // 2)
        if not profile.is_self_hosted:
            return None
        limit = MAX_REASONING_TOKENS if self._may_reason(request) else 2 * request.max_tokens + 1024
        if not profile.context_length or limit <= profile.context_length // 2:
            return limit
        # vLLM rejects a limit that does not fit beside the prompt. Only Ollama generates past the end of its context.
        return min(limit, profile.context_length) if profile.truncates_prompts else None

    def find_cost_cap_limit(self, body: Mapping[str, Any]) -> int | None:
        """Return the length limit of `body`, if it would be higher or absent without `max_cost`."""
        profile = self.profile
        if self.get_user_length_limit() or profile.capabilities.instruction_tier == "basic":
            return None
        if profile.is_self_hosted and not self._options.max_cost_enabled:
            return None
        return next((body[name] for name in LENGTH_FIELDS if name in body), None)

    def get_user_length_limit(self) -> int | None:
        limits = [self._options.extra_body.get(name) for name in LENGTH_FIELDS]
        return next((limit for limit in [*limits, self._options.sampling.max_tokens] if isinstance(limit, int)), None)

    def drop_rejected_field(self, error: ServerError, body: Mapping[str, Any]) -> bool:
        """Stop sending the field of `body` that `error` names. Return False if it names none."""
        if error.status not in (400, 422, 500, 501):
            return False
        for name in self._options.extra_body.keys() & body.keys():
            if error.status < 500 and not error.is_context_overflow and _mentions(error, name):
                message = describe_error(error, self._endpoint)
                raise SetupError(f"{self._endpoint.model} rejects '{name}' in `extra_body` ({message}).")
        if len(body["messages"]) > 1 and _PREFILL_ERROR.search(error.summary):
            self._disable_feature("prefill", "prefill", error)
            return True
        if error.status >= 500 and not _UNSUPPORTED.search(error.summary):
            return False
        for feature, (name, pattern) in _FEATURES.items():
            if name in body and name not in self._options.extra_body and re.search(pattern, error.summary, re.I):
                self._disable_feature(feature, name, error)
                return True
        return any(self._replace_length_field(name, body[name], error) for name in LENGTH_FIELDS if name in body)

    def _disable_feature(self, feature: str, name: str, error: ServerError) -> None:
        if name in self._dropped_fields:
            return
        self._dropped_fields.add(name)
        if feature in vars(self.profile.capabilities):
            self.profile = self.profile.with_capabilities(**{feature: False})
        elif feature == "cache_breakpoint":
            self.profile = replace(self.profile, cache_breakpoint=False)
        message = describe_error(error, self._endpoint)
        logger.warning("%s rejects '%s' (%s). Continuing without it.", self._endpoint.model, name, message)

    def _replace_length_field(self, name: str, limit: int, error: ServerError) -> bool:
        if name in self._options.extra_body or not _mentions(error, name):
            return False
        (other_name,) = set(LENGTH_FIELDS) - {name}
        if name in self._dropped_fields:  # a concurrent request was rejected first
            return True
        if _UNSUPPORTED.search(error.summary) and other_name not in self._dropped_fields:
            self._dropped_fields.add(name)
            self.profile = replace(self.profile, length_field=other_name)
        elif limit == 1:  # below the server's minimum, which says nothing about other limits
            return False
        elif not (self._options.max_cost_enabled or self.get_user_length_limit()):
            self._disable_feature("length_limit", name, error)
        elif error.is_context_overflow:
            return False
        else:
            message = describe_error(error, self._endpoint)
            raise SetupError(f"{self._endpoint.model} rejects the length limit ({message}). Change `max_tokens`.")
        return True

    def _build_content(self, request: ModelRequest) -> str | list[dict[str, Any]]:
        """Images come first, so that they are in the prefix that the server caches."""
        if not request.images:
            return request.prompt
        parts: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": image.data_url}} for image in request.images
        ]
        if self.profile.cache_breakpoint:
            parts[0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return [*parts, {"type": "text", "text": request.prompt}]

    def _select_temperature(self, request: ModelRequest) -> float | None:
        temperature = self._options.sampling.temperature
        if request.sample_index:
            return temperature or SAMPLE_TEMPERATURE
        is_basic = self.profile.capabilities.instruction_tier == "basic"
        return 0.0 if temperature is None and is_basic else temperature

    def _reads_first_token(self, request: ModelRequest) -> bool:
        return request.yes_no and self.profile.capabilities.logprobs

    def _sends_prefill(self, request: ModelRequest) -> bool:
        return bool(request.prefill) and self.profile.capabilities.prefill and not request.schema

    def _may_reason(self, request: ModelRequest) -> bool:
        profile = self.profile
        needs_direct_answer = (
            self._reads_first_token(request)
            or self._sends_prefill(request)
            or profile.capabilities.instruction_tier == "basic"
        )
        return profile.may_reason and not (needs_direct_answer and profile.no_reasoning_fields)


def _mentions(error: ServerError, name: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", error.summary) is not None
