"""What the library returns for one item."""

import dataclasses
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from cycleprompt.images import EncodedImage
from cycleprompt.items import Origin
from cycleprompt.loop import Step

OutputT_co = TypeVar("OutputT_co", covariant=True)

Status = Literal["ok", "failed"]
Provenance = Literal["model", "user", "review"]
Decision = Literal["accepted", "rejected"]

SUMMARY_FIELDS = ("id", "status", "output", "consistent", "score", "stop", "cycles", "calls", "error", "note")
MAX_NOTEBOOK_RESULTS = 20


@dataclass(frozen=True)
class Usage:
    """The resources that model calls used.

    Attributes:
        cost: In US dollars. None if the price of any call is unknown.
        seconds: Concurrent calls share the elapsed time, so the sum over all calls is wall-clock time.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.seconds + other.seconds,
        )


@dataclass(frozen=True)
class StepRecord(Generic[OutputT_co]):
    """One step of the loop, as JSON values and images."""

    output: OutputT_co
    reconstruction: Any = None
    consistent: bool | None = None
    score: float | None = None
    hint: str = ""
    evidence: Any = None

    @staticmethod
    def from_step(step: Step[Any, Any]) -> "StepRecord[Any]":
        output, reconstruction, verdict = to_json_value(step.output), to_json_value(step.reconstruction), step.verdict
        if verdict is None:
            return StepRecord(output, reconstruction)
        evidence = to_json_value(verdict.evidence)
        return StepRecord(output, reconstruction, verdict.consistent, verdict.score, verdict.hint, evidence)


@dataclass(frozen=True, kw_only=True)
class Result(Generic[OutputT_co]):
    """The outcome of one item.

    Attributes:
        output: The chosen output, or the user's text where there is one. None if the item failed.
        consistent: The discriminator's verdict on `output`. None if it gave none.
        score: The discriminator's score for `output`, from 0 to 1.
        stop: Why the loop ended.
        cycles: The number of iterations that reached a verdict.
        error: Why the item failed.
        note: Why a step could not be done.
        chosen: The index in `steps` of the step that the pipeline chose.
        source: The source text, or a thumbnail of the source image.
        details: The pipeline's own fields, such as `claims`.
        origin: The present location of the source.
        source_digest: The SHA-256 of the source for which a stored result was made.
        provenance: Who wrote `output`: the `model`, the `user` in a file, or the user in `review`.
        decision: The reviewer's decision.
    """

    id: str
    output: OutputT_co
    status: Status = "ok"
    consistent: bool | None = None
    score: float | None = None
    stop: str | None = None
    cycles: int = 0
    error: str | None = None
    note: str = ""
    chosen: int = 0
    source: str | EncodedImage | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    steps: Sequence[StepRecord[OutputT_co]] = field(default_factory=list, repr=False)
    origin: Origin | None = None
    source_digest: str | None = field(default=None, repr=False, compare=False)
    provenance: Provenance = "model"
    decision: Decision | None = None

    @staticmethod
    def from_error(item_id: str, error: str, **fields: Any) -> "Result[Any]":
        return Result(id=item_id, output=None, status="failed", stop="failed", error=error, **fields)

    @property
    def calls(self) -> int:
        """The number of model calls, including replayed ones."""
        return self.usage.calls

    @property
    def claims(self) -> list[dict[str, Any]]:
        """A caption's claims, each with `text`, `score` and `supported`."""
        return list(self.details.get("claims", ()))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that `--json` prints."""
        values = {**vars(self), "calls": self.calls}
        summary = {name: values[name] for name in (*SUMMARY_FIELDS, "provenance", "decision")}
        location = {"path": str(self.origin.path)} if self.origin and not self.origin.record else {}
        return {**summary, **self.details, **location}

    def _repr_html_(self) -> str:
        rows = []
        for index, step in enumerate(self.steps):
            label = f"chosen: {index}" if index == self.chosen else index
            values = (step.output, step.score, step.hint)
            cells = "".join(f'<td style="text-align:left">{_render_value(value)}</td>' for value in values)
            rows.append(f"<tr><th>{label}</th>{cells}</tr>")
        header = "<tr><th>step</th><th>output</th><th>score</th><th>hint</th></tr>"
        table = f"<table>{header}{''.join(rows)}</table>" if rows else ""
        outcome = self.error or f"{self.stop}, {self.cycles} cycles, {self.calls} calls. {self.note}"
        return f"<p><b>{html.escape(self.id)}</b>: {html.escape(outcome)}</p>{_render_value(self.source)}{table}"


class Results(list[Result[OutputT_co | None]]):
    """Results in input order. A failed item has `status == "failed"`, an `error` and no `output`."""

    def _repr_html_(self) -> str:
        shown = "<hr>".join(result._repr_html_() for result in self[:MAX_NOTEBOOK_RESULTS])
        hidden_count = len(self) - MAX_NOTEBOOK_RESULTS
        return f"{shown}<p>and {hidden_count} more</p>" if hidden_count > 0 else shown


def _render_value(value: Any) -> str:
    if isinstance(value, EncodedImage):
        return f'<img src="{value.data_url}" style="max-width:320px">'
    return "" if value is None else f'<div style="white-space:pre-wrap">{html.escape(str(value))}</div>'


def to_json_value(value: Any) -> Any:
    """Convert `value` to JSON values and images. A dataclass becomes a dict, and an unknown type a string."""
    if value is None or isinstance(value, str | int | float | EncodedImage):
        return value
    if isinstance(value, list | tuple):
        return [to_json_value(element) for element in value]
    if dataclasses.is_dataclass(value):
        value = {member.name: getattr(value, member.name) for member in dataclasses.fields(value) if member.repr}
    if isinstance(value, Mapping):
        return {str(name): to_json_value(element) for name, element in value.items()}
    return str(value)
