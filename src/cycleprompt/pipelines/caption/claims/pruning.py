"""Revision without rewriting: cut or remove what fails, and add verified sentences that continue the rest."""

from collections.abc import Sequence

from cycleprompt.concurrency import gather
from cycleprompt.pipelines.caption import segmentation
from cycleprompt.pipelines.caption.claims.claim import CheckResult, Claim, create_claim
from cycleprompt.pipelines.caption.claims.editing import find_new_words
from cycleprompt.pipelines.caption.claims.probability import ClaimScorer
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.writing import write_continuations, write_opening

MIN_KEPT_SCORE = 0.56  # of the model's own claims; the user's stay unless they are unsupported
MIN_ADDED_SCORE = 0.64
MIN_CLAUSE_WORDS = 7
MIN_NEW_WORD_LENGTH = 3
MIN_NEW_CHARACTER_SHARE = 0.25


class PruningChecker:
    """`writer` supplies the additions. Without one, claims are only scored."""

    def __init__(self, discriminator: VisionClient, writer: VisionClient | None) -> None:
        self._scorer, self._writer, self._spec = ClaimScorer(discriminator), writer, discriminator.spec

    async def check_claims(self, spans: Sequence[segmentation.Span], spare_words: int) -> CheckResult:
        scores = await self._scorer.score_claims([span.text for span in spans])
        claims = [create_claim(span, score) for span, score in zip(spans, scores, strict=True)]
        if self._writer is None:
            return CheckResult(claims)
        texts = await gather(map(self._prune_claim, claims))
        texts[0] = texts[0] or await self._replace_opening(self._writer, claims[0])
        if not (self._spec.existing_caption or self._spec.is_tag_list):
            texts = _remove_repetition(texts)
        replacements = {index: text for index, text in enumerate(texts) if text != claims[index].text}
        may_add = spare_words and self._spec.allows_generic_sentences
        additions = await self._find_additions(self._writer, segmentation.join_text(texts)) if may_add else []
        return CheckResult(claims, replacements, additions)

    async def _prune_claim(self, claim: Claim) -> str:
        """Return the claim if it passes, or else its leading clause if that passes, or else ""."""
        if claim.supported and (self._spec.existing_caption or claim.score >= MIN_KEPT_SCORE):
            return claim.text
        if clause := _get_leading_clause(claim.text):
            (score,) = await self._scorer.score_claims([clause])
            return clause if score >= MIN_ADDED_SCORE else ""
        return ""

    async def _replace_opening(self, writer: VisionClient, opening: Claim) -> str:
        """The first claim introduces the subject and holds any trigger word, so it is never just removed."""
        candidates = await write_opening(writer) if self._spec.allows_generic_sentences else []
        for text, score in zip(candidates, await self._scorer.score_claims(candidates), strict=True):
            if score >= MIN_KEPT_SCORE and self._spec.limits.allows(text):
                return text
        return opening.text

    async def _find_additions(self, writer: VisionClient, known_text: str) -> list[str]:
        candidates = [text for text in await write_continuations(writer, known_text) if _is_novel(text, known_text)]
        additions = []
        for text, score in zip(candidates, await self._scorer.score_claims(candidates), strict=True):
            if score >= MIN_ADDED_SCORE and _is_novel(text, known_text):
                additions.append(text)
                known_text += f" {text}"
        return additions


def _get_leading_clause(sentence: str) -> str:
    """Return the shortest run of clauses that has `MIN_CLAUSE_WORDS` words, as a sentence, or "" if there is none."""
    for clause in segmentation.find_clauses(sentence)[:-1]:
        if segmentation.count_words(sentence[: clause.end]) >= MIN_CLAUSE_WORDS:
            return sentence[: clause.end] + segmentation.get_terminator(sentence)
    return ""


def _remove_repetition(texts: Sequence[str]) -> list[str]:
    """Replace with "" each sentence that has no word that the earlier ones lack."""
    return [text if find_new_words(text, " ".join(texts[:index])) else "" for index, text in enumerate(texts)]


def _is_novel(text: str, known_text: str) -> bool:
    new_words = [word for word in find_new_words(text, known_text) if len(word) >= MIN_NEW_WORD_LENGTH]
    return len("".join(new_words)) >= MIN_NEW_CHARACTER_SHARE * len(text)
