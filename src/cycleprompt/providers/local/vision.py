"""Preparing the image prefix of a prompt, and encoding each image once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from cachetools import LRUCache

from cycleprompt.images import EncodedImage
from cycleprompt.providers.local.devices import Limits
from cycleprompt.providers.local.preprocessing import ImagePreprocessor
from cycleprompt.providers.local.templates import PromptFormatter
from cycleprompt.providers.local.window_attention import enable_window_batching

FeatureKey = tuple[str, int]  # an image's digest and its maximum number of tiles


@dataclass(frozen=True)
class Pixels:
    """One image's input to the encoder. `values` has a row for each tile or, if there is a `grid`, each patch."""

    key: FeatureKey
    values: Any
    grid: Any
    token_count: int


@dataclass(frozen=True)
class PreparedPrefix:
    """The start of a prompt, through its images. See `Segment` and `split_after_last_special_token`."""

    token_ids: list[int]
    boundary: str
    pixels: list[Pixels]
    positions: Any
    bidirectional: Any


class VisionEncoder:
    def __init__(self, model: Any, preprocessor: ImagePreprocessor, formatter: PromptFormatter, limits: Limits) -> None:
        self._model, self._preprocessor, self._formatter = model, preprocessor, formatter
        self._max_bytes = limits.encoder_bytes
        self._features: LRUCache[FeatureKey, Any] = LRUCache(limits.feature_bytes, lambda tensor: tensor.nbytes)
        if hasattr(model.base_model, "visual"):
            enable_window_batching(model)

    def prepare_prefix(self, images: Sequence[EncodedImage], max_tiles: int) -> PreparedPrefix:
        """Run the processor. This does not use the device, so any thread can call it."""
        inputs = self._process_images(images, max_tiles)
        token_ids, boundary = self._formatter.split_after_last_special_token(inputs["input_ids"][0].tolist())
        separate = [inputs] if len(images) == 1 else [self._process_images([image], max_tiles) for image in images]
        pixels = [self._get_pixels((image.digest, max_tiles), own) for image, own in zip(images, separate, strict=True)]
        positions = bidirectional = None
        ids = torch.tensor([token_ids])
        is_image = ids == self._model.config.image_token_id
        if "image_grid_thw" in inputs:
            get_positions = self._model.base_model.get_rope_index
            positions = get_positions(ids, is_image.int(), image_grid_thw=inputs["image_grid_thw"])[0][:, 0]
        if self._model.config.model_type == "gemma3":
            bidirectional = is_image[0].numpy()
        return PreparedPrefix(token_ids, boundary, pixels, positions, bidirectional)

    def _process_images(self, images: Sequence[EncodedImage], max_tiles: int) -> Any:
        return self._preprocessor.process(self._formatter.render_image_prefix(len(images)), images, max_tiles)

    def _get_pixels(self, key: FeatureKey, inputs: Any) -> Pixels:
        values = inputs["pixel_values"]
        if values.ndim == 5:  # Idefics3 takes prompts x tiles; with one tile in each prompt, any images can be batched
            values = values.transpose(0, 1)
        token_count = int((inputs["input_ids"] == self._model.config.image_token_id).sum())
        return Pixels(key, values, inputs.get("image_grid_thw"), token_count)

    def encode_images(self, images: Sequence[Pixels]) -> dict[FeatureKey, Any]:
        """Return each image's features, as a tensor of levels x tokens x hidden size."""
        features = {image.key: self._features[image.key] for image in images if image.key in self._features}
        missing = list({image.key: image for image in images if image.key not in features}.values())
        if missing:
            parts = self._run_encoder(missing).split([image.token_count for image in missing], dim=1)
            for image, part in zip(missing, parts, strict=True):
                features[image.key] = part.clone()
                if part.nbytes <= self._features.maxsize:
                    self._features[image.key] = features[image.key]
        return features

    def _run_encoder(self, images: Sequence[Pixels]) -> Any:
        model = self._model
        values = torch.cat([image.values.to(model.device) for image in images]).to(model.dtype)
        if images[0].grid is not None:
            return self._encode_batch(values, image_grid_thw=torch.cat([image.grid for image in images]))
        batches = values.split(max(1, self._max_bytes // values[0].nbytes))
        return torch.cat([self._encode_batch(batch) for batch in batches], dim=1)

    def _encode_batch(self, values: Any, **tensors: Any) -> Any:
        tensors = {name: tensor.to(values.device) for name, tensor in tensors.items()}
        output = self._model.base_model.get_image_features(pixel_values=values, return_dict=True, **tensors)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return torch.stack([torch.cat([part.flatten(0, -2) for part in level]) for level in levels])
