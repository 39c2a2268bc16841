"""Edits to a caption by character span. All text outside the edited claims stays as it is."""

from collections.abc import Iterable, Mapping, Sequence

from cycleprompt.pipelines.caption.claims.claim import Claim
from cycleprompt.pipelines.caption.segmentation import find_words, is_complete_sentence, join_text
from cycleprompt.pipelines.caption.spec import CaptionSpec

STEM_LENGTH = 5


def replace_claims(caption: str, claims: Sequence[Claim], replacements: Mapping[int, str]) -> str:
    """Replace claims by index. A removed claim takes the separator before it along. Returns "" if none is left."""
    parts: list[str] = []
    for index, claim in enumerate(claims):
        if text := replacements.get(index, claim.text):
            separator = caption[claims[index - 1].end : claim.start] if parts else ""
            parts.append(separator + text)
    return caption[: claims[0].start] + "".join(parts) + caption[claims[-1].end :] if parts else ""


def append_claims(caption: str, additions: Iterable[str], spec: CaptionSpec) -> str:
    """Append each of `additions` that fits the limits and is not in `caption` already."""
    for addition in additions:
        extended = _join_claims(caption.rstrip(), addition, spec.is_tag_list)
        if addition and addition not in caption and spec.limits.allows(extended):
            caption = extended
    return caption


def find_new_words(text: str, known_text: str) -> list[str]:
    """Return the distinct words of `text` whose first `STEM_LENGTH` letters start no word of `known_text`."""
    known_stems = {word[:STEM_LENGTH] for word in _normalize_words(known_text)}
    return [word for word in dict.fromkeys(_normalize_words(text)) if word[:STEM_LENGTH] not in known_stems]


def _normalize_words(text: str) -> list[str]:
    words = ("".join(filter(str.isalnum, word.text.casefold())) for word in find_words(text.replace("-", " ")))
    return [word for word in words if word]


def _join_claims(caption: str, addition: str, is_tag_list: bool) -> str:
    if not caption:
        return addition
    if is_tag_list:
        return f"{caption.rstrip(',')}, {addition}"
    return join_text([caption if is_complete_sentence(caption) else f"{caption}.", addition])
