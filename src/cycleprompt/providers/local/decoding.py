"""The batch of responses in progress. Rows join and leave it between any two steps."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from cycleprompt.providers.local.state import RecurrentSpan, RecurrentState, SequenceState

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class Row(Generic[Key]):
    key: Key
    length: int
    next_position: int
    recurrent: RecurrentState


class Block(Generic[Key]):
    """Rows of similar length, whose cache is one tensor of layers x 2 x slots x heads x `capacity` x head size."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.rows: list[Row[Key]] = []
        self.kv_cache: Any = None

    def add_rows(self, entries: Sequence[tuple[Row[Key], Any]]) -> None:
        row_count = len(self.rows) + len(entries)
        if self.kv_cache is None or row_count > self.kv_cache.shape[2]:
            self._resize(row_count, like=entries[0][1])
        for row, kv_cache in entries:
            slot = self.kv_cache[:, :, len(self.rows)]
            slot[..., : row.length, :] = kv_cache
            slot[..., row.length :, :] = 0  # masking does not remove a NaN
            self.rows.append(row)

    def remove_rows(self, keys: set[Key]) -> None:
        for index in reversed(range(len(self.rows))):
            if self.rows[index].key in keys:
                last_row = self.rows.pop()
                if index < len(self.rows):
                    self.rows[index] = last_row
                    self.kv_cache[:, :, index] = self.kv_cache[:, :, len(self.rows)]
        if 0 < len(self.rows) < self.kv_cache.shape[2] // 2:
            self._resize(len(self.rows), like=self.kv_cache[:, :, 0])

    def _resize(self, row_count: int, like: Any) -> None:
        layer_count, _, head_count, _, head_size = like.shape
        slot_count = row_count + 1 + row_count // 8
        resized = like.new_empty(layer_count, 2, slot_count, head_count, self.capacity, head_size)
        if self.rows:
            resized[:, :, : len(self.rows)] = self.kv_cache[:, :, : len(self.rows)]
        self.kv_cache = resized


class DecodeBatch(Generic[Key]):
    def __init__(self, block_tokens: int) -> None:
        self._block_tokens = block_tokens
        self.blocks: dict[int, Block[Key]] = {}

    @property
    def rows(self) -> list[Row[Key]]:
        return [row for block in self.blocks.values() for row in block.rows]

    def add_rows(self, states: dict[Key, SequenceState]) -> None:
        rows = [Row(key, state.length, state.next_position, state.recurrent) for key, state in states.items()]
        self._insert_rows([(row, states[row.key].kv_cache) for row in rows])

    def remove_rows(self, keys: set[Key]) -> None:
        for block in self.blocks.values():
            block.remove_rows(keys)
        self.blocks = {capacity: block for capacity, block in self.blocks.items() if block.rows}

    def advance_rows(self, token_counts: dict[Key, int]) -> None:
        """Keep this many of each row's tokens from the last pass. The next pass overwrites the others."""
        for row in self.rows:
            row.length += token_counts[row.key]
            row.next_position += token_counts[row.key]

    def reserve_tokens(self, token_count: int) -> None:
        """Move each row that has no room for `token_count` more tokens to a larger block."""
        for block in list(self.blocks.values()):
            full = [(row, index) for index, row in enumerate(block.rows) if row.length + token_count > block.capacity]
            if full:
                entries = [(row, block.kv_cache[:, :, index, :, : row.length]) for row, index in full]
                self._insert_rows(entries, token_count)
                block.remove_rows({row.key for row, _ in full})
            if not block.rows:
                del self.blocks[block.capacity]

    def _insert_rows(self, entries: Sequence[tuple[Row[Key], Any]], spare_tokens: int = 1) -> None:
        by_capacity = defaultdict(list)
        for row, kv_cache in entries:
            capacity = math.ceil((row.length + spare_tokens) / self._block_tokens) * self._block_tokens
            by_capacity[capacity].append((row, kv_cache))
        for capacity, group in by_capacity.items():
            self.blocks.setdefault(capacity, Block(capacity)).add_rows(group)


class BlockAttention:
    """Attention for `token_count` new tokens in each row of a block."""

    def __init__(self, block: Block[Any], token_count: int) -> None:
        used_length = max(row.length for row in block.rows) + token_count
        self._kv_cache = block.kv_cache[:, :, : len(block.rows), :, :used_length]
        device = self._kv_cache.device
        self._depths = torch.tensor([range(row.length, row.length + token_count) for row in block.rows], device=device)
        self._row_indices = torch.arange(len(block.rows), device=device)[:, None]
        self._distances = self._depths[:, None, :, None] - torch.arange(used_length, device=device)
        self._masks: dict[int | None, Any] = {}

    def compute(self, layer: int, query: Any, key_value: Any, window: int | None) -> Any:
        """`query` is scaled. It is rows x key heads x (query heads for each key head x tokens) x head size."""
        kv_cache = self._kv_cache[layer]
        kv_cache[:, self._row_indices, :, self._depths] = key_value
        keys, values = kv_cache.unbind()
        if window not in self._masks:
            hidden = (self._distances < 0) | (self._distances >= (window or keys.shape[2]))
            hidden = hidden.repeat(1, 1, query.shape[2] // hidden.shape[2], 1)
            self._masks[window] = query.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        if query.device.type == "cpu":  # plain products are faster than the fused kernel for so few queries
            return (query @ keys.mT).add_(self._masks[window]).softmax(-1) @ values
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values, self._masks[window], scale=1.0)


class DecodePass:
    """A forward pass over `token_count` tokens for each row of `batch`, packed into one sequence."""

    def __init__(self, batch: DecodeBatch[Any], token_count: int) -> None:
        self._blocks = [BlockAttention(block, token_count) for block in batch.blocks.values()]
        self._sizes = [len(block.rows) for block in batch.blocks.values()]
        self.recurrent_spans = [
            RecurrentSpan(index * token_count, token_count, row.recurrent, row.recurrent)
            for index, row in enumerate(batch.rows)
        ]

    def compute_attention(self, layer: int, query: Any, key_value: Any, scale: float, window: int | None) -> Any:
        head_count, _, head_size = query.shape
        row_count, key_head_count = sum(self._sizes), key_value.shape[1]
        by_row = (query * scale).view(head_count, row_count, -1, head_size).transpose(0, 1)
        queries = by_row.reshape(row_count, key_head_count, -1, head_size).split_with_sizes(self._sizes)
        key_values = key_value.permute(2, 0, 1, 3).unflatten(0, (row_count, -1)).split_with_sizes(self._sizes)
        parts = zip(self._blocks, queries, key_values, strict=True)
        output = torch.cat([block.compute(layer, block_query, new, window) for block, block_query, new in parts])
        return output.reshape(by_row.shape).transpose(1, 2).reshape(1, -1, head_count, head_size)
