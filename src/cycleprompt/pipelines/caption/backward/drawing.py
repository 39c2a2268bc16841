"""The backward maps that draw a caption, and the side-by-side comparison of the drawing with the image."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from cycleprompt.errors import UnusableResponseError
from cycleprompt.images import EncodedImage, compose_side_by_side
from cycleprompt.loop import Verdict
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.structured import COERCE_TO_TEXT, build_schema, limit_length, parse_json_response
from cycleprompt.parsing.verdicts import VerdictResponse
from cycleprompt.pipelines.caption.backward.base import BackwardMap
from cycleprompt.pipelines.methods import get_method
from cycleprompt.settings import Settings

VERDICT_TOKENS = 1024  # in addition to those of the revised caption


class _ComparisonResponse(VerdictResponse):
    caption: Annotated[str, COERCE_TO_TEXT, limit_length(4000)] = ""


class DrawingMap(BackwardMap[EncodedImage]):
    """The discriminator sees one composite image, and writes the next caption itself."""

    produces_image = True

    @abstractmethod
    async def draw_caption(self, caption: str) -> EncodedImage: ...

    async def backward(self, caption: str) -> EncodedImage:
        # Checked before the drawing is paid for.
        if self.context.discriminator.is_basic and not get_method(self.context.settings).follows_paper:
            raise UnusableResponseError(
                "comparing two images needs a larger model; name one with `discriminator_model`"
            )
        return await self.draw_caption(caption)

    async def discriminate(self, image: EncodedImage, reconstruction: EncodedImage, caption: str) -> Verdict:
        composite = await asyncio.to_thread(
            lambda: EncodedImage.from_image(compose_side_by_side([image, reconstruction]))
        )
        if not get_method(self.context.settings).follows_paper:
            return replace(await self.compare_images(image, composite, caption), evidence=composite)
        values = self.spec.get_prompt_values() | {"caption": caption}
        response = await self.context.discriminator.generate(
            "pictures_compare_paper", values, composite, max_tokens=self.spec.response_tokens
        )
        return Verdict(None, revision=self.spec.extract_caption(response), evidence=composite)

    async def compare_images(self, image: EncodedImage, composite: EncodedImage, caption: str) -> Verdict:
        return await self.request_verdict(composite, caption, chart=False, differences="")

    async def request_verdict(self, composite: EncodedImage, caption: str, **values: Any) -> Verdict:
        response = await self.context.discriminator.generate(
            "pictures_compare",
            self.spec.get_prompt_values() | {"caption": caption, **values},
            composite,
            max_tokens=VERDICT_TOKENS + self.spec.response_tokens,
            schema=build_schema(_ComparisonResponse),
        )
        parsed = parse_json_response(response.require_complete_text("verdict"), _ComparisonResponse, "verdict")
        if parsed.consistent or self.spec.is_read_only or not parsed.caption.strip():
            return parsed.to_verdict()
        return replace(parsed.to_verdict(), revision=self.spec.extract_caption(ModelResponse(parsed.caption)))


class ImageMap(DrawingMap):
    """A text-to-image model draws the caption."""

    @classmethod
    def estimate_calls_per_cycle(cls, settings: Settings) -> Mapping[str, int]:
        return {"image": 1, "discriminator": 1}

    async def draw_caption(self, caption: str) -> EncodedImage:
        return await self.context.generate_image(caption)
