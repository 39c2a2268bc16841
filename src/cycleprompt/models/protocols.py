"""The model protocols, with their request and response types."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from cycleprompt.errors import UnusableResponseError
from cycleprompt.images import EncodedImage
from cycleprompt.models.capabilities import ModelCapabilities

SAMPLE_TEMPERATURE = 0.8
MIN_ANSWER_PROBABILITY = 0.05


@dataclass(frozen=True)
class ModelRequest:
    """One request. A model ignores the fields that its capabilities do not list.

    Attributes:
        prompt_name: The name of the prompt template.
        prompt: The rendered prompt. The images and its first paragraph form the prefix that caches share.
        images: Images that precede the prompt.
        sample_index: Above 0, the response is an independent random sample.
        max_tokens: The length limit for a model that does not reason.
        prefill: The start of the response. `ModelResponse.text` includes it.
        stop_sequences: Each ends the response and is excluded from it.
        yes_no: Return `p_yes` from the first token's probabilities.
        schema: A JSON schema for the response.
        max_image_tiles: The maximum number of tiles for each image, where the caller controls a model's tiling.
        continuation: For `compute_logprobs`, the response whose tokens are scored.
    """

    prompt_name: str
    prompt: str
    images: tuple[EncodedImage, ...] = ()
    sample_index: int = 0
    max_tokens: int = 512
    prefill: str = ""
    stop_sequences: tuple[str, ...] = ()
    yes_no: bool = False
    schema: dict[str, Any] | None = None
    max_image_tiles: int = 1
    continuation: str = ""


@dataclass(frozen=True)
class ModelResponse:
    """One response.

    Attributes:
        truncated: The response ended at the length limit.
        refusal: Why the model did not answer.
        error: Why a response that was paid for is invalid. It fails the item, and is not replayed.
        p_yes: P(yes) / (P(yes) + P(no)), for a `yes_no` request.
        p_answer: P(yes) + P(no), for a `yes_no` request.
        confidence: For a short response, the probability of its least likely token.
        image: The result of `generate_image`.
        values: Token log-probabilities from `compute_logprobs`, or the result of a measurement.
        input_tokens: All prompt tokens, including `cached_tokens` and `cache_write_tokens`.
        output_tokens: All generated tokens, including reasoning.
        billed_cost: The cost in US dollars, if the service reports it.
    """

    text: str = ""
    truncated: bool = False
    refusal: str = ""
    p_yes: float | None = None
    p_answer: float | None = None
    confidence: float | None = None
    image: EncodedImage | None = None
    values: list[float] | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    billed_cost: float | None = None
    error: str = ""

    @property
    def evades_question(self) -> bool:
        """Whether both answers to a `yes_no` request are so improbable that `p_yes` means nothing."""
        return self.p_answer is not None and self.p_answer < MIN_ANSWER_PROBABILITY

    def require_complete_text(self, description: str) -> str:
        """Return `text`, or raise `UnusableResponseError` if it is truncated or empty."""
        if self.truncated:
            raise UnusableResponseError(f"the {description} was cut at the length limit; increase `max_tokens`")
        if not self.text.strip():
            raise UnusableResponseError(f"the {description} was empty")
        return self.text


@dataclass(frozen=True)
class SamplingOptions:
    """The user's sampling settings. None selects the model's default."""

    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None


@runtime_checkable
class Model(Protocol):
    """A chat model. Any role accepts an instance in place of a name."""

    @property
    def model_id(self) -> str:
        """Identifies the model in call keys and prices. Change it when the model's behaviour changes."""

    @property
    def capabilities(self) -> ModelCapabilities: ...

    async def generate(self, request: ModelRequest) -> ModelResponse: ...


@runtime_checkable
class ImageModel(Protocol):
    """A text-to-image model."""

    @property
    def model_id(self) -> str: ...

    async def generate_image(self, request: ModelRequest) -> ModelResponse: ...


@runtime_checkable
class LogprobModel(Protocol):
    """A model that can score a given response."""

    async def compute_logprobs(self, request: ModelRequest) -> ModelResponse:
        """Return the log-probability of each token of `request.continuation` in `values`."""
