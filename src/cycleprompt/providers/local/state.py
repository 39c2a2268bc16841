"""What the language model keeps of the tokens that it has read."""

from dataclasses import dataclass, field
from typing import Any

RecurrentState = dict[int, tuple[Any, Any]]  # the convolution and recurrent states, by layer index


@dataclass(eq=False)
class SequenceState:
    """The state after some tokens.

    Attributes:
        kv_cache: A tensor of attention layers x (keys, values) x heads x tokens x head size.
        next_position: The rotary position of the next token. An image can advance it by less than its token count.
    """

    kv_cache: Any
    next_position: int
    recurrent: RecurrentState = field(default_factory=dict)

    @property
    def length(self) -> int:
        return int(self.kv_cache.shape[-2])

    @property
    def recurrent_bytes(self) -> int:
        return sum(tensor.nbytes for pair in self.recurrent.values() for tensor in pair)

    @property
    def total_bytes(self) -> int:
        return int(self.kv_cache.nbytes) + self.recurrent_bytes


@dataclass(frozen=True)
class RecurrentSpan:
    """One sequence's tokens in a packed pass. Each recurrent layer reads `before`, and writes `after` if given."""

    start: int
    length: int
    before: RecurrentState
    after: RecurrentState | None
