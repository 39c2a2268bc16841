"""Turning images into a processor's tensors, with as many tiles as a request allows."""

import math
from collections.abc import Sequence
from typing import Any

from cycleprompt.images import EncodedImage
from cycleprompt.providers.local.templates import PromptFormatter

MAX_TILES_PER_SIDE = 6  # SmolVLM has row and column tokens up to this index


def select_tile_grid(width: int, height: int, max_tiles: int) -> tuple[int, int]:
    """Return the most columns and rows, within `max_tiles`, that follow the image's aspect ratio."""
    aspect_ratio = min(width, height) / max(width, height)
    long_count, short_count = min(max_tiles, 2), 1
    for count in range(2, MAX_TILES_PER_SIDE + 1):
        if count * math.ceil(count * aspect_ratio) <= max_tiles:
            long_count, short_count = count, math.ceil(count * aspect_ratio)
    return (long_count, short_count) if width >= height else (short_count, long_count)


class ImagePreprocessor:
    """Safe to call from several threads."""

    def __init__(self, processor: Any, formatter: PromptFormatter) -> None:
        self._processor, self._formatter = processor, formatter

    def process(self, text: str, images: Sequence[EncodedImage], max_tiles: int) -> Any:
        """Return the model's inputs for `text`, which has a placeholder for each of `images`."""
        image_processor = self._processor.image_processor
        decoded = [image.open().convert("RGB") for image in images]
        options: dict[str, Any] = {"add_special_tokens": self._formatter.needs_special_tokens(text)}
        if hasattr(image_processor, "crop_to_patches"):
            options |= {"crop_to_patches": max_tiles > 1, "max_patches": max_tiles}
        elif hasattr(image_processor, "do_image_splitting"):
            options["do_image_splitting"] = max_tiles > 1
            if max_tiles > 1 and hasattr(image_processor, "max_image_size"):
                decoded = [self._resize_to_grid(image, max_tiles) for image in decoded]
                options["do_resize"] = False
        return self._processor(text=[text], images=[decoded], return_tensors="pt", **options)

    def _resize_to_grid(self, image: Any, max_tiles: int) -> Any:
        image_processor = self._processor.image_processor
        side = image_processor.max_image_size["longest_edge"]
        columns, rows = select_tile_grid(image.width, image.height, max_tiles)
        return image.resize((columns * side, rows * side), image_processor.resample)
