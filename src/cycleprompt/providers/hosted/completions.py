"""Parses a chat completion: its text, its token probabilities and its usage."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cycleprompt.errors import TransientError, format_one_line
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.reasoning import strip_reasoning
from cycleprompt.providers.hosted.failures import ServerError

_COMPLETE_REASONS = {"stop", "eos", "eos_token", "end_turn", "stop_sequence"}
_TRUNCATED_REASONS = {"length", "max_tokens", "model_length"}
_FILTERED_REASON = re.compile(r"content_filter|refusal|safety|prohibited|recitation|blocklist|spii")


def parse_completion(completion: Any, body: Mapping[str, Any]) -> ModelResponse:
    """Return the response in `completion`, which answers the request `body`.

    Raises:
        ServerError: The completion holds an error.
        TransientError: It is malformed, or it ended for a reason that does not make its text valid.
    """
    try:
        if completion.get("error"):
            raise ServerError.from_success_body(completion["error"])
        return _parse_choice(completion["choices"][0], body, _parse_usage(completion))
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError):
        raise TransientError("the response was not a chat completion") from None


def _parse_choice(choice: Mapping[str, Any], body: Mapping[str, Any], usage: ModelResponse) -> ModelResponse:
    if choice.get("error"):
        raise ServerError.from_success_body(choice["error"])
    reason = str(choice.get("finish_reason", "stop")).lower()
    if _FILTERED_REASON.search(reason):
        return replace(usage, refusal=f"the service's content filter stopped the response ({format_one_line(reason)})")
    if reason not in _COMPLETE_REASONS | _TRUNCATED_REASONS:
        raise TransientError(f"the response ended with finish_reason '{format_one_line(reason, 40)}'", billed=True)
    is_truncated = reason in _TRUNCATED_REASONS
    message = choice.get("message", {}) if is_truncated else choice["message"]  # Gemini omits it if it only reasoned
    if message.get("refusal"):
        return replace(usage, refusal=f"the model refused: {format_one_line(message['refusal'])}")
    tokens = (choice.get("logprobs") or {}).get("content") or []
    alternatives = tokens[0].get("top_logprobs") if tokens and body.get("top_logprobs") else None
    p_yes, p_answer = _compute_answer_probabilities(alternatives) if alternatives else (None, None)
    return replace(
        usage,
        text=_extract_text(message.get("content") or "", body),
        truncated=is_truncated and not body.get("top_logprobs"),
        p_yes=p_yes,
        p_answer=p_answer,
    )


def _extract_text(content: Any, body: Mapping[str, Any]) -> str:
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    text: str = content.encode(errors="replace").decode()
    last_message = body["messages"][-1]
    if last_message["role"] == "assistant" and not text.lstrip().startswith(last_message["content"].strip()):
        text = last_message["content"] + text  # llama-server repeats the prefill, and vLLM does not
    return strip_reasoning(text)


def _compute_answer_probabilities(alternatives: Sequence[Mapping[str, Any]]) -> tuple[float | None, float]:
    """Return `p_yes` and `p_answer`. In `p_yes`, an unlisted word gets the lowest listed probability, its bound."""
    probabilities = {"yes": 0.0, "no": 0.0}
    for alternative in alternatives:
        word = alternative["token"].strip(" \n▁Ġ").lower()
        if word in probabilities:
            probabilities[word] += math.exp(alternative["logprob"])
    if not any(probabilities.values()):
        return None, 0.0
    listed = [math.exp(alternative["logprob"]) for alternative in alternatives]
    bound = min(*listed, max(0.0, 1 - sum(listed)))
    yes, no = probabilities["yes"] or bound, probabilities["no"] or bound
    return round(yes / (yes + no), 6), round(sum(probabilities.values()), 6)


def _parse_usage(completion: Mapping[str, Any]) -> ModelResponse:
    usage = completion.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    input_tokens = int(usage.get("prompt_tokens") or 0)
    # Gemini and xAI count reasoning only in total_tokens.
    output_tokens = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - input_tokens)
    cached_tokens = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return ModelResponse(
        input_tokens=input_tokens,
        cached_tokens=int(cached_tokens or usage.get("cache_read_input_tokens") or 0),
        cache_write_tokens=int(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0),
        output_tokens=output_tokens,
        billed_cost=_parse_billed_cost(usage),
    )


def _parse_billed_cost(usage: Mapping[str, Any]) -> float | None:
    """OpenRouter reports the cost. With the user's own provider key, that provider's share is separate."""
    if not isinstance(usage.get("cost"), int | float):
        return None
    upstream_cost = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(usage["cost"] + (upstream_cost or 0))
