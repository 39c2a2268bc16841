"""Classifies a server's error by scope: retry the call, refuse the step, fail the item, or stop the run."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from cycleprompt.errors import (
    RequestRejectedError,
    RunStoppedError,
    SetupError,
    TransientError,
    UnusableResponseError,
    format_one_line,
)
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.providers.hosted.profiles import ServerProfile

_ACCOUNT_LIMIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|usage_limit_exceeded|billing_hard_limit"
    r"|credit balance is too low|usage limits"
)
_DAILY_QUOTA = re.compile(r"PerDay|per[- ]day")
_CONTENT_POLICY = re.compile(
    r"moderation|content_policy|content_filter|flagged|PROHIBITED_CONTENT|ResponsibleAIPolicy", re.IGNORECASE
)
_NO_VISION = re.compile(
    r"not (?:a )?multimodal|(?:not|n't) support\w* (?:\w+ )?(?:image|vision)(?!/| format| type| size)"
    r"|image input is not supported|image_url is only supported|at most 0 image|that support image input",
    re.IGNORECASE,
)
_CONTEXT_OVERFLOW = re.compile(r"context[ _](?:length|size|window)|prompt is too long|maximum model length", re.I)
_MODEL_NOT_FOUND = re.compile(r"model_not_found|not a valid model|DeploymentNotFound")


@dataclass
class ServerError(Exception):
    """An error that a server reported, with an error status or inside a 200 response."""

    status: int
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def details(self) -> Mapping[str, Any]:
        error = self.body[0] if isinstance(self.body, list) and self.body else self.body  # Gemini sends a list
        if isinstance(error, dict):
            error = error.get("error") or error
        return error if isinstance(error, dict) else {"message": error}

    @property
    def message(self) -> str:
        message = str(self.details.get("message") or self.details.get("detail") or "no reason given")
        metadata = self.details.get("metadata")  # OpenRouter puts the upstream provider's error here
        return f"{message}: {metadata['raw']}" if isinstance(metadata, dict) and metadata.get("raw") else message

    @property
    def summary(self) -> str:
        """The codes and the message, without parts that may quote the prompt."""
        return " ".join([*(str(self.details.get(name) or "") for name in ("code", "type", "param")), self.message])

    @property
    def is_context_overflow(self) -> bool:
        return _CONTEXT_OVERFLOW.search(self.summary) is not None

    @classmethod
    def from_success_body(cls, error: Any) -> "ServerError":
        """Wrap the `error` member of a 200 response. Its `code` may be an HTTP status."""
        wrapped = cls(502, {"error": error})
        code = str(wrapped.details.get("code"))
        if re.fullmatch(r"[45]\d\d", code):
            wrapped.status = int(code)
        elif wrapped.is_context_overflow or _CONTENT_POLICY.search(wrapped.summary):
            wrapped.status = 400
        return wrapped


def describe_error(error: ServerError, endpoint: Endpoint) -> str:
    """Return the server's message on one line, without the key."""
    message = error.message.replace(endpoint.key, "[key]") if endpoint.key else error.message
    return format_one_line(message, 200).rstrip(".")


def classify_error(error: ServerError, endpoint: Endpoint, profile: ServerProfile) -> Exception:
    """Return the exception to raise for `error`."""
    status, summary, message = error.status, error.summary, describe_error(error, endpoint)
    retry_delay = _parse_retry_delay(error)
    if _ACCOUNT_LIMIT.search(summary) or (status == 402 and not retry_delay):
        return RunStoppedError(f"The account behind {endpoint.model} is out of credit or at its limit ({message}).")
    if status == 429 and _has_daily_quota(error, retry_delay):
        return RunStoppedError(f"The daily quota for {endpoint.model} is used up ({message}). Resume tomorrow.")
    if _NO_VISION.search(summary):
        return SetupError(f"{endpoint.model} reads only text ({message}). {profile.vision_advice}")
    if status == 429 and "Request too large" in summary:  # it exceeds the rate limit by itself
        return RequestRejectedError(f"{endpoint.model} rejected the request (HTTP {status}: {message}).")
    if status in (402, 408, 409, 429) or (status >= 500 and not error.is_context_overflow):
        return TransientError(f"HTTP {status}: {message}", rate_limited=status in (402, 429), wait=retry_delay)
    if status != 401 and _CONTENT_POLICY.search(summary):
        return UnusableResponseError(f"the service refused: {message}")
    if status == 401 or (status in (400, 403) and re.search(r"api[ _]key", summary, re.IGNORECASE)):
        advice = f"Check {endpoint.key_variable}." if endpoint.key_variable else "Name its variable in `api_key_env`."
        return SetupError(f"{endpoint.address} did not accept the key (HTTP {status}). {advice}")
    if status in (403, 404, 405) or status < 400 or _MODEL_NOT_FOUND.search(summary):
        return SetupError(f"{endpoint} answered HTTP {status} ({message}). Check the model's name and the base URL.")
    advice = f" {profile.context_advice}" if error.is_context_overflow else ""
    return RequestRejectedError(f"{endpoint.model} rejected the request (HTTP {status}: {message}).{advice}")


def _has_daily_quota(error: ServerError, retry_delay: float) -> bool:
    if "PerDay" in json.dumps(error.details.get("details", "")):  # Gemini gives a short retryDelay even for these
        return True
    return _DAILY_QUOTA.search(error.message) is not None and not retry_delay


def _parse_retry_delay(error: ServerError) -> float:
    """Return the delay in seconds that the server asked for, or 0."""
    delay = _read_retry_delay(error)
    return delay if 0 < delay < math.inf else 0.0


def _read_retry_delay(error: ServerError) -> float:
    with suppress(KeyError, ValueError):
        return float(error.headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(error.headers["retry-after"])
    with suppress(KeyError, ValueError, TypeError):
        return (parsedate_to_datetime(error.headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    match = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', json.dumps(error.details.get("details", "")))
    return float(match[1]) if match else 0.0
