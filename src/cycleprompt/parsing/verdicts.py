"""Verdicts and ratings in a discriminator's response."""

import re
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, WithJsonSchema

from cycleprompt.errors import UnusableResponseError
from cycleprompt.loop import Verdict
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.structured import COERCE_TO_TEXT, build_schema, limit_length, parse_json_response

_CONSISTENT = re.compile(
    r"(?:(?:final )?(?:verdict|answer|conclusion): *)?(?:(?:yes|therefore|so|thus),? )?"
    r"(?:the cycle is |they are |it is |cycle )?consistent"
)
_INCONSISTENT = re.compile(
    r"\binconsistent\b|(?:\bnot|n't|\bnever)\s++(?:\w++\s++)?consistent\b|^difference: *+(?!no)\w", re.MULTILINE
)
ShortText = Annotated[str, COERCE_TO_TEXT, limit_length(160)]
Score = Annotated[Annotated[float, Field(ge=0, le=10)] | None, WithJsonSchema({"enum": list(range(11))})]


# The field order matters: a model that is first asked for a difference invents one, and a model that is asked for a
# score after its advice rates the advice.
class VerdictResponse(BaseModel):
    # Users' own prompt templates may request the key "wanted".
    expected: ShortText = Field("", validation_alias=AliasChoices("expected", "wanted"))
    actual: ShortText = ""
    consistent: bool
    score: Score = None
    advice: ShortText = ""

    def to_verdict(self) -> Verdict:
        score = float(self.consistent) if self.score is None else self.score / 10
        lines = (self.expected and f"Expected: {self.expected}", self.actual and f"Actual: {self.actual}", self.advice)
        hint = "\n".join(filter(None, lines))
        if self.consistent and score < 0.5:  # a self-contradictory response counts as unreadable
            return Verdict(False, None, hint)
        return Verdict(self.consistent, score, "" if self.consistent else hint)


VERDICT_SCHEMA = build_schema(VerdictResponse)


def parse_verdict(response: ModelResponse) -> Verdict:
    """Return a consistent verdict only if the response states one, as JSON or as its first or last sentence."""
    text = response.require_complete_text("verdict").strip()
    try:
        return parse_json_response(text, VerdictResponse, "verdict").to_verdict()
    except UnusableResponseError:
        normalized = re.sub(r"[*_#`]", "", text.lower())
        sentences = [part.strip() for part in re.split(r"[.!\n]", normalized) if part.strip()]
        agrees = any(_CONSISTENT.fullmatch(sentence) for sentence in sentences[:1] + sentences[-1:])
        if agrees and not _INCONSISTENT.search(normalized):
            return Verdict(True, 1.0)
        return Verdict(False, None, text)


def parse_rating(response: ModelResponse) -> float | None:
    """Return a rating from 0 to 1, or None if the response holds none."""
    if response.p_yes is not None:
        return response.p_yes
    match = re.search(r"(?:score\W*+|^\W*+)(10|\d(?:\.\d+)?)(?!\d)", response.text, re.IGNORECASE)
    return float(match[1]) / 10 if match and not response.truncated else None
