"""What one item's caption has to be: its style, language, limits and context."""

from dataclasses import dataclass
from typing import Any

from cycleprompt.models.protocols import ModelResponse
from cycleprompt.pipelines.caption.cleanup import extract_caption
from cycleprompt.pipelines.caption.language import get_requested_language
from cycleprompt.pipelines.caption.limits import CaptionLimits, create_limits
from cycleprompt.pipelines.caption.segmentation import count_words, find_tags, is_complete_sentence, split_sentences
from cycleprompt.settings import Settings

MAX_CONTEXT_CHARACTERS = 2000
MIN_TAG_COUNT = 3
MAX_MEAN_TAG_WORDS = 3
# Tags and most languages take more tokens for each word than English prose.
TOKEN_FACTOR = 3


@dataclass(frozen=True)
class CaptionSpec:
    """
    Attributes:
        context: The user's text about this image, such as names or the surrounding page.
        existing_caption: The user's caption that the loop starts from, or "" if the model writes the first one.
        is_read_only: The caption is checked and never revised.
        is_photograph: A basic model has found that the image is a photograph.
        subject: A name from `user_text` that a basic model has found the image to show.
    """

    settings: Settings
    limits: CaptionLimits
    context: str = ""
    existing_caption: str = ""
    is_read_only: bool = False
    is_photograph: bool = False
    subject: str = ""

    @property
    def is_tag_list(self) -> bool:
        return self.settings.style == "tags" or looks_like_tags(self.existing_caption)

    @property
    def user_text(self) -> str:
        """What the user has told the model about this image."""
        return "\n".join(filter(None, (self.context, self.settings.instruction)))

    @property
    def allows_generic_sentences(self) -> bool:
        """Whether a sentence from a fixed English prompt fits, because the user has chosen no wording."""
        user_texts = (self.existing_caption, self.context, self.settings.instruction, self.settings.language)
        return self.settings.style == "detailed" and not any(user_texts)

    @property
    def response_tokens(self) -> int:
        is_english_prose = not (get_requested_language(self.settings) or self.is_tag_list)
        return self.limits.response_tokens if is_english_prose else self.limits.response_tokens * TOKEN_FACTOR

    def get_prompt_values(self) -> dict[str, Any]:
        return {
            "words": self.limits.requested_words,
            "style": "tags" if self.is_tag_list else self.settings.style,
            "language": get_requested_language(self.settings),
            "instruction": self.settings.instruction,
            "context": self.context,
            "photograph": self.is_photograph,
            "subject": self.subject,
        }

    def extract_caption(self, response: ModelResponse) -> str:
        return extract_caption(response, self.limits, tags=self.is_tag_list)

    def add_prefix(self, caption: str) -> str:
        return self.limits.add_prefix(caption)

    def remove_prefix(self, caption: str) -> str:
        """Return `caption` without the prefix, so that `add_prefix` does not repeat it."""
        return caption.removeprefix(self.limits.add_prefix("")) or caption

    def truncate(self, caption: str) -> str:
        if self.limits.allows(caption):
            return caption
        if self.is_tag_list:
            return self.limits.truncate_tags([tag.text for tag in find_tags(caption)])
        return self.limits.truncate(caption)


def create_spec(
    settings: Settings, context: str = "", existing_caption: str = "", is_read_only: bool = False
) -> CaptionSpec:
    """An existing caption is never shortened to a default limit, only to `words` or `token_limit`."""
    words = settings.words or max(settings.word_limit, 2 * count_words(existing_caption))
    limits = create_limits(words, settings.prefix, settings.token_limit, settings.tokenizer)
    context = " ".join(context.split())[:MAX_CONTEXT_CHARACTERS]
    return CaptionSpec(settings, limits, context, existing_caption, is_read_only)


def looks_like_tags(caption: str) -> bool:
    """Whether `caption` is a list of short, comma-separated entries and not a sentence."""
    tag_count = len(find_tags(caption))
    if tag_count < MIN_TAG_COUNT or is_complete_sentence(caption) or len(split_sentences(caption)) > 1:
        return False
    return count_words(caption) <= MAX_MEAN_TAG_WORDS * tag_count
