"""What a model can do. Pipelines choose their requests by capabilities, never by a model's name."""

from dataclasses import dataclass
from typing import Literal

InstructionTier = Literal["basic", "advanced"]
MIN_ADVANCED_PARAMETERS = 1_000_000_000


@dataclass(frozen=True)
class ModelCapabilities:
    """The request fields that a model honours. It ignores the others.

    Attributes:
        images: It accepts an image in a request.
        multiple_images: It accepts several images in one request.
        logprobs: It answers a `yes_no` request with `p_yes`.
        json_schema: It constrains its response to `schema`.
        prefill: It continues `prefill`.
        stop_sequences: It stops at any of `stop_sequences`.
        instruction_tier: A `basic` model follows one short instruction. An `advanced` model follows a long one
            and writes JSON on request.
    """

    images: bool = True
    multiple_images: bool = False
    logprobs: bool = False
    json_schema: bool = False
    prefill: bool = False
    stop_sequences: bool = False
    instruction_tier: InstructionTier = "advanced"


CAPABILITY_FLAGS = tuple(name for name, value in vars(ModelCapabilities()).items() if isinstance(value, bool))
