"""Settings of the caption and score pipelines."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from cycleprompt.settings.definition import define_setting

BackwardMapName = Literal["questions", "image", "svg", "chart"]
CaptionStyle = Literal["detailed", "short", "alt-text", "tags"]

WORD_LIMITS = {"detailed": 130, "short": 25, "alt-text": 40, "tags": 50}
CHART_WORD_LIMIT = 250


@dataclass(frozen=True, kw_only=True)
class CaptionSettings:
    improve: bool = define_setting("Start from each image's existing caption, and change only what fails.", False)
    style: CaptionStyle = define_setting("The kind of caption.", "detailed")
    language: str | None = define_setting("The language of the caption, such as German.")
    backward: BackwardMapName | None = define_setting("The backward map (image with --image-model, else questions).")
    words: int | None = define_setting(
        "Maximum words in a caption (detailed 130, short 25, alt-text 40, tags 50, charts 250).",
        minimum=3,
        maximum=5000,
    )
    instruction: str = define_setting("An instruction to add to the request.", "")
    prefix: str = define_setting("Text before each caption, such as a trigger word.", "")
    token_limit: int | None = define_setting("Maximum tokens in a caption, including the prefix.", minimum=5)
    tokenizer: str | None = define_setting("Hub name, directory or tokenizer.json that counts --token-limit.")

    @property
    def word_limit(self) -> int:
        is_chart = self.backward == "chart" and self.style == "detailed"
        return self.words or (CHART_WORD_LIMIT if is_chart else WORD_LIMITS[self.style])


class CaptionKeywords(TypedDict, total=False):
    improve: bool
    style: CaptionStyle
    language: str | None
    backward: BackwardMapName | None
    words: int | None
    instruction: str
    prefix: str
    token_limit: int | None
    tokenizer: str | None


@dataclass(frozen=True, kw_only=True)
class TilingSettings:
    max_image_tiles: int | None = define_setting(
        "Maximum tiles of an image for a local model (4; 1 for a small image).", minimum=1, maximum=16
    )


class TilingKeywords(TypedDict, total=False):
    max_image_tiles: int | None
