"""Extraction of a caption from a model's response. Wording, case and punctuation stay as the model wrote them."""

import re
from itertools import zip_longest

from cycleprompt.errors import UnusableResponseError, format_one_line
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.reasoning import strip_reasoning
from cycleprompt.pipelines.caption import framing, segmentation
from cycleprompt.pipelines.caption.limits import CaptionLimits

_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>|<end_of_(?:utterance|turn)>|</s>\s*\Z|\A\s*<caption>|</caption>\s*\Z")
_ANSWER_BOX = re.compile(r"<\|begin_of_box\|>(.*?)<\|end_of_box\|>[.\s]*\Z", re.DOTALL)
_RULE_OR_FENCE = re.compile(r"[-*_=]{3,}|(?:```|~~~)\w*")
_HEADING = re.compile(r"#{1,6} |\*\*[^*]{1,60}(?<![.!?\"])\*\*$")
_EMPHASIS = re.compile(r"\*\*(?=\S)([^*]+)\*\*|^\*([^*]+)\*$")
_LIST_MARKER = re.compile(r"(?:[-*•]|\d{1,2}[.)]) ")
_ENCLOSING_QUOTES = re.compile(r'"([^"]+)"|“([^“”]+)”|`([^`]+)`')
MIN_TAG_COUNT = 3
MAX_TAG_WORDS = 4


class RefusalError(UnusableResponseError):
    """The model declined to describe the image."""


def extract_caption(response: ModelResponse, limits: CaptionLimits, *, tags: bool = False) -> str:
    """Return the caption in `response`, within `limits` and without the prefix. `tags` selects a tag list.

    Raises:
        RefusalError: The response is a refusal.
        UnusableResponseError: The response holds no complete sentence or tag.
    """
    if tags:
        return limits.truncate_tags(extract_tags(response))
    return limits.truncate(extract_text(response))


def extract_text(response: ModelResponse) -> str:
    """Return `response` as one paragraph, without markup, framing, repeated sentences or a truncated last sentence."""
    text = _join_lines(_extract_lines(response))
    if match := _ENCLOSING_QUOTES.fullmatch(text):
        text = match.group(match.lastindex or 0).strip()
    text = framing.strip_identity_disclaimer(text)
    _reject_refusal(text)
    sentences = segmentation.split_sentences(text)
    if response.truncated and len(sentences) == 1 and _is_tag_list(text):
        return ", ".join(extract_tags(response))
    complete = sentences
    if response.truncated and sentences and not segmentation.is_complete_sentence(sentences[-1]):
        complete = sentences[:-1]
    unique = list(dict.fromkeys(complete))
    if not any(character.isalnum() for sentence in unique for character in sentence):
        raise _create_empty_error(response)
    return text if unique == sentences else segmentation.join_text(unique)


def extract_tags(response: ModelResponse) -> list[str]:
    """Return the distinct, complete tags in `response`, in order."""
    text = "\n".join(_strip_list_marker(line) for line in _extract_lines(response))
    _reject_refusal(text)
    tags = [tag.text for tag in segmentation.find_tags(text)]
    if response.truncated:
        tags = tags[:-1]
    elif tags and tags[-1].count(".") == 1:
        tags[-1] = tags[-1].removesuffix(".")
    unique: dict[str, str] = {}
    for tag in filter(None, tags):
        unique.setdefault(tag.casefold(), tag)
    if not unique:
        raise _create_empty_error(response)
    return list(unique.values())


def _extract_lines(response: ModelResponse) -> list[str]:
    """Return the lines of the answer, without markup or framing. One empty line separates paragraphs."""
    if response.refusal:
        raise RefusalError(response.refusal)
    text = strip_reasoning(response.text.encode(errors="replace").decode())
    if text.count("<|begin_of_box|>") == 1 and (box := _ANSWER_BOX.search(text)):
        before = text[: box.start()]
        text = box.group(1) if before.rstrip(" ").endswith(("\n", ":")) else text
    lines = [" ".join(line.split()).removeprefix("> ") for line in _SPECIAL_TOKEN.sub("", text).splitlines()]
    lines = [line for line in lines if not _RULE_OR_FENCE.fullmatch(line)]
    return _strip_framing([line for line in lines if not _HEADING.match(line)]) or _strip_framing(lines)


def _strip_framing(lines: list[str]) -> list[str]:
    text = "\n".join(_EMPHASIS.sub(r"\1\2", re.sub(r"^#{1,6} ", "", line)) for line in lines)
    lines = re.sub(r"\n{3,}", "\n\n", text).splitlines()
    return framing.strip_closing_remarks(framing.strip_introduction(lines))


def _join_lines(lines: list[str]) -> str:
    """Join wrapped lines. A list item or a paragraph that ends without punctuation gets a full stop."""
    if len(lines) == 1:
        return lines[0].removeprefix("- ")
    parts = []
    for line, following in zip_longest(lines, lines[1:]):
        is_last_item = following is None and _LIST_MARKER.match(line)
        ends_block = following is not None and (not following or _LIST_MARKER.match(following))
        terminator = "." if (is_last_item or ends_block) and line[-1:].isalnum() else ""
        parts.append(_strip_list_marker(line) + terminator)
    return segmentation.join_text(parts)


def _strip_list_marker(line: str) -> str:
    marker = _LIST_MARKER.match(line)
    return line[marker.end() :] if marker else line


def _is_tag_list(text: str) -> bool:
    tags = segmentation.find_tags(text)
    if len(tags) < MIN_TAG_COUNT or segmentation.is_complete_sentence(text):
        return False
    return all(len(tag.text.split()) <= MAX_TAG_WORDS for tag in tags)


def _reject_refusal(text: str) -> None:
    if framing.is_refusal(text):
        raise RefusalError(f"the model refused: {format_one_line(text, 160)}")


def _create_empty_error(response: ModelResponse) -> UnusableResponseError:
    if response.truncated:
        return UnusableResponseError("the caption was truncated before its first sentence ended; increase `max_tokens`")
    return UnusableResponseError("the caption was empty")
