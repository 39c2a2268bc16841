"""The word limit, token limit and prefix of a caption."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, UnusableResponseError, format_one_line
from cycleprompt.pipelines.caption import segmentation

TOKENS_PER_WORD = 1.4
MIN_CAPTION_TOKENS = 4
MIN_RESPONSE_TOKENS = 40
_PHRASE_START = re.compile(r" (?=(?:and|with|while|which|that|in|on|at|near|next|beside|under|behind|against) )")


@dataclass(frozen=True)
class CaptionLimits:
    """`prefix` counts towards `max_tokens` but not towards `max_words`, and is added last."""

    max_words: int
    prefix: str = ""
    max_tokens: int | None = None
    count_tokens: Callable[[str], int] = len

    @property
    def requested_words(self) -> int:
        """The word count to put in a prompt."""
        if self.max_tokens is None:
            return self.max_words
        available_tokens = self.max_tokens - self.count_tokens(self.prefix)
        return max(1, min(self.max_words, int(available_tokens / TOKENS_PER_WORD)))

    @property
    def response_tokens(self) -> int:
        """The `max_tokens` of a request for a caption."""
        return max(MIN_RESPONSE_TOKENS, int(self.max_words * TOKENS_PER_WORD))

    def add_prefix(self, caption: str) -> str:
        if not self.prefix or self.prefix[-1].isspace():
            return self.prefix + caption
        return f"{self.prefix} {caption}"

    def allows(self, caption: str) -> bool:
        if segmentation.count_words(caption) > self.max_words:
            return False
        return self.max_tokens is None or self.count_tokens(self.add_prefix(caption)) <= self.max_tokens

    def truncate(self, caption: str) -> str:
        """Return the leading sentences that fit. A first sentence that is too long is cut at a clause or a word."""
        if self.allows(caption):
            return caption
        sentences = segmentation.find_sentences(caption)
        if truncated := self._find_longest_prefix(caption, [sentence.end for sentence in sentences]):
            return truncated
        first = sentences[0].text
        terminator = segmentation.get_terminator(first)
        unquoted = segmentation.mask_quotations(first)
        for ends in (
            [clause.end for clause in segmentation.find_clauses(first)],
            [match.start() for match in _PHRASE_START.finditer(unquoted)],
            [word.end for word in segmentation.find_words(first)],
        ):
            if truncated := self._find_longest_prefix(first, ends, terminator):
                return truncated
        raise UnusableResponseError("no part of the caption fits `words` and `token_limit`")

    def truncate_tags(self, tags: Sequence[str]) -> str:
        """Return the leading `tags` that fit, separated by commas."""
        text = ", ".join(tags)
        return self._find_longest_prefix(text, [tag.end for tag in segmentation.find_tags(text)]) or self.truncate(text)

    def _find_longest_prefix(self, text: str, ends: Sequence[int], terminator: str = "") -> str:
        longest = ""
        for end in ends:
            candidate = text[:end]
            if terminator:
                candidate = candidate.rstrip(f",;:，、{terminator}") + terminator  # noqa: RUF001
            if not self.allows(candidate):
                break
            longest = candidate
        return longest


def create_limits(
    words: int, prefix: str = "", token_limit: int | None = None, tokenizer: str | None = None
) -> CaptionLimits:
    """Load `tokenizer` (a Hugging Face name or a path), and check that `prefix` leaves room for a caption."""
    if not (tokenizer and token_limit):
        return CaptionLimits(words, prefix)
    loaded = _load_tokenizer(tokenizer)
    available_tokens = token_limit - len(loaded.encode(prefix))
    if available_tokens < MIN_CAPTION_TOKENS:
        raise SetupError(f"`prefix` leaves no room for a caption within `token_limit` {token_limit}.")
    return CaptionLimits(min(words, available_tokens), prefix, token_limit, lambda text: len(loaded.encode(text)))


@cache
def _load_tokenizer(name: str) -> Any:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    path = Path(name) / "tokenizer.json" if Path(name).is_dir() else Path(name)
    try:
        tokenizer = Tokenizer.from_file(str(path) if path.is_file() else hf_hub_download(name, "tokenizer.json"))
    except Exception as error:  # tokenizers raises plain Exception
        raise SetupError(f"Cannot load `tokenizer` {name} ({format_one_line(error, 120)}). Check its name.") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
