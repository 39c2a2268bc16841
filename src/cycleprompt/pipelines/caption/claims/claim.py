"""A claim, the result of checking a caption's claims, and the caption's score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cycleprompt.errors import UnusableResponseError
from cycleprompt.pipelines.caption.segmentation import Span, find_sentences, find_tags

MAX_CLAIMS = 100
MIN_SUPPORTED_SCORE = 0.5
SCORE_DIGITS = 4


@dataclass(frozen=True)
class Claim:
    """`text` is `caption[start:end]`, and `score` is the estimated probability that all of it is true."""

    text: str
    score: float
    supported: bool
    start: int
    end: int


@dataclass(frozen=True)
class CheckResult:
    """
    Attributes:
        replacements: The new text of a claim, by its index in `claims`. An empty text removes the claim.
        additions: Sentences or tags that state what the caption omits.
    """

    claims: Sequence[Claim]
    replacements: Mapping[int, str] = field(default_factory=dict)
    additions: Sequence[str] = ()


class ClaimChecker(Protocol):
    async def check_claims(self, spans: Sequence[Span], spare_words: int) -> CheckResult:
        """Score each of `spans`. Look for omissions only if `spare_words` is above 0."""


def find_claim_spans(caption: str, is_tag_list: bool) -> list[Span]:
    """Return the sentences or the tags of `caption`."""
    spans = find_tags(caption) if is_tag_list else find_sentences(caption)
    spans = [span for span in spans if any(character.isalnum() for character in span.text)]
    if not spans:
        raise UnusableResponseError("the caption holds no claim to check")
    if len(spans) > MAX_CLAIMS:
        raise UnusableResponseError(f"the caption has {len(spans)} sentences or tags, over the limit of {MAX_CLAIMS}")
    return spans


def create_claim(span: Span, score: float, min_score: float = MIN_SUPPORTED_SCORE) -> Claim:
    return Claim(span.text, round(score, SCORE_DIGITS), score >= min_score, span.start, span.end)


def compute_caption_score(claims: Sequence[Claim]) -> float:
    """Return the estimated probability that no claim is false."""
    return round(math.prod(claim.score for claim in claims), SCORE_DIGITS)
