"""A finding: a promise of the documentation that the code breaks on a concrete input."""

import difflib
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, Field

from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.structured import COERCE_TO_TEXT, build_schema, limit_length, parse_json_response
from cycleprompt.parsing.verdicts import parse_verdict

MAX_PROMISE_CHARACTERS = 300
Text = Annotated[str, COERCE_TO_TEXT, limit_length(MAX_PROMISE_CHARACTERS)]
Verification = Literal["confirmed", "refuted", "not runnable"]


@dataclass(frozen=True)
class Finding:
    """A difference between code and its documentation.

    Attributes:
        promise: A quotation from the documentation.
        input: Python statements in the module's namespace. The last one is an expression.
        expected: The promised value as a Python expression, or "raises" and an exception class.
        actual: The model's prediction, or the real result once the input has run.
        verification: None unless the input was run.
        reason: Why the input is not runnable.
    """

    promise: str
    input: str
    expected: str
    actual: str
    advice: str = ""
    verification: Verification | None = None
    reason: str = ""

    def to_text(self) -> str:
        fields = {
            "Promise": f'"{self.promise}"',
            "Input": self.input.replace("\n", "\n       "),
            "Expected": self.expected,
            "Actual": self.actual,
            "Advice": self.advice,
            "Verification": f"{self.verification} ({self.reason})" if self.reason else self.verification,
        }
        return "\n".join(f"{label}: {value}" for label, value in fields.items() if value)


# The verdict follows the evidence, so that it rests on it.
class FindingResponse(BaseModel):
    promise: Text = ""
    input: Text = ""
    expected: Text = Field("", validation_alias=AliasChoices("expected", "wanted"))
    actual: Text = ""
    consistent: bool
    advice: Text = ""


FINDING_SCHEMA = build_schema(FindingResponse)


def parse_finding(response: ModelResponse, documentation: str) -> Finding | None:
    """Return None if the response says that the code is consistent. Raises `UnusableResponseError` if unreadable."""
    try:
        parsed = parse_json_response(response.require_complete_text("verdict"), FindingResponse, "verdict")
    except UnusableResponseError:
        if parse_verdict(response).consistent:
            return None
        raise
    if parsed.consistent:
        return None
    promise = find_quotation(parsed.promise or parsed.expected, documentation)
    return Finding(promise, parsed.input.strip(), parsed.expected.strip(), parsed.actual.strip(), parsed.advice.strip())


def find_quotation(claimed: str, documentation: str) -> str:
    """Return `claimed` if `documentation` contains it, and otherwise the most similar sentence that it does contain."""
    text, claimed = " ".join(documentation.split()), " ".join(claimed.split())
    if claimed and claimed in text:
        return claimed
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n[ \t]*\n", documentation))
    sentences = [
        part[:MAX_PROMISE_CHARACTERS] for text in paragraphs for part in re.split(r"(?<=[.!?]) ", text) if part
    ]
    return max(sentences, key=lambda sentence: difflib.SequenceMatcher(None, claimed, sentence).ratio())
