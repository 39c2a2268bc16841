"""The images and the tiling with which a model is shown one source image."""

import math
from dataclasses import dataclass

from cycleprompt.errors import ItemError
from cycleprompt.images import MAX_SIDE, EncodedImage, decode_image
from cycleprompt.models.capabilities import ModelCapabilities

DEFAULT_MAX_TILES = 4
TILE_SIDE = 512
MAX_UNSPLIT_ASPECT_RATIO = 4
MAX_ASPECT_RATIO = 24
CROP_ASPECT_RATIO = 1.5
CROP_SHORT_SIDE = 896
CROP_OVERLAP = 0.04  # of a crop's length, so that a line of text on a boundary is whole in one crop


@dataclass(frozen=True)
class ImageViews:
    """`images` is the whole image, or its consecutive crops if it is very tall or wide."""

    images: tuple[EncodedImage, ...]
    max_tiles: int

    def get_images(self, capabilities: ModelCapabilities) -> tuple[EncodedImage, ...]:
        if len(self.images) > 1 and not capabilities.multiple_images:
            raise ItemError(
                f"The image is over {MAX_UNSPLIT_ASPECT_RATIO} times as long as it is wide, so it is sent as "
                f"{len(self.images)} crops, and the model takes one image in a request. Crop it, or use another model."
            )
        return self.images


def create_views(image: EncodedImage, max_tiles: int | None, file_content: bytes | None = None) -> ImageViews:
    """`file_content` is the file that `image` was decoded from. Crops are cut from it, at a higher resolution."""
    short_side, long_side = sorted(image.open().size)
    aspect_ratio = long_side / short_side
    if aspect_ratio <= MAX_UNSPLIT_ASPECT_RATIO or long_side < MAX_SIDE:  # a short image has lost no pixels
        return ImageViews((image,), max_tiles or (DEFAULT_MAX_TILES if long_side > TILE_SIDE else 1))
    if aspect_ratio > MAX_ASPECT_RATIO:
        raise ItemError(f"The image is over {MAX_ASPECT_RATIO} times as long as it is wide. Split it into parts.")
    if file_content:
        image = decode_image(file_content, max(MAX_SIDE, round(CROP_SHORT_SIDE * aspect_ratio)))
    return ImageViews(_split_image(image, math.ceil(aspect_ratio / CROP_ASPECT_RATIO)), max_tiles or 1)


def _split_image(image: EncodedImage, crop_count: int) -> tuple[EncodedImage, ...]:
    pixels = image.open()
    length = max(pixels.size)
    stride = length / crop_count
    crops = []
    for index in range(crop_count):
        start = max(0, round((index - CROP_OVERLAP) * stride))
        end = min(length, round((index + 1 + CROP_OVERLAP) * stride))
        box = (start, 0, end, pixels.height) if pixels.width == length else (0, start, pixels.width, end)
        crops.append(EncodedImage.from_image(pixels.crop(box)))
    return tuple(crops)
