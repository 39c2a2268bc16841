"""The `questions` map: a caption is mapped back into claims, and each claim is a question to the image."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cycleprompt.images import EncodedImage
from cycleprompt.loop import LoopPolicy, Step, Verdict
from cycleprompt.models.endpoints import resolve_endpoint
from cycleprompt.pipelines.caption.backward.base import BackwardMap
from cycleprompt.pipelines.caption.claims.claim import (
    CheckResult,
    ClaimChecker,
    compute_caption_score,
    find_claim_spans,
)
from cycleprompt.pipelines.caption.claims.editing import append_claims, replace_claims
from cycleprompt.pipelines.caption.claims.instructed import InstructedChecker
from cycleprompt.pipelines.caption.claims.pruning import PruningChecker
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.segmentation import count_words
from cycleprompt.pipelines.caption.spec import CaptionSpec
from cycleprompt.pipelines.caption.views import ImageViews
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.settings import DEFAULT_VISION_MODEL, Settings

MIN_SPARE_WORDS = 5
LOCAL_CALLS_PER_CHECK = 20  # one for each sentence, clause and addition of a long caption


async def _choose_fewest_unsupported(steps: Sequence[Step[Any, Any]]) -> int:
    """A tie selects the later step. Scores cannot rank steps, because a true addition lowers the score too."""
    unsupported_counts = {
        index: len([claim for claim in step.verdict.evidence if not claim.supported])
        for index, step in enumerate(steps)
        if step.verdict
    }
    return min(reversed(unsupported_counts), key=unsupported_counts.__getitem__, default=0)


class QuestionsMap(BackwardMap[list[str]]):
    policy = LoopPolicy(_choose_fewest_unsupported, stop_without_gain=False)

    def __init__(self, context: PipelineContext, spec: CaptionSpec, views: ImageViews) -> None:
        super().__init__(context, spec, views)
        self._has_checked = False
        self._checker: ClaimChecker | None = None  # created on first use: other methods have no discriminator

    @classmethod
    def estimate_calls_per_cycle(cls, settings: Settings) -> Mapping[str, int]:
        is_local = resolve_endpoint(settings, "discriminator", DEFAULT_VISION_MODEL).is_local
        return {"discriminator": LOCAL_CALLS_PER_CHECK if is_local else 1}

    async def backward(self, caption: str) -> list[str]:
        return [span.text for span in find_claim_spans(caption, self.spec.is_tag_list)]

    async def discriminate(self, image: EncodedImage, reconstruction: list[str], caption: str) -> Verdict:
        self._checker = self._checker or self._create_checker()
        spans = find_claim_spans(caption, self.spec.is_tag_list)
        result = await self._checker.check_claims(spans, self._count_spare_words(caption))
        self._has_checked = True
        revision = caption if self.spec.is_read_only else self._revise_caption(caption, result)
        is_consistent = revision == caption and all(claim.supported for claim in result.claims)
        hint = _format_hint(result, revision)
        score = compute_caption_score(result.claims)
        return Verdict(is_consistent, score, hint, None if is_consistent else revision, result.claims)

    def get_details(self, chosen_step: Step[str, list[str]]) -> Mapping[str, Any]:
        """`start` and `end` index the final output, which starts with the prefix."""
        offset = len(self.spec.add_prefix(chosen_step.output)) - len(chosen_step.output)
        claims = (chosen_step.verdict.evidence if chosen_step.verdict else None) or ()  # a control method has none
        return {
            "claims": [asdict(claim) | {"start": claim.start + offset, "end": claim.end + offset} for claim in claims]
        }

    def _create_checker(self) -> ClaimChecker:
        discriminator = VisionClient(self.context.discriminator, self.views, self.spec)
        # A model in this process shares the image between requests, so one request for each claim is cheap.
        if not (discriminator.role.is_basic or discriminator.role.model.can_compute_logprobs):
            return InstructedChecker(discriminator)
        writer = None if self.spec.is_read_only else VisionClient(self.context.forward, self.views, self.spec)
        return PruningChecker(discriminator, writer)

    def _count_spare_words(self, caption: str) -> int:
        """Only the first check looks for omissions. A model that is asked again always finds more."""
        spare_words = self.spec.limits.requested_words - count_words(caption)
        if self._has_checked or self.spec.is_read_only or spare_words < MIN_SPARE_WORDS:
            return 0
        return spare_words

    def _revise_caption(self, caption: str, result: CheckResult) -> str:
        edited = self.spec.truncate(replace_claims(caption, result.claims, result.replacements))
        return append_claims(edited, result.additions, self.spec) or caption


def _format_hint(result: CheckResult, revision: str) -> str:
    lines = []
    for index, claim in enumerate(result.claims):
        if not claim.supported:
            lines.append(f"Unsupported: {claim.text}")
        elif index in result.replacements:
            lines.append(f"Doubtful or repeated: {claim.text}")
    return "\n".join([*lines, *(f"Missing: {text}" for text in result.additions if text and text in revision)])
