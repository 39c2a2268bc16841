"""Yes/no questions about the image that select a basic model's prompt and prefill.

Such a model ignores conditions and names in a prompt, but it continues the start of a response faithfully.
"""

import logging
from dataclasses import replace
from functools import cache
from typing import Any

from cycleprompt.concurrency import gather
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.language import get_requested_language
from cycleprompt.pipelines.caption.segmentation import find_names
from cycleprompt.pipelines.caption.spec import CaptionSpec

MIN_PHOTOGRAPH_PROBABILITY = 0.2
MIN_SUBJECT_PROBABILITY = 0.35
MAX_NAMES = 4

logger = logging.getLogger(__name__)


async def inspect_image(client: VisionClient) -> CaptionSpec:
    """Return the client's spec with `is_photograph` and `subject`, where its model needs and supports them."""
    spec, role = client.spec, client.role
    if not role.is_basic or spec.existing_caption:
        return spec
    if spec.settings.instruction:
        _warn_of_instruction(role.model.model_id)
    can_answer = role.capabilities.logprobs and role.capabilities.prefill
    if not can_answer or spec.is_tag_list or get_requested_language(spec.settings):
        return spec
    return replace(spec, is_photograph=await _detect_photograph(client), subject=await _find_subject(client))


async def _detect_photograph(client: VisionClient) -> bool:
    is_detailed = client.spec.settings.style == "detailed"  # the other styles have one prompt for all images
    return is_detailed and await _request_probability(client, "image_kind", {}) >= MIN_PHOTOGRAPH_PROBABILITY


async def _find_subject(client: VisionClient) -> str:
    """Return the name in the user's text that the image most probably shows, or ""."""
    user_text = client.spec.user_text
    names = find_names(user_text)[:MAX_NAMES]
    probabilities = await gather(
        _request_probability(client, "image_subject", {"user_text": user_text, "name": name}) for name in names
    )
    probability, name = max(zip(probabilities, names, strict=True), default=(0.0, ""))
    return name if probability >= MIN_SUBJECT_PROBABILITY else ""


async def _request_probability(client: VisionClient, prompt_name: str, values: dict[str, Any]) -> float:
    response = await client.generate(prompt_name, values, yes_no=True, max_tokens=1)
    return 0.0 if response.evades_question else response.p_yes or 0.0


@cache
def _warn_of_instruction(model_id: str) -> None:
    logger.warning(
        "%s is a small model. It can use a name from `instruction`, and ignores most other instructions. "
        "For those, set a larger `model`.",
        model_id,
    )
