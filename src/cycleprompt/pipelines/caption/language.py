"""Detection of a model that wrote English, the language of the prompts, when it was asked for another language."""

import re
from functools import cache
from typing import Any

from cycleprompt.errors import UnusableResponseError, format_one_line
from cycleprompt.pipelines.caption.segmentation import count_words, mask_quotations
from cycleprompt.settings import Settings

MIN_WORD_COUNT = 5
MIN_CONFIDENCE = 0.9
_ENGLISH_NAME = re.compile(r"\benglish\b|^eng?\b", re.IGNORECASE)
_LANGUAGE_REQUEST = re.compile(r"\bin (\w+)(?=\s*(?:[.,;!]|$)|\s+(?:and|but|only|please)\b)", re.IGNORECASE)


def require_language(caption: str, settings: Settings) -> None:
    """Raise `UnusableResponseError` if `caption` is English and `language` or `instruction` asks for another."""
    language = get_requested_language(settings)
    if not language or _ENGLISH_NAME.search(language):
        return
    text = mask_quotations(caption).replace("_", " ")
    if count_words(text) < MIN_WORD_COUNT:
        return
    code, confidence = _load_identifier().classify(text)
    if code == "en" and confidence >= MIN_CONFIDENCE:
        raise UnusableResponseError(
            f"the model did not comply: it was asked for {language} and wrote English "
            f"({format_one_line(caption, 60)}); use a multilingual `model`"
        )


def get_requested_language(settings: Settings) -> str:
    """Return `language`, or the language that `instruction` asks for, or ""."""
    candidates = _LANGUAGE_REQUEST.findall(mask_quotations(settings.instruction))
    return settings.language or next((name for name in candidates if name.casefold() in _load_language_names()), "")


@cache
def _load_language_names() -> frozenset[str]:
    from babel import Locale

    return frozenset(name.casefold() for code, name in Locale("en").languages.items() if len(code) == 2)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
