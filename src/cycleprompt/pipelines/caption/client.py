"""A role's model, bound to one item's image and caption requirements."""

from dataclasses import dataclass
from typing import Any, Unpack

from cycleprompt.models.protocols import ModelResponse
from cycleprompt.pipelines.caption.spec import CaptionSpec
from cycleprompt.pipelines.caption.views import ImageViews
from cycleprompt.pipelines.context import RequestOptions, RoleClient


@dataclass(frozen=True)
class VisionClient:
    """Every request has the same images and tiling, so that a model encodes them once."""

    role: RoleClient
    views: ImageViews
    spec: CaptionSpec

    async def generate(
        self, prompt_name: str, values: dict[str, Any], **options: Unpack[RequestOptions]
    ) -> ModelResponse:
        options["max_image_tiles"] = self.views.max_tiles
        images = self.views.get_images(self.role.capabilities)
        values = {**self.spec.get_prompt_values(), "crop_count": len(images), **values}
        return await self.role.generate(prompt_name, values, *images, **options)
