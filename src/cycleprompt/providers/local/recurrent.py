"""Running recurrent layers (Qwen3.5's gated delta networks) on a pass that packs several sequences."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from cycleprompt.providers.local.state import RecurrentSpan


def adapt_recurrent_layers(decoder: Any) -> None:
    for index, layer in enumerate(decoder.layers):
        if hasattr(layer, "linear_attn"):
            layer.linear_attn.forward = partial(_run_layer, layer.linear_attn.forward, decoder.config, index)


def _run_layer(
    forward: Callable[..., Any], config: Any, layer_index: int, hidden_states: Any, packed_pass: Any, **_: Any
) -> Any:
    """Call the layer's own `forward` once for each sequence length, because padding would corrupt its state."""
    batches: dict[tuple[int, bool], list[RecurrentSpan]] = defaultdict(list)
    for span in packed_pass.recurrent_spans:
        batches[span.length, layer_index in span.before].append(span)
    output = torch.empty_like(hidden_states)
    for (length, has_state), spans in batches.items():
        cache = DynamicCache(config=config)
        if has_state:
            conv_states, recurrent_states = zip(*(span.before[layer_index] for span in spans), strict=True)
            cache.update_conv_state(torch.stack(conv_states), layer_index)
            cache.update_recurrent_state(torch.stack(recurrent_states), layer_index)
        indices = (torch.tensor([[span.start] for span in spans]) + torch.arange(length)).to(output.device)
        output[0, indices] = forward(hidden_states=hidden_states[0, indices], cache=cache)
        states = zip(spans, cache.get_conv_state(layer_index), cache.get_recurrent_state(layer_index), strict=True)
        for span, conv_state, recurrent_state in states:
            if span.after is not None:
                span.after[layer_index] = (conv_state.clone(), recurrent_state.clone())
    return output
