"""The `BackwardMap` interface of the caption pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic

from cycleprompt.images import EncodedImage
from cycleprompt.loop import LoopPolicy, ReconstructionT, Step, Verdict
from cycleprompt.pipelines.caption.spec import CaptionSpec
from cycleprompt.pipelines.caption.views import ImageViews
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.settings import Settings


class BackwardMap(ABC, Generic[ReconstructionT]):
    """Maps one item's captions back, and compares each reconstruction with the image.

    Attributes:
        produces_image: The reconstruction shows an image, which the paper's method and `drift` need.
        caption_prompt: The template of the first caption, if the map needs a special one.
        policy: Replaces the loop policy of the method.
    """

    produces_image: ClassVar[bool] = False
    caption_prompt: ClassVar[str | None] = None
    policy: ClassVar[LoopPolicy | None] = None

    def __init__(self, context: PipelineContext, spec: CaptionSpec, views: ImageViews) -> None:
        self.context, self.spec, self.views = context, spec, views

    @classmethod
    @abstractmethod
    def estimate_calls_per_cycle(cls, settings: Settings) -> Mapping[str, int]:
        """Return the maximum calls by role of one `backward` and one `discriminate`. It sets the required roles."""

    @abstractmethod
    async def backward(self, caption: str) -> ReconstructionT:
        """Reconstruct the image's content from the caption alone."""

    @abstractmethod
    async def discriminate(self, image: EncodedImage, reconstruction: ReconstructionT, caption: str) -> Verdict: ...

    def get_details(self, chosen_step: Step[str, ReconstructionT]) -> Mapping[str, Any]:
        """Return the fields to add to `Result.details`."""
        return {}
