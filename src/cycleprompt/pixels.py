"""Decoding an image file to the pixels that a viewer shows, with bounded memory."""

import io
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from cycleprompt.errors import ItemError, format_one_line

T = TypeVar("T")

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP")
IMAGE_EXTENSIONS = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .avif .heic .heif .hif .tif .tiff .gif .bmp".split()  # noqa: SIM905
)
MAX_PIXELS = 250_000_000
MAX_CONCURRENT_PIXELS = 64_000_000
LARGE_IMAGE_PIXELS = 4_000_000
BAND_ROWS = 256

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PixelBudget:
    """Limits the pixels that all threads hold at once. An image over `capacity` is decoded alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._available = capacity
        self._condition = threading.Condition()
        self._admission = threading.Lock()  # keeps small images from starving a large one

    @contextmanager
    def reserve_pixels(self, pixel_count: int) -> Iterator[None]:
        reserved = min(pixel_count, self._capacity)
        with self._admission, self._condition:
            self._condition.wait_for(lambda: self._available >= reserved)
            self._available -= reserved
        try:
            yield
        finally:
            with self._condition:
                self._available += reserved
                self._condition.notify_all()


_BUDGET = PixelBudget(MAX_CONCURRENT_PIXELS)


def decode_pixels(data: bytes, min_side: int, convert: Callable[[Image.Image], T]) -> T:
    """Return `convert` of the normalised image, which a JPEG decoder may scale down to no less than `min_side`.

    The pixels count against the process's budget until `convert` returns. Any failure is an `ItemError`.
    """

    def load_and_convert() -> T:
        with closing(image), closing(normalize_pixels(image)) as normalized:
            if normalized is not image:
                image.close()
            return convert(normalized)

    try:
        image = open_image(data)
        if image.width * image.height > MAX_PIXELS:
            raise ItemError(f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.")
        image.draft(None, (min_side, min_side))
        with _BUDGET.reserve_pixels(image.width * image.height):
            if image.width * image.height < LARGE_IMAGE_PIXELS:
                return load_and_convert()
            # glibc retains freed memory per thread, and gives an ended thread's arena to the next new one.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(load_and_convert).result()
    except ItemError:
        raise
    except Image.DecompressionBombError as error:  # the TIFF and GIF decoders apply Pillow's own limit
        raise ItemError("The image has more megapixels than PIL.Image.MAX_IMAGE_PIXELS allows.") from error
    except UnidentifiedImageError:
        raise ItemError(f"Not an image that can be read. Save it as one of: {', '.join(FORMATS)}.") from None
    except Exception as error:  # decoders raise many types
        raise ItemError(f"The image is damaged ({format_one_line(error)}). Save it again.") from error


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Parse the header. Unlike `Image.open`, this needs no process-wide pixel limit or HEIF registration."""
    Image.init()
    for name in FORMATS:
        factory, accepts_prefix = Image.OPEN.get(name, (None, None))
        if factory and accepts_prefix and accepts_prefix(data[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                return factory(io.BytesIO(data), "")
    if data[4:8] == b"ftyp":
        from pillow_heif import HeifImageFile

        with suppress(SyntaxError):
            heif_image: ImageFile.ImageFile = HeifImageFile(io.BytesIO(data))
            return heif_image
    raise UnidentifiedImageError


def normalize_pixels(image: Image.Image) -> Image.Image:
    """Return the image upright, opaque, in sRGB and with 8 bits per sample."""
    image.load()
    profile = image.info.get("icc_profile")
    transpose = _get_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _convert_to_8_bits(image)
    if transpose is not None:
        image = image.transpose(transpose)
    image = flatten_alpha(image.convert("RGB") if image.mode == "P" and not image.has_transparency_data else image)
    return _convert_to_srgb(image, profile) if profile else image


def flatten_alpha(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    flattened = Image.new("RGB", image.size)
    for top in range(0, image.height, BAND_ROWS):  # in bands, to avoid two more copies of the whole image
        band = image.crop((0, top, image.width, min(top + BAND_ROWS, image.height))).convert("RGBA")
        flattened.paste(Image.alpha_composite(Image.new("RGBA", band.size, "white"), band), (0, top))
    return flattened


def _get_transpose(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` also serialises the EXIF block, which fails on any malformed tag."""
    try:
        return _TRANSPOSE_BY_ORIENTATION.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # malformed metadata must not reject valid pixels
        return None


def _convert_to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    try:
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
        return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    except (ImageCms.PyCMSError, OSError):  # viewers ignore a malformed or mismatched profile
        return image


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale by the declared bit depth. Pillow's own conversion clips values over 255."""
    import numpy

    white = 1
    if image.mode.startswith("I"):
        bit_depth = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]
        white = 2 ** min(bit_depth, 16) - 1
    values = numpy.asarray(image)
    grey = numpy.nan_to_num(values.astype(numpy.float32), copy=False, posinf=white, neginf=0)
    grey *= 255 / max(white, float(grey.max()))
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey.round().clip(0, 255).astype(numpy.uint8))
