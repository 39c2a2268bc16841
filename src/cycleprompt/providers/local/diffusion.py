"""Text-to-image models on diffusers."""

import inspect
import re
import zlib
from collections.abc import Sequence
from typing import Any

import diffusers
import torch

from cycleprompt.errors import ItemError, SetupError, UnusableResponseError, format_one_line
from cycleprompt.images import GENERATED_SIDE, EncodedImage
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.providers.local.devices import select_float_type
from cycleprompt.providers.local.loading import get_shared_model, load_pretrained
from cycleprompt.providers.local.worker import BatchEngine, worker

# A distilled checkpoint is usually marked only by its name. The first matching pattern gives its number of steps.
DISTILLED_STEPS = {r"z-image-turbo": 8, r"sd(xl)?-turbo|sdxs": 1, r"turbo|schnell|lightning|hyper-?sd|lcm|dmd2?": 4}


def select_distilled_steps(name: str, pipeline: Any) -> int | None:
    """Return the number of steps that a distilled model needs, or None if the model is not distilled."""
    base_name = re.sub(r"[_ .]", "-", name.rstrip("/").rpartition("/")[2].lower())
    for pattern, steps in DISTILLED_STEPS.items():
        if re.search(rf"\b({pattern})\b", base_name):
            stated = re.search(r"\b([1-9]\d?)-?steps?\b", base_name)
            return int(stated[1]) if stated else steps
    is_distilled = pipeline.config.get("is_distilled") or isinstance(pipeline.scheduler, diffusers.LCMScheduler)
    return 4 if is_distilled else None


class LoadedPipeline:
    def __init__(self, name: str, device: Any, dtype_name: str) -> None:
        options: dict[str, Any] = {"dtype": select_float_type(dtype_name, device)}
        if device.type == "cuda" and device.index == torch.cuda.current_device():
            options["device_map"] = "cuda"
        self.pipeline = load_pretrained(diffusers.AutoPipelineForText2Image, name, **options)
        if "device_map" not in options:
            self.pipeline.to(device)
        self.pipeline.set_progress_bar_config(disable=True)
        self.parameters = inspect.signature(self.pipeline.__call__).parameters
        self.engine = BatchEngine(self._generate_images)
        self._name = name

    def _generate_images(self, batch: Sequence[tuple[str, int, dict[str, Any]]]) -> list[ModelResponse]:
        ((text, seed, options),) = batch
        result = self.pipeline(**self._encode_text(text), **options, generator=torch.Generator().manual_seed(seed))
        if any(getattr(result, "nsfw_content_detected", None) or ()):
            raise UnusableResponseError("the image model's safety checker removed the image")
        return [ModelResponse(image=EncodedImage.from_image(result.images[0], GENERATED_SIDE))]

    def _encode_text(self, text: str) -> dict[str, Any]:
        """Return arguments with which the pipeline reads all of `text`. By default, it would truncate it."""
        components = sorted(self.pipeline.components.items())
        tokenizer = [part for name, part in components if name.startswith("tokenizer") and part is not None][-1]
        length = self.parameters.get("max_sequence_length")
        max_tokens = length.default if length and length.default else tokenizer.model_max_length
        token_count = len(tokenizer.encode(text, verbose=False))
        if token_count <= max_tokens:
            return {"prompt": text}
        if not isinstance(self.pipeline, diffusers.StableDiffusionPipeline | diffusers.StableDiffusionXLPipeline):
            raise UnusableResponseError(
                f"the text has {token_count} tokens, and local:{self._name} reads {max_tokens}; set `token_limit`"
            )
        # Cross-attention accepts any length, so the text is encoded in chunks, which are concatenated.
        chunks = self._split_text(text, tokenizer, max_tokens)
        positive, negative, *pooled = self.pipeline.encode_prompt(
            chunks, device=self.pipeline.device, num_images_per_prompt=1, do_classifier_free_guidance=True
        )
        inputs = {"prompt_embeds": positive.flatten(0, 1)[None], "negative_prompt_embeds": negative.flatten(0, 1)[None]}
        if pooled:
            inputs |= {"pooled_prompt_embeds": pooled[0][:1], "negative_pooled_prompt_embeds": pooled[1][:1]}
        return inputs

    def _split_text(self, text: str, tokenizer: Any, max_tokens: int) -> list[str]:
        chunks = [""]
        for word in text.split():
            if len(tokenizer.encode(extended := f"{chunks[-1]} {word}", verbose=False)) <= max_tokens:
                chunks[-1] = extended
            elif len(tokenizer.encode(word, verbose=False)) <= max_tokens:
                chunks.append(word)
            else:
                raise UnusableResponseError(
                    f"one word of the text is longer than the {max_tokens} tokens that local:{self._name} reads"
                )
        return chunks


class DiffusionModel:
    def __init__(self, name: str, options: ProviderOptions) -> None:
        self.loaded = get_shared_model(LoadedPipeline, name, options)
        self.model_id = f"local:{name}"
        self._seed = options.sampling.seed
        self._options: dict[str, Any] = {}
        if steps := select_distilled_steps(name, self.loaded.pipeline):
            self._options["num_inference_steps"] = steps
            # A latent consistency model takes the guidance scale as an input, and needs its default.
            has_guidance_input = getattr(self.loaded.pipeline, "unet", None) is not None and (
                self.loaded.pipeline.unet.config.get("time_cond_proj_dim")
            )
            if "guidance_scale" in self.loaded.parameters and not has_guidance_input:
                self._options["guidance_scale"] = 0.0
        if options.image_steps is not None:
            self._options["num_inference_steps"] = options.image_steps
        if options.image_guidance is not None:
            if "guidance_scale" not in self.loaded.parameters:
                raise SetupError(f"{self.model_id} has no guidance scale. Remove `image_guidance`.")
            self._options["guidance_scale"] = options.image_guidance

    async def generate_image(self, request: ModelRequest) -> ModelResponse:
        seed = zlib.crc32(f"{self._seed} {request.sample_index} {request.prompt}".encode())
        try:
            response: ModelResponse = await worker.submit(self.loaded.engine, (request.prompt, seed, self._options))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise ItemError(f"{self.model_id} failed: {format_one_line(error)}") from error
        return response
