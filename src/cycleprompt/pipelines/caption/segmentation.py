"""Sentence, clause, word and tag boundaries, in any script. A span indexes the text that it was found in."""

from collections.abc import Iterable
from typing import NamedTuple

import regex
import sentencex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}"
# Scripts without spaces count one word for each ideograph or hiragana, for a run of katakana, and for three
# grapheme clusters of Thai, Lao, Khmer or Burmese.
_WORD = regex.compile(
    r"\p{P}*+(?:[\p{Han}\p{Hiragana}]\p{M}*|[\p{Katakana}ー]+|(?:(?=\p{Line_Break=SA})\X){1,3})\p{P}*"
    rf"|[^\s{_UNSPACED_SCRIPTS}]+"
)
_UNSPACED_CHARACTER = regex.compile(rf"[{_UNSPACED_SCRIPTS}\p{{East_Asian_Width=F}}。、「」『』]")
_TERMINATOR = regex.compile(r"[\p{Sentence_Terminal}…](?=[\p{Pe}\p{Quotation_Mark}\s]*$)", regex.REVERSE)
# An ASCII separator needs a following space, so that 1,000 and 12:30 stay whole.
_CLAUSE_SEPARATOR = regex.compile(r"[,;:](?=\s)|[，、；：،؛—]")  # noqa: RUF001
_TAG_SEPARATOR = regex.compile(r"(?<!\d),|,(?!\d{3}\b)|[，、،\n]")  # noqa: RUF001
_QUOTATION = regex.compile(r'(?<!\d)"[^"]{0,300}"|“[^”]{0,300}”|„[^“]{0,300}“|«[^»]{0,300}»|「[^」]{0,300}」')
_NAME = regex.compile(r"\b\p{Lu}[\w-]+(?: \p{Lu}[\w-]+)*")
_INITIAL = regex.compile(r"(?:^|\s)\p{Lu}\.$")
_SHORT_TITLE = regex.compile(r"(?:^|\s)[A-Z][a-z]\.$")  # such as "Ms.", after which sentencex ends a sentence


class Span(NamedTuple):
    """`text` is `source[start:end]`, and has no surrounding whitespace."""

    start: int
    end: int
    text: str


def find_sentences(text: str) -> list[Span]:
    """Return the sentences. Abbreviations, initials and quoted sentences do not end one."""
    sentences: list[Span] = []
    boundaries = [boundary["end_index"] for boundary in sentencex.get_sentence_boundaries("en", _mask_surrogates(text))]
    for span in _build_spans(text, zip([0, *boundaries], [*boundaries, len(text)], strict=True)):
        if sentences and _continues_sentence(sentences[-1], span):
            start = sentences.pop().start
            span = Span(start, span.end, text[start : span.end])
        sentences.append(span)
    return sentences


def split_sentences(text: str) -> list[str]:
    return [sentence.text for sentence in find_sentences(text)]


def find_clauses(text: str) -> list[Span]:
    """Return the parts between commas, semicolons, colons and em dashes that are outside quotations."""
    return _split_at(text, _CLAUSE_SEPARATOR.finditer(mask_quotations(text)))


def find_tags(text: str) -> list[Span]:
    """Return the entries of a list that is separated by commas or line breaks."""
    return _split_at(text, _TAG_SEPARATOR.finditer(text))


def find_words(text: str) -> list[Span]:
    """Return the words, each with its adjacent punctuation."""
    return [Span(match.start(), match.end(), match.group()) for match in _WORD.finditer(text)]


def find_names(text: str) -> list[str]:
    """Return the distinct runs of capitalized words. A sentence's first word counts only if all its words are."""
    names: list[str] = []
    for sentence in (sentence for line in text.splitlines() for sentence in split_sentences(line)):
        words = sentence.rstrip(get_terminator(sentence))
        names += [words] if _NAME.fullmatch(words) else _NAME.findall(words.partition(" ")[2])
    return list(dict.fromkeys(names))


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def get_terminator(sentence: str) -> str:
    """Return the character that ends `sentence`, before any closing quotation marks, or "" if it is incomplete."""
    match = _TERMINATOR.search(sentence[-8:])
    return match.group() if match else ""


def is_complete_sentence(sentence: str) -> bool:
    return bool(get_terminator(sentence))


def join_text(parts: Iterable[str]) -> str:
    """Join `parts` with spaces, except between two characters of a script that uses none."""
    joined = ""
    for part in filter(None, parts):
        is_unspaced = _UNSPACED_CHARACTER.match(joined[-1:]) and _UNSPACED_CHARACTER.match(part)
        if joined and not is_unspaced:
            joined += " "
        joined += part
    return joined


def mask_quotations(text: str) -> str:
    """Replace each quotation of up to 300 characters with underscores of the same length."""
    return _QUOTATION.sub(lambda match: "_" * len(match.group()), text)


def _mask_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def _continues_sentence(previous: Span, span: Span) -> bool:
    follows_quotation = previous.end == span.start and previous.text.endswith(("」", "』"))
    starts_with_closer = regex.match(r"[\p{Pe}»”]", span.text) is not None
    is_initial = len(previous.text) == 2 and _INITIAL.search(previous.text) is not None
    is_title = _SHORT_TITLE.search(previous.text[-4:]) is not None
    return follows_quotation or starts_with_closer or is_initial or is_title


def _split_at(text: str, separators: Iterable[regex.Match[str]]) -> list[Span]:
    offsets = [0, *(offset for match in separators for offset in match.span()), len(text)]
    return _build_spans(text, zip(offsets[::2], offsets[1::2], strict=True))


def _build_spans(text: str, ranges: Iterable[tuple[int, int]]) -> list[Span]:
    spans = []
    for start, end in ranges:
        part = text[start:end]
        if stripped := part.strip():
            offset = start + len(part) - len(part.lstrip())
            spans.append(Span(offset, offset + len(stripped), stripped))
    return spans
