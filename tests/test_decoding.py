"""Decoding image files."""

import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from PIL import Image

from cycleprompt.errors import ItemError
from cycleprompt.images import decode_image
from cycleprompt.pixels import PixelBudget
from cycleprompt.readers.registry import create_image_reader
from data_sets import encode_image
from support import get_shared_path


def decode_pixels(data):
    return numpy.asarray(decode_image(data).open(), dtype=float)


def create_tiff_directory(entries):
    """Return a little-endian TIFF header and one directory of (tag, type, count, four value bytes) entries."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"II*\0" + struct.pack("<IH", 8, len(entries)) + fields + bytes(4)


def test_every_public_sample_decodes_to_rgb_without_metadata():
    files = list(get_shared_path("formats").rglob("*.*"))
    assert len(list(create_image_reader(get_shared_path("formats")))) == len(files)
    for path in files:
        image = decode_image(path.read_bytes()).open()
        assert (image.mode, dict(image.getexif()), "icc_profile" in image.info) == ("RGB", {}, False), path


def test_one_image_decodes_alike_from_every_format():
    reference = decode_pixels(get_shared_path("formats/pillow/hopper.bmp").read_bytes())
    for path in get_shared_path("formats/pillow").glob("hopper.*"):
        assert abs(decode_pixels(path.read_bytes()) - reference).mean() < 10, path


def test_eight_orientations_decode_alike():
    paths = [get_shared_path(f"formats/exif/Landscape_{orientation}.jpg") for orientation in range(1, 9)]
    upright, *rotated = (decode_pixels(path.read_bytes()) for path in paths)
    assert all(abs(other - upright).mean() < 4 for other in rotated)  # each shows its own number


def test_malformed_exif_tag_does_not_prevent_rotation():
    exif = b"Exif\0\0" + create_tiff_directory([(274, 3, 1, b"\6"), (283, 2, 3, b"96")])
    assert decode_image(encode_image(Image.new("RGB", (40, 20)), "JPEG", exif=exif)).open().size == (20, 40)


def test_12_bit_tiff_spans_black_to_white():
    values = {256: 16, 257: 1, 258: 12, 259: 1, 262: 1, 273: 122, 277: 1, 278: 1, 279: 24}
    header = create_tiff_directory([(tag, 3, 1, struct.pack("<H", value)) for tag, value in values.items()])
    pixels = decode_pixels(header + bytes(12) + b"\xff" * 12)
    assert (pixels.min(), pixels.max()) == (0, 255)


def test_transparency_is_white_and_16_bit_grey_is_scaled():
    assert decode_pixels(encode_image(Image.new("RGBA", (8, 8), (0, 0, 0, 0)))).min() == 255
    assert decode_pixels(encode_image(Image.new("I;16", (8, 8), 32768))).mean() == pytest.approx(128, abs=1)


def test_metadata_is_removed():
    exif = Image.Exif()
    exif[271] = "secret camera"
    data = encode_image(Image.new("RGB", (8, 8)), "JPEG", exif=exif, comment="secret")
    assert b"secret" not in decode_image(data).data


@pytest.mark.parametrize(("size", "expected"), [((20_000, 2), (1568, 1)), ((3, 9000), (1, 1568))])
def test_extreme_aspect_ratio_decodes(size, expected):
    image = decode_image(encode_image(Image.new("RGB", size)))
    assert image.open().size == expected
    assert min(image.thumbnail().open().size) == 1


def test_max_side_keeps_tall_image_legible():
    assert decode_image(encode_image(Image.new("L", (400, 5000))), max_side=5000).open().size == (400, 5000)


def test_oversized_and_truncated_images_are_refused():
    with pytest.raises(ItemError, match="megapixels"):
        decode_image(encode_image(Image.new("1", (16_000, 16_000))))
    with pytest.raises(ItemError, match="damaged"):
        decode_image(encode_image(Image.effect_noise((64, 64), 50))[:2000])


def test_pixel_budget_bounds_concurrent_reservations():
    budget, lock, active, totals = PixelBudget(100), threading.Lock(), [], []

    def hold_pixels(pixel_count):
        with budget.reserve_pixels(pixel_count):
            with lock:
                active.append(pixel_count)
                totals.append(sum(active))
            time.sleep(0.005)
            with lock:
                active.remove(pixel_count)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold_pixels, [40, 40, 40, 500, 40, 40, 500, 40]))
    assert len(totals) == 8 and set(totals) <= {40, 80, 500}


def test_reading_changes_no_process_setting():
    program = """
import csv, pathlib, sys
from PIL import Image
Image.init()
get_state = lambda: (Image.MAX_IMAGE_PIXELS, csv.field_size_limit(), sorted(Image.OPEN))
before = get_state()
from cycleprompt.images import decode_image
from cycleprompt.readers.registry import create_text_reader
decode_image(pathlib.Path(sys.argv[1]).read_bytes())
pathlib.Path("t.csv").write_text("prompt\\nSort.")
create_text_reader(pathlib.Path("t.csv"))
assert get_state() == before
"""
    subprocess.run([sys.executable, "-c", program, next(get_shared_path("formats").rglob("*.heif"))], check=True)
