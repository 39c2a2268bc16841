"""Source images at full size, in a format that browsers display."""

import hashlib
from contextlib import closing

from PIL import UnidentifiedImageError

from cycleprompt.errors import ItemError
from cycleprompt.images import decode_image
from cycleprompt.items import Origin
from cycleprompt.pixels import open_image
from cycleprompt.readers.registry import read_image_bytes

CONTENT_TYPES = {
    "JPEG": "image/jpeg",
    "MPO": "image/jpeg",
    "PNG": "image/png",
    "GIF": "image/gif",
    "WEBP": "image/webp",
    "AVIF": "image/avif",
    "BMP": "image/bmp",
}
MAX_CONVERTED_SIDE = 4096


def load_original_image(origin: Origin, source_digest: str | None) -> tuple[bytes, str]:
    """Return the image's bytes and content type. Raises `ItemError` unless it is the image that the run processed."""
    data = read_image_bytes(origin)
    if source_digest is not None and hashlib.sha256(data).hexdigest() != source_digest:
        raise ItemError("The image has changed since the run.")
    try:
        with closing(open_image(data)) as image:
            content_type = CONTENT_TYPES.get(image.format or "")
    except (UnidentifiedImageError, OSError, ValueError):
        content_type = None  # `decode_image` names the cause
    return (data, content_type) if content_type else (decode_image(data, MAX_CONVERTED_SIDE).data, "image/jpeg")
