"""One item's images side by side, each above its step's caption."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from cycleprompt.errors import SetupError
from cycleprompt.images import EncodedImage, get_font_files
from cycleprompt.results import Result
from cycleprompt.writers.file import FileWriter

PANEL_SIDE, GAP, LINE_HEIGHT = 320, 12, 16
MAX_LINE_CHARACTERS, MAX_LINES, MAX_COLUMNS = 44, 30, 7


@dataclass(frozen=True)
class Panel:
    title: str
    image: EncodedImage | None
    text: str = ""


class StripWriter(FileWriter):
    requirement = "an item whose id is `item`"
    is_training_data = False

    def open(self) -> None:
        self._temporary_path = self.stage_file(self.path)

    def write_result(self, result: Result[Any]) -> None:
        if self.row_count:
            raise SetupError("A strip shows one item. Name it with `item`, by the id that the run printed.")
        self._result = result
        self.row_count = 1

    def flush(self) -> None:
        if self.row_count:
            image_format = "JPEG" if self.path.suffix.lower() == ".jpg" else "PNG"
            render_strip(self._result).save(self._temporary_path, image_format)


def render_strip(result: Result[Any]) -> Image.Image:
    panels = _create_panels(result)
    texts = [[panel.title, *textwrap.wrap(panel.text, MAX_LINE_CHARACTERS, max_lines=MAX_LINES)] for panel in panels]
    width, height = PANEL_SIDE + GAP, PANEL_SIDE + 2 * GAP + LINE_HEIGHT * max(map(len, texts))
    column_count, row_count = min(MAX_COLUMNS, len(panels)), math.ceil(len(panels) / MAX_COLUMNS)
    canvas = Image.new("RGB", (GAP + width * column_count, GAP + height * row_count), "white")
    draw = ImageDraw.Draw(canvas)
    regular, bold = (ImageFont.truetype(file, 12) for file in get_font_files())
    for index, (panel, lines) in enumerate(zip(panels, texts, strict=True)):
        left, top = GAP + width * (index % MAX_COLUMNS), GAP + height * (index // MAX_COLUMNS)
        if panel.image:
            canvas.paste(ImageOps.pad(panel.image.open(), (PANEL_SIDE, PANEL_SIDE), color="white"), (left, top))
        for line_index, line in enumerate(lines):
            position = (left, top + PANEL_SIDE + GAP // 2 + LINE_HEIGHT * line_index)
            draw.text(position, line, "black", regular if line_index else bold)
    return canvas


def _create_panels(result: Result[Any]) -> list[Panel]:
    panels = []
    for index, step in enumerate(result.steps):
        values = (step.output, step.reconstruction)
        image = next((value for value in values if isinstance(value, EncodedImage)), None)
        text = next((value for value in values if isinstance(value, str)), "")
        panels.append(Panel(f"Step {index} (chosen)" if index == result.chosen else f"Step {index}", image, text))
    if not any(panel.image for panel in panels):
        raise SetupError(
            f"{result.id} has no generated images: a strip is for imagine, or for a backward map that draws."
        )
    return [Panel("Source", result.source), *panels] if isinstance(result.source, EncodedImage) else panels
