"""Reasoning markers and answer delimiters in a model's response."""

import re

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_ANSWER_TAGS = {"<answer>": "</answer>", "<|begin_of_box|>": "<|end_of_box|>"}
# A tag next to a quotation mark, or between two spaces, is mentioned by the text and delimits nothing.
_UNOPENED_END_TAG = re.compile(r"""(?<!["'`])(?:(?<! )</think>|</think>(?! ))(?!["'`])""")


def strip_reasoning(text: str) -> str:
    """Return the answer in `text`, without leading reasoning or the delimiters that enclose the answer.

    Reasoning that was truncated before its end tag leaves an empty answer. Indentation is preserved.
    """
    answer = _strip_leading_reasoning(text)
    for start_tag, end_tag in _ANSWER_TAGS.items():
        if answer.lstrip().startswith(start_tag):
            enclosed, _, remainder = answer.lstrip().removeprefix(start_tag).partition(end_tag)
            answer = (enclosed + remainder).strip("\r\n")
    return answer


def _strip_leading_reasoning(text: str) -> str:
    for start_tag, end_tag in _REASONING_TAGS.items():
        if text.lstrip().startswith(start_tag):
            return text.partition(end_tag)[2].lstrip("\r\n")
    # Some chat templates put the start tag in the prompt, so that the response holds only the end tag.
    if match := _UNOPENED_END_TAG.search(text):
        before = text[: match.start()]
        is_inside_code = any(before.count(delimiter) % 2 for delimiter in ("```", '"""', "'''"))
        if not is_inside_code and "<think>" not in before:
            return text[match.end() :].lstrip("\r\n")
    return text
