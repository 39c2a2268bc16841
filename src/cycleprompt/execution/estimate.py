"""The maximum calls and typical cost of a job, computed without any call."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from PIL import Image

from cycleprompt.execution.job import Job
from cycleprompt.images import MAX_SIDE
from cycleprompt.items import Item
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.image_tokens import TYPICAL_IMAGE_SIZE, estimate_image_tokens
from cycleprompt.models.pricing import BATCH_PRICE_FACTOR, create_pricing
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.providers.hosted.profiles import get_hosted_profile
from cycleprompt.readers.base import Reader

TYPICAL_PROMPT_TOKENS = 600
TYPICAL_RESPONSE_TOKENS = 300
TYPICAL_REASONING_TOKENS = 700
CHARACTERS_PER_TOKEN = 3
MAX_MEASURED_IMAGES = 100


@dataclass(frozen=True)
class Estimate:
    """`cost` is in dollars, if every cycle runs and nothing is cached. It is None if a price is unknown."""

    item_count: int
    max_calls: int
    cost: float | None


def estimate_job(job: Job, reader: Reader) -> Estimate:
    item_count = character_count = 0
    calls: Counter[str] = Counter()
    image_sizes = []
    for item in islice(reader, job.settings.limit):
        item_count += 1
        character_count += len(str(item.attributes)) + (len(item.source) if isinstance(item.source, str) else 0)
        calls.update(job.pipeline.estimate_max_calls(item))
        if item_count <= MAX_MEASURED_IMAGES and (size := _read_image_size(item)):
            image_sizes.append(size)
    text_tokens = TYPICAL_PROMPT_TOKENS + character_count // (CHARACTERS_PER_TOKEN * max(1, item_count))
    pricing, costs = create_pricing(job.settings), []
    for role, endpoint in job.endpoints.items():
        image_tokens = (
            _estimate_mean_image_tokens(endpoint, image_sizes) if role in job.requirements.vision_roles else 0
        )
        usage = ModelResponse(input_tokens=text_tokens + image_tokens, output_tokens=_estimate_output(job, endpoint))
        call_cost = pricing.compute_cost(endpoint, usage, role == "image")
        price_factor = BATCH_PRICE_FACTOR if job.settings.batch and role != "image" else 1
        costs.append(call_cost and call_cost * calls[role] * price_factor)
    return Estimate(item_count, calls.total(), None if None in costs else sum(filter(None, costs)))


def _estimate_output(job: Job, endpoint: Endpoint) -> int:
    """Return the output tokens of a typical call. Claude reasons only on request."""
    profile, extra_body = get_hosted_profile(endpoint), job.settings.extra_body or {}
    reasons_by_default = profile is not None and profile.may_reason and "claude" not in endpoint.name
    effort = extra_body.get("reasoning_effort", "default" if reasons_by_default else "none")
    token_count = TYPICAL_RESPONSE_TOKENS
    if effort not in ("none", "minimal") or "thinking" in extra_body:
        token_count += TYPICAL_REASONING_TOKENS
    return min(token_count, job.settings.max_tokens or token_count)


def _estimate_mean_image_tokens(endpoint: Endpoint, sizes: Sequence[tuple[int, int]]) -> int:
    return round(fmean(estimate_image_tokens(endpoint.name, *size) for size in sizes or [TYPICAL_IMAGE_SIZE]))


def _read_image_size(item: Item) -> tuple[int, int] | None:
    """Return the size at which a model receives the item's image, or None if it has no readable one."""
    if isinstance(item.source, str):
        return None
    try:
        with Image.open(io.BytesIO(item.source) if isinstance(item.source, bytes) else item.source) as image:
            scale = min(1.0, MAX_SIDE / max(image.size))
            return max(1, round(image.width * scale)), max(1, round(image.height * scale))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
