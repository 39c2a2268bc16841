"""Checking by a model that follows long instructions: one request scores, corrects and completes all claims."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel

from cycleprompt.errors import UnusableResponseError
from cycleprompt.parsing.structured import COERCE_TO_TEXT, build_schema, limit_length, parse_json_response
from cycleprompt.pipelines.caption.claims.claim import CheckResult, create_claim
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.segmentation import Span

MAX_SCORE = 100
MAX_ADDITIONS = 3
BASE_RESPONSE_TOKENS = 256
_Text = Annotated[str, COERCE_TO_TEXT, limit_length(600)]


class _Correction(BaseModel):
    number: int
    text: _Text = ""


class _CheckResponse(BaseModel):
    scores: list[float]
    corrections: list[_Correction] | None = None
    missing: list[_Text] | None = None


class InstructedChecker:
    def __init__(self, client: VisionClient) -> None:
        self._client = client

    async def check_claims(self, spans: Sequence[Span], spare_words: int) -> CheckResult:
        values = {
            "claims": [" ".join(span.text.split()) for span in spans],
            "spare_words": spare_words,
            "max_additions": MAX_ADDITIONS,
            "read_only": self._client.spec.is_read_only,
        }
        max_tokens = BASE_RESPONSE_TOKENS + sum(len(span.text.encode()) // 2 + 16 for span in spans)
        response = await self._client.generate(
            "claims_check", values, max_tokens=max_tokens, schema=build_schema(_CheckResponse)
        )
        parsed = parse_json_response(response.require_complete_text("claim check"), _CheckResponse, "claim check")
        scores = _normalize_scores(parsed.scores, len(spans))
        claims = [create_claim(span, score) for span, score in zip(spans, scores, strict=True)]
        corrections = {correction.number - 1: correction.text.strip() for correction in parsed.corrections or ()}
        replacements = {index: corrections.get(index, "") for index, claim in enumerate(claims) if not claim.supported}
        additions = [text.strip() for text in parsed.missing or ()] if spare_words else []
        return CheckResult(claims, replacements, additions[:MAX_ADDITIONS])


def _normalize_scores(scores: Sequence[float], claim_count: int) -> list[float]:
    if len(scores) != claim_count:
        raise UnusableResponseError(f"the discriminator returned {len(scores)} scores for {claim_count} claims")
    if not all(0 <= score <= MAX_SCORE for score in scores):
        raise UnusableResponseError(f"the discriminator returned a score outside 0 to {MAX_SCORE}")
    uses_unit_scale = max(scores) <= 1 and not all(score.is_integer() for score in scores)
    return list(scores) if uses_unit_scale else [score / MAX_SCORE for score in scores]
