"""Two short requests that show whether a server honours logprobs and schemas. Many accept and ignore them.

A probe returns None if it shows nothing, so that a passing failure does not turn a capability off for the run.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable

from cycleprompt.errors import ItemError, TransientError, UnusableResponseError
from cycleprompt.models.protocols import ModelRequest, ModelResponse

Generate = Callable[[ModelRequest], Awaitable[ModelResponse]]

PREFLIGHT_PROMPT_NAME = "preflight"
RETRY_DELAYS_SECONDS = (0.1, 0.5)
_LOGPROBS_REQUEST = ModelRequest(PREFLIGHT_PROMPT_NAME, "Is water wet? Answer yes or no.", max_tokens=16, yes_no=True)
_SCHEMA = {"type": "object", "properties": {"a": {"type": "string", "enum": ["b"]}}, "required": ["a"]}
_SCHEMA_REQUEST = ModelRequest(PREFLIGHT_PROMPT_NAME, "Say hello.", max_tokens=32, schema=_SCHEMA)


async def probe_logprobs(generate: Generate) -> bool | None:
    """Return whether yes or no is among the likely first tokens. It is not, if the model always reasons first."""
    response = await _send_probe(generate, _LOGPROBS_REQUEST)
    return None if response is None else response.p_yes is not None


async def probe_json_schema(generate: Generate) -> bool | None:
    response = await _send_probe(generate, _SCHEMA_REQUEST)
    if response is None or (response.truncated and not response.text):  # the model was still reasoning
        return None
    try:
        return bool(json.loads(response.text)["a"] == "b")
    except (ValueError, LookupError, TypeError):
        return False


async def _send_probe(generate: Generate, request: ModelRequest) -> ModelResponse | None:
    for delay in (0, *RETRY_DELAYS_SECONDS):
        await asyncio.sleep(delay)
        try:
            return await generate(request)
        except (ItemError, UnusableResponseError):
            return ModelResponse()
        except TransientError:
            continue
    return None
