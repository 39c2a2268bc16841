"""What a pipeline is given for one item. Recording, retries and budgets are behind these objects."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict, Unpack

from cycleprompt.images import EncodedImage, decode_image
from cycleprompt.items import Item
from cycleprompt.loop import LoopConfig, OutputT, ReconstructionT, Step, Trace, run_loop
from cycleprompt.models.capabilities import ModelCapabilities
from cycleprompt.models.protocols import ImageModel, LogprobModel, Model, ModelRequest, ModelResponse
from cycleprompt.prompts import PromptTemplates
from cycleprompt.results import StepRecord
from cycleprompt.sandbox.protocol import Sandbox
from cycleprompt.settings import Settings

StepCallback = Callable[[int, StepRecord[Any]], None]


class RequestOptions(TypedDict, total=False):
    """Fields of `ModelRequest`. `prefill` replaces the template's."""

    sample_index: int
    max_tokens: int
    prefill: str
    stop_sequences: tuple[str, ...]
    yes_no: bool
    schema: dict[str, Any] | None
    max_image_tiles: int


class RecordedModel(Model, ImageModel, LogprobModel, Protocol):
    """A model whose calls are recorded."""

    @property
    def can_compute_logprobs(self) -> bool: ...


class Measurer(Protocol):
    async def measure(self, model_name: str, request: ModelRequest) -> list[float]:
        """Return the values that a fixed local model, such as an embedding model, gives for `request`."""


@dataclass(frozen=True)
class RoleClient:
    """A model in one role, called by the name of a prompt template."""

    model: RecordedModel
    prompts: PromptTemplates

    @property
    def capabilities(self) -> ModelCapabilities:
        return self.model.capabilities

    @property
    def is_basic(self) -> bool:
        """Whether the model follows only short instructions. Templates receive this as `small`."""
        return self.capabilities.instruction_tier == "basic"

    async def generate(
        self, prompt_name: str, values: Mapping[str, Any], *images: EncodedImage, **options: Unpack[RequestOptions]
    ) -> ModelResponse:
        """Raise `UnusableResponseError` if the model refuses."""
        prompt, prefill = self.prompts.render(prompt_name, values)
        options.setdefault("prefill", prefill)
        return await self.model.generate(ModelRequest(prompt_name, prompt, images, **options))

    async def compute_logprobs(
        self,
        prompt_name: str,
        values: Mapping[str, Any],
        *images: EncodedImage,
        continuation: str,
        **options: Unpack[RequestOptions],
    ) -> list[float]:
        """Return the log-probability of each token of `continuation`. Requires `model.can_compute_logprobs`."""
        prompt, prefill = self.prompts.render(prompt_name, values)
        options.setdefault("prefill", prefill)
        request = ModelRequest(prompt_name, prompt, images, continuation=continuation, **options)
        return (await self.model.compute_logprobs(request)).values or []

    async def __call__(self, prompt: str, image: EncodedImage | None = None) -> str:
        """Return the complete response to a literal prompt."""
        response = await self.model.generate(ModelRequest("own", prompt, (image,) if image else ()))
        return response.require_complete_text("response").strip()


@dataclass
class PipelineContext:
    """One item's models, sandbox and loop.

    Attributes:
        roles: A client for each role in the pipeline's requirements.
        source_image: The image that `load_image` decoded. The result shows its thumbnail, even after a failure.
        steps: The steps that `run_loop` has produced, by index. A failed result shows them too.
    """

    settings: Settings
    prompts: PromptTemplates
    roles: Mapping[str, RoleClient]
    sandbox: Sandbox
    measurer: Measurer
    on_step: StepCallback | None = None
    source_image: EncodedImage | None = None
    steps: dict[int, StepRecord[Any]] = field(default_factory=dict)

    @property
    def forward(self) -> RoleClient:
        return self.roles["forward"]

    @property
    def backward(self) -> RoleClient:
        return self.roles["backward"]

    @property
    def discriminator(self) -> RoleClient:
        return self.roles["discriminator"]

    async def load_image(self, item: Item) -> EncodedImage:
        self.source_image = await asyncio.to_thread(decode_image, item.image_bytes)
        return self.source_image

    async def generate_image(self, prompt: str, sample_index: int = 0) -> EncodedImage:
        request = ModelRequest("draw", prompt, sample_index=sample_index)
        response = await self.roles["image"].model.generate_image(request)
        assert response.image
        return response.image

    async def run_loop(
        self, config: LoopConfig[OutputT, ReconstructionT], source: Any
    ) -> Trace[OutputT, ReconstructionT]:
        def record_step(index: int, step: Step[OutputT, ReconstructionT]) -> None:
            self.steps[index] = StepRecord.from_step(step)
            if self.on_step and config.max_cycles:
                self.on_step(index, self.steps[index])

        return await run_loop(config, source, record_step)
