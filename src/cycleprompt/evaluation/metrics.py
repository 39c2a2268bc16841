"""Functions that score an answer against its references, from 0 to 1."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

from cycleprompt.pipelines.caption.segmentation import find_words

AnswerMetric = Callable[[str, Sequence[str]], float]

RELAXED_TOLERANCE = 0.05
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS)} | {"none": "0"}
_ARTICLES = ("a", "an", "the")
_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_CONTRACTION = re.compile(
    r"(ai|are|ca|could|did|does|do|had|has|have|is|might|must|need|ought|sha|should|was|were|wo|would)(nt)"
    r"|(he|how|there|where|who|what|that|why)(s)|(they|you|what|why)(re)|(they|you|we|what|who|would|could|should)(ve)"
)


def compute_vqa_accuracy(answer: str, references: Sequence[str]) -> float:
    """VQAv2's accuracy: 0.3 for each matching reference, and 1 for four or more."""
    match_count = [*map(normalize_vqa_answer, references)].count(normalize_vqa_answer(_get_first_line(answer)))
    return min(1.0, round(0.3 * match_count, 1))


def compute_yes_no_accuracy(answer: str, references: Sequence[str]) -> float:
    first_word = normalize_vqa_answer(_get_first_line(answer)).partition(" ")[0]
    return 1.0 if first_word in references else 0.0


def compute_relaxed_accuracy(answer: str, references: Sequence[str]) -> float:
    """ChartQA's accuracy: a number within 5% of the reference, or the same text in any letter case."""
    answer = _get_first_line(answer)
    for reference in references:
        for expected in _parse_numbers(reference):
            if any(abs(actual - expected) <= RELAXED_TOLERANCE * abs(expected) for actual in _parse_numbers(answer)):
                return 1.0
    return compute_exact_match(answer, references)


def compute_exact_match(answer: str, references: Sequence[str]) -> float:
    """Equality, ignoring letter case, runs of whitespace and a final full stop."""
    return 1.0 if _normalize_text(answer) in map(_normalize_text, references) else 0.0


def compute_word_f1(answer: str, references: Sequence[str]) -> float:
    """The best F1 score of the answer's words against those of one reference."""
    actual, scores = _count_words(answer), [0.0]
    for expected in map(_count_words, references):
        if shared_count := (actual & expected).total():
            scores.append(2 * shared_count / (actual.total() + expected.total()))
    return max(scores)


METRICS: dict[str, AnswerMetric] = {
    "exact-match": compute_exact_match,
    "word-f1": compute_word_f1,
    "relaxed-accuracy": compute_relaxed_accuracy,
    "vqa-accuracy": compute_vqa_accuracy,
}


def normalize_vqa_answer(answer: str) -> str:
    """Apply the normalization of VQAv2's official script."""
    answer = " ".join(answer.lower().split())
    text, has_digit_group = answer, re.search(r"\d,\d", answer) is not None
    for mark in _PUNCTUATION:
        text = text.replace(mark, "" if has_digit_group or f"{mark} " in answer or f" {mark}" in answer else " ")
    words = [_DIGITS.get(word, word) for word in re.sub(r"\.(?!\d)", "", text).split() if word not in _ARTICLES]
    return " ".join(map(_restore_apostrophe, words))


def _restore_apostrophe(word: str) -> str:
    if not (match := _CONTRACTION.fullmatch(word)):
        return word
    stem, suffix = filter(None, match.groups())
    return f"{stem}n't" if suffix == "nt" else f"{stem}'{suffix}"


def _get_first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


def _count_words(text: str) -> Counter[str]:
    return Counter(filter(None, (re.sub(r"^\W+|\W+$", "", word.text) for word in find_words(text.casefold()))))


def _parse_numbers(text: str) -> list[float]:
    """Return the values that `text` denotes: 45 and 0.45 for "45%", and none if it is not a number."""
    text = re.sub(r"(?<=\d),(?=\d{3})", "", _normalize_text(text)).lstrip("$€£")
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        return []
    if not math.isfinite(value):
        return []
    return [value, value / 100] if text.endswith("%") else [value]
