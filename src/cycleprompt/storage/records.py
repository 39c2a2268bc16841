"""The stored form of results and calls. A change to a field here is a change of format, and needs a migration."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from cycleprompt.models.protocols import ModelResponse
from cycleprompt.results import Provenance, Result, Status, StepRecord, Usage


@dataclass(frozen=True)
class CallMetadata:
    """One call, as the record and the budget know it.

    Attributes:
        images: The digests of the request's images, separated by spaces.
        address: The service's base URL. Empty for a model in this process.
        max_cost: The amount to reserve. None if the price is unknown.
        format_1_key: The key under which format 1 recorded the same call.
    """

    key: str
    job: str
    item: str
    role: str
    model: str
    prompt_name: str
    prompt: str
    images: str | None = None
    address: str = ""
    max_cost: float | None = 0.0
    format_1_key: str | None = None


class StoredResponse(BaseModel):
    text: str = ""
    truncated: bool = False
    refusal: str = ""
    p_yes: float | None = None
    p_answer: float | None = None
    confidence: float | None = None
    image: Any = None
    values: list[float] | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    def to_response(self) -> ModelResponse:
        return ModelResponse(**vars(self))


class StoredUsage(BaseModel):
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float


class StoredStep(BaseModel):
    output: Any
    reconstruction: Any
    consistent: bool | None
    score: float | None
    hint: str
    evidence: Any

    def to_step_record(self) -> StepRecord[Any]:
        return StepRecord(**vars(self))


class StoredResult(BaseModel):
    """The part of a result that depends only on the item's content. Its id, origin and edits are the item's."""

    status: Status
    output: Any
    consistent: bool | None
    score: float | None
    stop: str | None
    cycles: int
    error: str | None
    note: str
    provenance: Provenance = "model"
    chosen: int
    source: Any
    details: dict[str, Any]
    usage: StoredUsage
    seconds: float

    @classmethod
    def from_result(cls, result: Result[Any]) -> Self:
        return cls.model_validate(result, from_attributes=True)

    def to_result(self, **item_fields: Any) -> Result[Any]:
        fields: dict[str, Any] = {**vars(self), "usage": Usage(**vars(self.usage)), **item_fields}
        return Result(**fields)
