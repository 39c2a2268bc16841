"""Image to text to image: caption the image, map the caption back, and compare the two."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item
from cycleprompt.loop import Step, Verdict
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.pipelines import methods
from cycleprompt.pipelines.base import Pipeline, PipelineOutput
from cycleprompt.pipelines.caption.backward.base import BackwardMap
from cycleprompt.pipelines.caption.backward.registry import get_backward_map
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.inspection import inspect_image
from cycleprompt.pipelines.caption.spec import create_spec
from cycleprompt.pipelines.caption.views import ImageViews, create_views
from cycleprompt.pipelines.caption.writing import revise_caption, write_caption
from cycleprompt.pipelines.context import PipelineContext, RoleClient
from cycleprompt.pipelines.drift import measure_drift
from cycleprompt.settings import Settings


class CaptionPipeline(Pipeline[str]):
    name = "caption"
    source_type = "image"
    shares_run_with = frozenset({"score"})

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if bool(settings.token_limit) != bool(settings.tokenizer):
            raise SetupError("`token_limit` and `tokenizer` must be given together.")
        create_spec(settings)
        if settings.improve and not methods.get_max_cycles(settings):
            raise SetupError("`improve` needs a `method` other than once, and `cycles` above 0.")
        advice = "so it needs `image_model` (or `backward` svg or chart)"
        if not get_backward_map(settings).produces_image:
            if methods.get_method(settings).follows_paper:
                raise SetupError(f"`method` paper draws each caption, {advice}.")
            if settings.drift:
                raise SetupError(f"`drift` compares images, {advice}.")
        if "image" in self.get_requirements().roles and not settings.image_model:
            raise SetupError("Generating images needs `image_model`, such as openai:NAME or local:HUB_ID.")

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        calls_per_cycle = get_backward_map(self.settings).estimate_calls_per_cycle(self.settings)
        calls = methods.estimate_method_calls(self.settings, calls_per_cycle)
        # In the paper's method the discriminator writes every caption but the first.
        return calls | {"forward": 1} if methods.get_method(self.settings).follows_paper else calls

    def get_item_inputs(self, item: Item) -> dict[str, Any]:
        return get_caption_inputs(item, includes_caption=self.settings.improve)

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[str]:
        existing_caption = get_existing_caption(item) if self.settings.improve else ""
        spec = create_spec(self.settings, item.context, existing_caption)
        image, views = await load_views(item, context)
        backward_map = get_backward_map(self.settings)
        if not backward_map.caption_prompt:
            spec = await inspect_image(VisionClient(context.forward, views, spec))
        cycle = CaptionCycle(context, backward_map(context, spec, views))
        candidates = [spec.truncate(spec.remove_prefix(existing_caption))] if existing_caption else []
        config = await methods.configure_method(context, cycle, image, candidates)
        if methods.uses_backward_map(self.settings) and cycle.backward_map.policy:
            config = replace(config, policy=cycle.backward_map.policy)
        trace = await context.run_loop(config, image)
        details = dict(cycle.backward_map.get_details(trace.chosen_step))
        if self.settings.drift:
            details["drift"] = await measure_drift(context, image, [step.reconstruction for step in trace.steps])
        return PipelineOutput(spec.add_prefix(trace.chosen_step.output), trace, details)


def get_caption_inputs(item: Item, includes_caption: bool) -> dict[str, Any]:
    """Return the values other than the image on which a result depends."""
    inputs = {"context": item.context}
    if includes_caption:
        inputs |= {"caption": "".join(item.existing_outputs[:1]), "error": item.attributes.get("caption_error", "")}
    return {name: value for name, value in inputs.items() if value}


def get_existing_caption(item: Item) -> str:
    """Return the user's caption, or "" if there is none. Raises `ItemError` if it could not be read."""
    if error := item.attributes.get("caption_error"):
        raise ItemError(error)
    return next((caption for caption in item.existing_outputs if caption.strip()), "")


async def load_views(item: Item, context: PipelineContext) -> tuple[EncodedImage, ImageViews]:
    image = await context.load_image(item)
    return image, await asyncio.to_thread(create_views, image, context.settings.max_image_tiles, item.image_bytes)


async def write_first_caption(context: PipelineContext, role: RoleClient, image: EncodedImage) -> str:
    """Caption an image that is not the item's source."""
    client = VisionClient(role, create_views(image, context.settings.max_image_tiles), create_spec(context.settings))
    return await write_caption(replace(client, spec=await inspect_image(client)))


class CaptionCycle:
    def __init__(self, context: PipelineContext, backward_map: BackwardMap[Any]) -> None:
        self._context, self.backward_map = context, backward_map

    async def forward(self, image: EncodedImage, history: Sequence[Step[str, Any]]) -> str:
        if not history or not history[-1].verdict:
            return await self.sample_output(image, 0)
        return await revise_caption(self._bind_role("forward"), history[-1].output, history[-1].verdict.hint)

    async def sample_output(self, image: EncodedImage, sample_index: int) -> str:
        return await write_caption(self._bind_role("forward"), sample_index, self.backward_map.caption_prompt)

    async def backward(self, caption: str) -> Any:
        return await self.backward_map.backward(caption)

    async def discriminate(self, image: EncodedImage, reconstruction: Any, caption: str) -> Verdict:
        return await self.backward_map.discriminate(image, reconstruction, caption)

    async def request_critique(self, image: EncodedImage, caption: str) -> ModelResponse:
        client = self._bind_role("discriminator")
        is_basic = client.role.is_basic
        values = {"output": caption, "small": is_basic}
        response = await client.generate("caption_critique", values, max_tokens=96 if is_basic else 512)
        # A basic model rarely stops by itself, so its truncated critique is used.
        return replace(response, truncated=False) if is_basic else response

    async def request_rating(self, image: EncodedImage, caption: str) -> ModelResponse:
        client = self._bind_role("discriminator")
        yes_no = client.role.is_basic and client.role.capabilities.logprobs
        return await client.generate("caption_rate", {"output": caption, "small": yes_no}, yes_no=yes_no)

    def _bind_role(self, role_name: str) -> VisionClient:
        return VisionClient(self._context.roles[role_name], self.backward_map.views, self.backward_map.spec)
