"""Text, vision and encoder-decoder models as chat models."""

from typing import Any

import transformers

from cycleprompt.errors import ItemError, SetupError, format_one_line
from cycleprompt.models.capabilities import MIN_ADVANCED_PARAMETERS, ModelCapabilities
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.providers.local.architectures import supports_shared_cache
from cycleprompt.providers.local.devices import compute_limits
from cycleprompt.providers.local.language_model import LanguageModel
from cycleprompt.providers.local.loading import get_shared_model, load_chat_weights, load_pretrained
from cycleprompt.providers.local.plain import PlainGenerator
from cycleprompt.providers.local.preprocessing import ImagePreprocessor
from cycleprompt.providers.local.sampling import Generation, Sampler
from cycleprompt.providers.local.scheduler import Scheduler
from cycleprompt.providers.local.templates import PromptFormatter
from cycleprompt.providers.local.vision import VisionEncoder
from cycleprompt.providers.local.worker import Engine, worker


def _select_loaders(config: Any) -> tuple[Any, Any]:
    """Return the classes that load the model's processor and its weights."""
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoProcessor, transformers.AutoModelForImageTextToText
    if config.is_encoder_decoder:
        return transformers.AutoTokenizer, transformers.AutoModelForSeq2SeqLM
    return transformers.AutoTokenizer, transformers.AutoModelForCausalLM


class LoadedModel:
    """One model's weights and the engine that runs them, shared by every role and run in the process."""

    def __init__(self, name: str, device: Any, dtype_name: str) -> None:
        config = load_pretrained(transformers.AutoConfig, name, trust_remote_code=False)
        processor_loader, model_loader = _select_loaders(config)
        processor = load_pretrained(processor_loader, name, trust_remote_code=False)
        self.module, parameter_count = load_chat_weights(model_loader, name, config, device, dtype_name)
        formatter = PromptFormatter(processor)
        self.capabilities = ModelCapabilities(
            images=processor is not formatter.tokenizer,
            multiple_images=formatter.accepts_parts,
            logprobs=True,
            json_schema=True,
            prefill=True,
            stop_sequences=True,
            instruction_tier="advanced" if parameter_count >= MIN_ADVANCED_PARAMETERS else "basic",
        )
        self.engine = self._create_engine(processor, formatter, parameter_count)

    def _create_engine(self, processor: Any, formatter: PromptFormatter, parameter_count: int) -> Engine:
        module, tokenizer = self.module, formatter.tokenizer
        context_length = getattr(module.config.get_text_config(), "max_position_embeddings", tokenizer.model_max_length)
        preprocessor, sampler = ImagePreprocessor(processor, formatter), Sampler(module, tokenizer)
        if not supports_shared_cache(module.config):
            return PlainGenerator(module, preprocessor, formatter, sampler, context_length).create_engine()
        limits = compute_limits(module.device, parameter_count)
        encoder = VisionEncoder(module, preprocessor, formatter, limits) if self.capabilities.images else None
        return Scheduler(LanguageModel(module), encoder, formatter, sampler, limits, context_length)


class LocalModel:
    def __init__(self, name: str, options: ProviderOptions) -> None:
        self.loaded = get_shared_model(LoadedModel, name, options)
        self.model_id = f"local:{name}"
        self.capabilities = self.loaded.capabilities
        self._sampling = options.sampling

    async def generate(self, request: ModelRequest) -> ModelResponse:
        return await self._submit(Generation.from_request(request, self._sampling))

    async def compute_logprobs(self, request: ModelRequest) -> ModelResponse:
        return await self._submit(Generation(request, max_tokens=0, is_scoring=True))

    async def _submit(self, generation: Generation) -> ModelResponse:
        image_count = len(generation.request.images)
        if image_count and not self.capabilities.images:
            raise SetupError(f"{self.model_id} reads only text. Name a vision model for images.")
        if image_count > 1 and not self.capabilities.multiple_images:
            raise SetupError(f"{self.model_id} accepts one image in a request, not {image_count}.")
        try:
            response: ModelResponse = await worker.submit(self.loaded.engine, generation)
        except (RuntimeError, ValueError, OSError, MemoryError) as error:
            raise ItemError(f"{self.model_id} failed: {format_one_line(error)}") from error
        return response
