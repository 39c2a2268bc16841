"""A forward pass over several prompts, packed into one sequence without padding.

Prompts that continue the same state are merged into a trie, so a start that they share is read once.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from cycleprompt.providers.local.state import RecurrentSpan, RecurrentState, SequenceState
from cycleprompt.providers.local.templates import count_common_tokens

# Attention within a trie is quadratic, so a full trie accepts only prompts that share many tokens with it.
FULL_TRIE_TOKENS = 256
MANY_SHARED_TOKENS = 32


@dataclass(eq=False)
class Segment:
    """Tokens that continue `parent`.

    Attributes:
        keep_state: Return the state after the tokens.
        output_count: Return the hidden states of this many final tokens.
        images: The features that replace the image tokens, each a tensor of levels x tokens x hidden size.
        positions: Multimodal rotary positions, as 3 x tokens, where they are not consecutive.
        bidirectional: For each token, whether it attends to the later tokens of its image.
    """

    token_ids: list[int]
    parent: SequenceState
    keep_state: bool = True
    output_count: int = 0
    images: Sequence[Any] = ()
    positions: Any = None
    bidirectional: Any = None


@dataclass(eq=False)
class Trie:
    """The tokens from index `start` of a pass. `paths` has the indices of each segment's tokens, from `start`."""

    parent: SequenceState
    start: int
    depths: list[int] = field(default_factory=list)
    paths: dict[Segment, list[int]] = field(default_factory=dict)
    _masks: dict[int | None, Any] = field(default_factory=dict)

    def get_mask(self, window: int | None, like: Any) -> Any:
        """Return the additive attention mask, or None if it is the causal mask."""
        if window not in self._masks:
            visible = self._build_visibility(window)
            self._masks[window] = None
            if visible is not None:
                hidden = torch.from_numpy(~visible).to(like.device)
                self._masks[window] = like.new_zeros(visible.shape).masked_fill_(hidden, -torch.inf)
        return self._masks[window]

    def _build_visibility(self, window: int | None) -> Any:
        size, parent_length = len(self.depths), self.parent.length
        bidirectional = next(iter(self.paths)).bidirectional
        if len(self.paths) == 1 and not parent_length and bidirectional is None and size <= (window or size):
            return None
        among_new = np.zeros((size, size), dtype=bool)
        for path in self.paths.values():
            among_new[np.ix_(path, path)] = np.tri(len(path), dtype=bool)
        if bidirectional is not None:
            image_numbers = np.cumsum(~bidirectional)
            among_new |= np.equal.outer(image_numbers, image_numbers) & np.outer(bidirectional, bidirectional)
        visible = np.hstack([np.ones((size, parent_length), dtype=bool), among_new])
        if window:
            key_depths = np.concatenate([np.arange(-parent_length, 0), self.depths])
            visible &= np.subtract.outer(self.depths, key_depths) < window
        return visible


class PrefillPass:
    def __init__(self, segments: Sequence[Segment], merge_segments: bool) -> None:
        self.token_ids: list[int] = []
        self.tries: list[Trie] = []
        siblings: dict[object, list[Segment]] = defaultdict(list)
        for segment in segments:
            siblings[segment.parent if merge_segments and not segment.images else segment].append(segment)
        for group in siblings.values():
            self._add_siblings(sorted(group, key=lambda segment: segment.token_ids))
        self.indices = {
            segment: [trie.start + index for index in path]
            for trie in self.tries
            for segment, path in trie.paths.items()
        }
        self._recurrent: dict[Segment, RecurrentState] = {segment: {} for segment in segments if segment.keep_state}
        self.recurrent_spans = [
            RecurrentSpan(indices[0], len(indices), segment.parent.recurrent, self._recurrent.get(segment))
            for segment, indices in self.indices.items()
        ]
        template = segments[0].parent.kv_cache
        stored_count = len(self.token_ids) if self._recurrent else 0
        self._kv_cache = template.new_empty(*template.shape[:3], stored_count, template.shape[-1])

    def _add_siblings(self, segments: Sequence[Segment]) -> None:
        trie, previous_ids, path = None, list[int](), list[int]()
        for segment in segments:
            shared = count_common_tokens(previous_ids, segment.token_ids)
            if trie is None or (len(trie.depths) >= FULL_TRIE_TOKENS and shared < MANY_SHARED_TOKENS):
                trie, shared = Trie(segment.parent, len(self.token_ids)), 0
                self.tries.append(trie)
            new_ids = segment.token_ids[shared:]
            trie.paths[segment] = path = [*path[:shared], *range(len(trie.depths), len(trie.depths) + len(new_ids))]
            trie.depths += range(shared, len(segment.token_ids))
            self.token_ids += new_ids
            previous_ids = segment.token_ids

    def build_positions(self) -> Any:
        """Return rotary positions as 3 x tokens. The three rows differ only within images."""
        consecutive = [trie.parent.next_position + depth for trie in self.tries for depth in trie.depths]
        positions = torch.tensor(consecutive).repeat(3, 1)
        for segment, indices in self.indices.items():
            if segment.positions is not None:
                positions[:, indices] = segment.positions
        return positions

    def compute_attention(self, layer: int, query: Any, key_value: Any, scale: float, window: int | None) -> Any:
        """`query` is heads x tokens x head size, and `key_value` is 2 x key heads x tokens x head size."""
        if self._recurrent:
            self._kv_cache[layer] = key_value
        outputs = []
        for trie in self.tries:
            span = slice(trie.start, trie.start + len(trie.depths))
            joined = torch.cat([trie.parent.kv_cache[layer], key_value[:, :, span]], dim=2)
            keys, values = joined.repeat_interleave(len(query) // joined.shape[1], dim=1).split(1)
            mask = trie.get_mask(window, query)
            output = torch.nn.functional.scaled_dot_product_attention(
                query[None, :, span], keys, values, mask, is_causal=mask is None, scale=scale
            )
            outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1)

    def build_state(self, segment: Segment) -> SequenceState:
        parent = segment.parent
        kv_cache = torch.cat([parent.kv_cache, self._kv_cache[:, :, :, self.indices[segment]]], dim=3)
        advance = len(segment.token_ids) if segment.positions is None else int(segment.positions.max()) + 1
        return SequenceState(kv_cache, parent.next_position + advance, self._recurrent[segment])
