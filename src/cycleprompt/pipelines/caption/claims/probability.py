"""Checking by token probabilities: one yes/no request for each claim, with no other claim in the prompt."""

import math
from collections.abc import Sequence

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.segmentation import count_words

MIN_PROBABILITY = 1e-6
UNANSWERED_SCORE = 0.4  # unsupported, and not refuted
# Fitted to the truth of SmolVLM-500M's own sentences (docs/results.md).
NO_WEIGHT, YES_WEIGHT, MIN_WORD_COUNT = 0.5, 3.6, 6


class ClaimScorer:
    """Estimates the probability that a claim is true. A claim that has a score is not scored again."""

    def __init__(self, client: VisionClient) -> None:
        self._client = client
        self._scores: dict[str, float] = {}
        self._evasion_count = 0

    async def score_claims(self, texts: Sequence[str]) -> list[float]:
        if not self._client.role.capabilities.logprobs:
            raise _create_logprobs_error()
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._scores]
        self._scores.update(zip(new_texts, await gather(map(self._score_claim, new_texts)), strict=True))
        if self._evasion_count > max(1, len(self._scores) / 2):
            raise UnusableResponseError(
                f"the discriminator answered {self._evasion_count} of {len(self._scores)} claims with neither yes nor "
                "no; name a larger `discriminator_model`"
            )
        return [self._scores[text] for text in texts]

    async def _score_claim(self, text: str) -> float:
        values = {"claim": text, "small": self._client.role.is_basic}
        response = await self._client.generate("claim_verify", values, yes_no=True, max_tokens=1)
        if response.evades_question:
            self._evasion_count += 1
            return UNANSWERED_SCORE
        if response.p_yes is None:
            raise _create_logprobs_error()
        return calibrate_probability(response.p_yes, count_words(text))


def calibrate_probability(p_yes: float, word_count: int) -> float:
    """Return the probability that all of a claim is true. It is on the same side of 0.5 as `p_yes`.

    A model accepts a claim that is mostly true, so its yes counts for less as the claim gets longer.
    """
    p_yes = min(max(p_yes, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    log_odds = math.log(p_yes / (1 - p_yes))
    weight = YES_WEIGHT / max(word_count, MIN_WORD_COUNT) if log_odds > 0 else NO_WEIGHT
    return 1 / (1 + math.exp(-weight * log_odds))


def _create_logprobs_error() -> UnusableResponseError:
    return UnusableResponseError(
        "a small model is checked by its token probabilities, and this one returns none; "
        "run it as local:NAME, or name a larger `discriminator_model`"
    )
