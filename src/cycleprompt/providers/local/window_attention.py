"""Attention for Qwen's vision encoders, which pack windows and images into one sequence.

With transformers' default attention, every layer makes one call for each window. This makes one for each window length.
"""

from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import Any

import torch
import transformers

# The encoders pass the windows' boundaries only to an implementation that has "flash" in its name.
ATTENTION_NAME = "cycleprompt_flash_windows"


def enable_window_batching(model: Any) -> None:
    transformers.AttentionInterface.register(ATTENTION_NAME, _compute_attention)
    model.base_model.visual.config._attn_implementation = ATTENTION_NAME


@lru_cache(maxsize=2)  # a pass has one tensor for its windows and one for its images, hashed by identity
def _group_windows(boundaries: Any) -> list[Any]:
    """Return, for each window length, the token indices of those windows as windows x length."""
    starts_by_length = defaultdict(list)
    for start, end in pairwise(boundaries.tolist()):
        starts_by_length[end - start].append([start])
    groups = [torch.tensor(starts) + torch.arange(length) for length, starts in starts_by_length.items()]
    return [indices.to(boundaries.device) for indices in groups]


def _compute_attention(module: Any, query: Any, key: Any, value: Any, **options: Any) -> tuple[Any, None]:
    inputs = [tensor[0].transpose(0, 1) for tensor in (query, key, value)]
    output = torch.empty_like(inputs[0])
    for indices in _group_windows(options["cu_seq_lens_q"]):
        windows = [tensor[indices].transpose(1, 2) for tensor in inputs]
        attended = torch.nn.functional.scaled_dot_product_attention(*windows, scale=options["scaling"])
        output[indices] = attended.transpose(1, 2)
    return output[None], None
