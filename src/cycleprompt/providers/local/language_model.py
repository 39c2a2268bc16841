"""Running a transformers decoder on packed passes, with caches that this package manages."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import transformers

from cycleprompt.providers.local.architectures import get_attention_layer_indices
from cycleprompt.providers.local.decoding import DecodeBatch, DecodePass
from cycleprompt.providers.local.prefill import PrefillPass, Segment
from cycleprompt.providers.local.recurrent import adapt_recurrent_layers
from cycleprompt.providers.local.state import SequenceState

Key = TypeVar("Key")

ATTENTION_NAME = "cycleprompt_packed"


def _compute_attention(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> tuple[Any, None]:
    layer = options["cache_layers"][module.layer_idx]
    output = options["packed_pass"].compute_attention(
        layer, query[0], torch.cat([key, value]), options["scaling"], options.get("sliding_window")
    )
    return output, None


class LanguageModel:
    def __init__(self, model: Any) -> None:
        self._model, self._decoder, self._device = model, model.get_decoder(), model.device
        config = self._decoder.config
        transformers.AttentionInterface.register(ATTENTION_NAME, _compute_attention)
        self._decoder.set_attn_implementation(ATTENTION_NAME)
        adapt_recurrent_layers(self._decoder)
        self._cache_layers = {layer: index for index, layer in enumerate(get_attention_layer_indices(config))}
        self.is_recurrent = len(self._cache_layers) < config.num_hidden_layers
        self._has_multimodal_positions = hasattr(model.base_model, "get_rope_index")
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (len(self._cache_layers), 2, config.num_key_value_heads, 1, head_size)
        one_token = torch.empty(shape, dtype=model.dtype, device=self._device)
        self.bytes_per_token: int = one_token.nbytes
        self.empty_state = SequenceState(one_token[:, :, :, :0], next_position=0)

    def prefill(self, segments: Sequence[Segment]) -> tuple[Any, dict[Segment, SequenceState]]:
        """Return the requested hidden states, concatenated in the order of `segments`, and the requested states."""
        packed_pass = PrefillPass(segments, merge_segments=not self.is_recurrent)
        token_ids = torch.tensor(packed_pass.token_ids, device=self._device)
        images = [features for segment in packed_pass.indices for features in segment.images]
        inputs = self._embed_with_images(token_ids[None], images) if images else {"input_ids": token_ids[None]}
        hidden_states = self._run_decoder(packed_pass, packed_pass.build_positions(), inputs)
        output_indices = [
            index
            for segment in segments
            for index in packed_pass.indices[segment][len(segment.token_ids) - segment.output_count :]
        ]
        states = {segment: packed_pass.build_state(segment) for segment in segments if segment.keep_state}
        return hidden_states[output_indices], states

    def decode(self, batch: DecodeBatch[Key], token_ids: dict[Key, list[int]]) -> tuple[list[Key], Any]:
        """Read equally many tokens in each row. Return the rows' keys, and hidden states as rows x tokens x size."""
        token_count = len(next(iter(token_ids.values())))
        batch.reserve_tokens(token_count)
        rows = batch.rows
        input_ids = torch.tensor([token_ids[row.key] for row in rows], device=self._device).view(1, -1)
        positions = torch.tensor([[row.next_position] for row in rows]) + torch.arange(token_count)
        packed_pass = DecodePass(batch, token_count)
        hidden_states = self._run_decoder(packed_pass, positions.flatten().expand(3, -1), {"input_ids": input_ids})
        return [row.key for row in rows], hidden_states.unflatten(0, (len(rows), token_count))

    def compute_logits(self, hidden_states: Any) -> Any:
        return self._model.get_output_embeddings()(hidden_states)

    def _embed_with_images(self, token_ids: Any, images: Sequence[Any]) -> dict[str, Any]:
        is_image = token_ids == self._model.config.image_token_id
        embeddings = self._decoder.get_input_embeddings()(token_ids.masked_fill(is_image, 0))
        features, *deeper_features = torch.cat(list(images), dim=1).to(embeddings.dtype)
        embeddings[is_image] = features
        if not deeper_features:
            return {"inputs_embeds": embeddings}
        return {"inputs_embeds": embeddings, "visual_pos_masks": is_image, "deepstack_visual_embeds": deeper_features}

    def _run_decoder(self, packed_pass: PrefillPass | DecodePass, positions: Any, inputs: dict[str, Any]) -> Any:
        position_ids = positions[:, None] if self._has_multimodal_positions else positions[:1]
        output = self._decoder(
            **inputs,
            position_ids=position_ids.to(self._device),
            use_cache=False,
            packed_pass=packed_pass,
            cache_layers=self._cache_layers,
        )
        return output.last_hidden_state[0]
