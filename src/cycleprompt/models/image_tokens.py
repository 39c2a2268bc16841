"""The number of input tokens that each model family bills for an image."""

import math
import re
from collections.abc import Callable
from functools import partial

TYPICAL_IMAGE_SIZE = (1024, 768)


def _count_patches(width: float, height: float, side: int) -> int:
    return math.ceil(width / side) * math.ceil(height / side)


def _count_tile_tokens(base_tokens: int, tile_tokens: int, width: int, height: int) -> int:
    """OpenAI scales an image to fit 2048 pixels, then its short side down to 768, and counts 512-pixel tiles."""
    scale = min(1.0, 2048 / max(width, height), 768 / min(width, height))
    return base_tokens + tile_tokens * _count_patches(round(width * scale), round(height * scale), 512)


def _count_patch_tokens(multiplier: float, max_patches: float, width: int, height: int) -> int:
    return math.ceil(multiplier * min(max_patches, _count_patches(width, height, 32)))


def _count_gemini_tokens(width: int, height: int) -> int:
    if max(width, height) <= 384:
        return 258
    return 258 * _count_patches(width, height, min(768, max(256, int(min(width, height) / 1.5))))


# The first pattern that matches the model's name applies.
_COUNTERS: dict[str, Callable[[int, int], int]] = {
    r"gpt-4o-mini": partial(_count_tile_tokens, 2833, 5667),
    r"gpt-[\d.]+-nano": partial(_count_patch_tokens, 2.46, 1536),
    r"gpt-[\d.]+-mini": partial(_count_patch_tokens, 1.62, 1536),
    r"\bo4-mini": partial(_count_patch_tokens, 1.72, 1536),
    r"gpt-4|\bo[13]\b": partial(_count_tile_tokens, 85, 170),
    r"gpt-5(\.1)?(-|$)": partial(_count_tile_tokens, 70, 140),
    r"gpt-\d": partial(_count_patch_tokens, 1.2, math.inf),
    r"gemini-[12]": _count_gemini_tokens,
    r"gemini": lambda width, height: 1120,
}


def estimate_image_tokens(model_name: str, width: int, height: int) -> int:
    """Return the tokens for one image. Claude, Qwen-VL and unknown families count patches of 28 pixels."""
    for pattern, count_tokens in _COUNTERS.items():
        if re.search(pattern, model_name.lower()):
            return count_tokens(width, height)
    return _count_patches(width, height, 28)
