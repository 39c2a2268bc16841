"""Text to image to text: generate an image, caption it, and compare the caption with the text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cycleprompt.errors import SetupError
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item
from cycleprompt.loop import Step, Verdict, collect_hints
from cycleprompt.parsing.verdicts import VERDICT_SCHEMA, parse_verdict
from cycleprompt.pipelines import methods
from cycleprompt.pipelines.base import Pipeline, PipelineOutput, Requirements
from cycleprompt.pipelines.caption.pipeline import write_first_caption
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.pipelines.drift import measure_drift
from cycleprompt.settings import DEFAULT_VISION_MODEL, Settings


class ImaginePipeline(Pipeline[EncodedImage]):
    name = "imagine"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        methods.reject_control_methods(settings)
        if not settings.image_model:
            raise SetupError("Generating images needs `image_model`, such as openai:NAME or local:HUB_ID.")

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        has_discriminator = not methods.get_method(self.settings).follows_paper
        calls_per_cycle = {"backward": 1, "discriminator": 1} if has_discriminator else {"backward": 1}
        calls = methods.estimate_method_calls(self.settings, calls_per_cycle)
        return {"image": calls.pop("forward"), **calls}

    def get_requirements(self) -> Requirements:
        roles = super().get_requirements().roles
        return Requirements(roles, frozenset(roles) - {"image"})

    def get_default_model(self) -> str:
        return DEFAULT_VISION_MODEL

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[EncodedImage]:
        config = methods.configure_cycle(self.settings, ImagineCycle(context))
        # Generated images are random, so a step without gain says little about the next one.
        config = replace(config, policy=replace(config.policy, stop_without_gain=False))
        trace = await context.run_loop(config, item.text)
        captions = [step.reconstruction for step in trace.steps]
        details = {"drift": await measure_drift(context, item.text, captions)} if self.settings.drift else {}
        return PipelineOutput(trace.chosen_step.output, trace, details)


class ImagineCycle:
    def __init__(self, context: PipelineContext) -> None:
        self._context = context
        self._follows_paper = methods.get_method(context.settings).follows_paper

    async def forward(self, text: str, history: Sequence[Step[EncodedImage, str]]) -> EncodedImage:
        if self._follows_paper and history:  # the prompt is the latest caption, which causes the drift
            return await self._context.generate_image(history[-1].reconstruction or text)
        prompt = self._context.prompts.render("imagine_draw", {"text": text, "hints": collect_hints(history)}).prompt
        return await self._context.generate_image(prompt, sample_index=len(history))

    async def backward(self, image: EncodedImage) -> str:
        return await write_first_caption(self._context, self._context.backward, image)

    async def discriminate(self, text: str, caption: str, image: EncodedImage) -> Verdict:
        if self._follows_paper:
            return Verdict(None)
        client = self._context.discriminator
        ranks_only = client.is_basic and client.capabilities.logprobs  # such a model cannot give advice or a verdict
        values = {"text": text, "caption": caption, "small": ranks_only}
        if ranks_only:
            return Verdict(None, (await client.generate("imagine_compare", values, image, yes_no=True)).p_yes)
        return parse_verdict(await client.generate("imagine_compare", values, image, schema=VERDICT_SCHEMA))
