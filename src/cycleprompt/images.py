"""Images as models receive them: upright, RGB, downscaled and without metadata."""

import base64
import hashlib
import importlib.util
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image, ImageOps

from cycleprompt.pixels import decode_pixels
from cycleprompt.pixels import flatten_alpha as flatten_alpha

MAX_SIDE = 1568  # services downscale larger images
GENERATED_SIDE = 768
THUMBNAIL_SIDE = 384


@dataclass(frozen=True, repr=False, eq=False)
class EncodedImage:
    """A JPEG, in memory or in a run directory. `data` is its bytes, and `open()` gives a Pillow image."""

    content: bytes | Path  # a stored image is named by its digest, and read only when needed

    @cached_property
    def data(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    @classmethod
    def from_image(cls, image: Image.Image, side: int = MAX_SIDE, quality: int = 92) -> "EncodedImage":
        image = image.convert("RGB")
        if max(image.size) > side * min(image.size):  # `thumbnail` would round the short side to 0
            image = image.resize((side, 1) if image.width > image.height else (1, side), Image.Resampling.LANCZOS)
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        image.info.clear()  # Pillow would carry a JPEG comment over
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
        return cls(buffer.getvalue())

    @classmethod
    def from_generated(cls, data: bytes) -> "EncodedImage":
        return cls.from_image(flatten_alpha(Image.open(io.BytesIO(data))), GENERATED_SIDE)

    @cached_property
    def digest(self) -> str:
        return self.content.stem if isinstance(self.content, Path) else hashlib.sha256(self.data).hexdigest()[:32]

    @cached_property
    def data_url(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.data).decode()

    def thumbnail(self) -> "EncodedImage":
        image = self.open()
        image.draft(None, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return EncodedImage.from_image(image, THUMBNAIL_SIDE, quality=75)

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.data))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EncodedImage) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[type["EncodedImage"], tuple[bytes]]:
        return EncodedImage, (self.data,)  # another machine has no use for a path

    def __repr__(self) -> str:
        return f"EncodedImage({self.digest})"

    def __str__(self) -> str:
        return str(self.content) if isinstance(self.content, Path) else repr(self)

    def _repr_jpeg_(self) -> bytes:
        return self.data


def decode_image(data: bytes, max_side: int = MAX_SIDE) -> EncodedImage:
    """Decode an image file and re-encode it with no side over `max_side`. Raises `ItemError` if it is unreadable."""
    return decode_pixels(data, max_side, lambda image: EncodedImage.from_image(image, max_side))


def compose_side_by_side(images: Sequence[EncodedImage], side: int = GENERATED_SIDE) -> Image.Image:
    """Place the images from left to right, each centred in a square, with a gap between them."""
    gap = side // 48
    sheet = Image.new("RGB", (len(images) * (side + gap) - gap, side), "white")
    for index, image in enumerate(images):
        sheet.paste(ImageOps.pad(image.open(), (side, side), color="white"), (index * (side + gap), 0))
    return sheet


def get_font_files() -> list[str]:
    """Return a regular and a bold font that every installation has."""
    matplotlib = importlib.util.find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    directory = Path(matplotlib.origin).parent / "mpl-data/fonts/ttf"
    return [str(directory / name) for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")]
