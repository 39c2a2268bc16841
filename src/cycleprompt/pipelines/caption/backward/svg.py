"""A chat model draws the caption as SVG, and resvg renders it. Nothing in a drawing can load a file or a URL."""

import asyncio
import re
import sys
from collections.abc import Mapping
from xml.etree import ElementTree

from cycleprompt.errors import UnusableResponseError, format_one_line
from cycleprompt.images import GENERATED_SIDE, EncodedImage, get_font_files
from cycleprompt.pipelines.caption.backward.drawing import DrawingMap
from cycleprompt.settings import Settings

MAX_ELEMENTS = 5000
MAX_DEPTH = 50
RENDER_TIMEOUT = 20  # seconds
MAX_ATTEMPTS = 2
SHAPES = {"rect", "circle", "ellipse", "line", "polyline", "polygon", "path", "text"}
# Excluded: image, feImage and foreignObject load resources, and filters have unbounded cost.
ALLOWED_ELEMENTS = SHAPES | {
    "svg",
    "g",
    "defs",
    "use",
    "symbol",
    "marker",
    "tspan",
    "textPath",
    "style",
    "title",
    "desc",
}
ALLOWED_ELEMENTS |= {"linearGradient", "radialGradient", "stop", "clipPath"}
_EXTERNAL_REFERENCE = re.compile(r"url\((?!\s*['\"]?#)|@import|\\", re.I)

# Rendering runs in a subprocess that can be killed, because a small SVG can require unbounded work.
_RENDER_SCRIPT = f"""
import sys, resvg_py
fonts = dict.fromkeys(["font_family", "serif_family", "sans_serif_family", "monospace_family"], "DejaVu Sans")
sys.stdout.buffer.write(bytes(resvg_py.svg_to_bytes(
    sys.stdin.buffer.read().decode(), background="white", width={GENERATED_SIDE}, height={GENERATED_SIDE},
    skip_system_fonts=True, font_files=sys.argv[1:], **fonts)))
"""


class SvgMap(DrawingMap):
    @classmethod
    def estimate_calls_per_cycle(cls, settings: Settings) -> Mapping[str, int]:
        return {"backward": MAX_ATTEMPTS, "discriminator": 1}

    async def draw_caption(self, caption: str) -> EncodedImage:
        client, values = self.context.backward, {"caption": caption, "drawing": "", "problem": ""}
        for _ in range(MAX_ATTEMPTS):
            response = await client.generate("svg_draw", values, max_tokens=512 if client.is_basic else 4096)
            try:
                return await render_svg(response.require_complete_text("drawing"))
            except UnusableResponseError as error:
                values |= {"drawing": response.text, "problem": str(error)}
        raise UnusableResponseError(
            f"no valid SVG after one repair ({values['problem']}); use a more capable `backward_model`"
        )


async def render_svg(text: str) -> EncodedImage:
    source = sanitize_svg(text).encode()
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-P", "-c", _RENDER_SCRIPT, *get_font_files())
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        png, errors = await asyncio.wait_for(process.communicate(source), RENDER_TIMEOUT)
    except TimeoutError:
        raise UnusableResponseError(f"it took over {RENDER_TIMEOUT} s to render") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise UnusableResponseError(
            f"it does not render: {format_one_line(errors.decode(errors='replace').strip().rpartition(chr(10))[2])}"
        )
    return EncodedImage.from_generated(png)


def sanitize_svg(text: str) -> str:
    """Return the SVG in `text`, with only `ALLOWED_ELEMENTS` and references to fragments."""
    start, end = text.find("<svg"), text.rfind("</svg>")
    if not 0 <= start < end:
        raise UnusableResponseError("it holds no complete <svg> element")
    try:
        # Starting at <svg excludes the DOCTYPE, and so all entity definitions.
        root = ElementTree.fromstring(re.sub(r"\bxlink:href\b", "href", text[start : end + len("</svg>")]))
    except ElementTree.ParseError as error:
        raise UnusableResponseError(f"it is not well-formed XML: {error}") from None
    if sum(1 for _ in root.iter()) > MAX_ELEMENTS:
        raise UnusableResponseError(f"it has over {MAX_ELEMENTS} elements")
    _sanitize_element(root, 0)
    if not any(element.tag in SHAPES for element in root.iter()):
        raise UnusableResponseError("it draws nothing")
    root.set("xmlns", "http://www.w3.org/2000/svg")
    return ElementTree.tostring(root, "unicode")


def _sanitize_element(element: ElementTree.Element, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnusableResponseError(f"it is nested over {MAX_DEPTH} deep")
    element.tag = _strip_namespace(element.tag)
    if element.tag == "style":
        element.text = (
            "" if _EXTERNAL_REFERENCE.search(element.text or "") else _replace_font_family(element.text or "")
        )
    element.attrib = {
        _strip_namespace(name): _replace_font_family(value)
        for name, value in element.attrib.items()
        if name != "font-family"
        and not _EXTERNAL_REFERENCE.search(value)
        and (_strip_namespace(name) != "href" or value.startswith("#"))
    }
    element[:] = [child for child in element if _strip_namespace(child.tag) in ALLOWED_ELEMENTS]
    for child in element:
        _sanitize_element(child, depth + 1)


def _strip_namespace(name: str) -> str:
    return name.rpartition("}")[2]


def _replace_font_family(style: str) -> str:
    """resvg drops text in a font that it does not have."""
    return re.sub(r"font-family\s*:[^;}]*", "font-family: sans-serif", style)
