"""Text that a chat model addresses to its user: introductions, closing remarks and refusals.

Every pattern is anchored at the start of a line or a sentence, so text that a caption quotes does not match.
"""

import re

from cycleprompt.pipelines.caption.segmentation import mask_quotations, split_sentences


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['’]"), re.IGNORECASE)  # noqa: RUF001


_OUTPUT_NOUN = r"(?:caption|description|alt[- ]text|tags|keywords|answer|version)"
_IMAGE_NOUN = r"(?:image|picture|photo|photograph|attachment|file|chart|screenshot)s?"
_ACKNOWLEDGEMENT = r"(?:sure(?: thing)?|certainly|of course|okay|ok|alright|absolutely|got it|no problem|gladly)"
_ANNOUNCEMENT = (
    rf"(?:(?:here|below)(?: is| are|'s)\b[^:.\n]{{0,60}}?\b(?:{_OUTPUT_NOUN}|{_IMAGE_NOUN}|what|breakdown|summary)\b"
    r"|here (?:you go|it is)\b"
    r"|(?:let me|let's|I'll|I will|I can|I'd be (?:happy|glad) to) (?:describe|write|caption|analy[sz]e|look|take a"
    r"|break|provide|give|help|do)\b)"
)
_INTRODUCTION = _compile(
    rf"(?:{_ACKNOWLEDGEMENT}[,!.]\s*)?(?:based on [^,:\n]{{1,40}}, )?{_ANNOUNCEMENT}[^:.!\n]{{0,100}}(?:[:.!]+|$)\s*"
    rf"|{_ACKNOWLEDGEMENT}(?:[!.]\s+|[,!.]*$)"
    rf"|(?:(?:image|photo|final|revised|corrected|improved|updated|detailed|short) )?{_OUTPUT_NOUN}"
    r"(?: \([^)]{0,20}\))?(?::\s*|$)"
)
_TRANSLATED_INTRODUCTION = _compile(
    r"(?!(?:an?|the) ).{0,80}(?:descri|beschr|bildunterschrift|légende|legenda|didascalia|описани|подпись"
    r"|描述|说明|説明|キャプション|설명).{0,40}[:：]$"  # noqa: RUF001
)
_CLOSING_REMARK = _compile(
    r"(?:please )?(?:let me know|feel free to)\b|(?:I )?hope (?:this|that) (?:helps|is|works|meets)\b"
    r"|(?:would|do) you (?:like|want|need) (?:me|an?|any|more)\b|(?:want me to|shall I|should I|is there anything)\b"
    r"|if you(?:'d| would)? (?:like|want|need|prefer|have)\b.*\b(?:I|me)\b|I can also\b"
)
_WORD_COUNT = _compile(
    r"(?:[(\[](?:word count: ?\d+(?: words)?|(?:about |~)?\d+ words)[)\]]|\bword count: ?\d+(?: words)?)\.?$"
)

_APOLOGY = (
    r"(?:(?:I'm|I am) (?:\w+ )?(?:sorry|afraid)|sorry|I apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|as an? (?:AI|text|(?:large )?language model)[^,.]{0,40})"
)
_INABILITY = (
    r"I(?: (?:\w+ly )?(?:can't|cannot|can not|won't|will not|couldn't|could not|don't|do not)"
    r"|(?:'m| am| was) (?:\w+ly )?(?:unable|not))\b"
)
_REFUSED_ACTION = (
    r"(?:help|assist|provide|describ|caption|comply|fulfil|generat|creat|writ|process|analy[sz]|view|access|interpret"
    r"|identify|recogni[sz]|know who|tell who|engage|discuss|comment|continue|proceed|respond|answer|share"
    rf"|do (?:that|this)|(?:see|open|read|have|find|receive)\b.{{0,20}}?\b{_IMAGE_NOUN}\b)"
)
_REFUSAL = _compile(
    rf"{_APOLOGY}\b[^.!]{{0,60}}?[,.!]? (?:but )?"
    rf"(?:{_INABILITY}|(?:this|that|your) (?:request|content|{_IMAGE_NOUN})\b)"
    rf"|{_APOLOGY}[.!]*$|I (?:must|have to) (?:\w+ly )?(?:decline|refuse)\b"
    rf"|{_INABILITY}[^.,]{{0,30}}? {_REFUSED_ACTION}"
    r"|I(?:'m| am) (?:just |only )?an? (?:AI|text-(?:based|only)|(?:large )?language model)\b"
    rf"|(?:{_APOLOGY}, (?:but )?)?(?:it (?:seems|looks|appears) (?:like |that )?)?"
    rf"(?:(?:there(?: is|'s| was) )?no {_IMAGE_NOUN} (?:was |is |has been )?(?:attached|provided|uploaded|included)"
    rf"|you (?:haven't|have not|didn't|did not|forgot to) (?:attach|upload|provid|includ|shar)"
    rf"|(?:the|your) {_IMAGE_NOUN} (?:didn't|did not|failed to) (?:come through|upload|attach))"
    rf"|(?:please|could you(?: please)?) (?:upload|attach|provide|share) (?:an?|the|your) {_IMAGE_NOUN}\b"
    rf"|(?:this|that|your) (?:request|content|{_IMAGE_NOUN}) (?:violates|goes against|is against)"
    r" .{0,30}(?:polic|guideline)"
    r"|(?:es tut mir leid|tut mir leid|entschuldigung|leider kann ich|ich kann [^.]{0,60}(?:nicht|keine)"
    r"|(?:je suis )?désolée?,|je ne (?:peux|suis) pas|lo siento|no puedo|mi dispiace|non posso|desculpe|sinto muito"
    r"|não posso|het spijt me|przepraszam|üzgünüm|извините|к сожалению, я|я не могу)(?!\w)"
    r"|(?:很|非常)?抱歉|对不起|對不起|我(?:无法|無法|不能)|申し訳|すみません|죄송"
)
_IDENTITY_DISCLAIMER = _compile(r"\b(?:identify|recogni[sz]e|who)\b")
_PERSONAL_PRONOUN = _compile(r"\b(?:I|me|my|you|your|please)\b")


def strip_introduction(lines: list[str]) -> list[str]:
    """Remove what precedes the caption, such as "Sure! Here is a caption:"."""
    for index, line in enumerate(lines):
        while match := _INTRODUCTION.match(line):
            line = line[match.end() :]
        following = lines[index + 1 :]
        if line and not (any(following) and _TRANSLATED_INTRODUCTION.match(line)):
            return [line, *following]
    return []


def strip_closing_remarks(lines: list[str]) -> list[str]:
    """Remove what follows the caption: a word count, an offer, or a question in its own paragraph."""
    lines = list(lines)
    while lines:
        line = _WORD_COUNT.sub("", lines.pop()).rstrip()
        for sentence in reversed(split_sentences(line)):
            if not _CLOSING_REMARK.match(sentence):
                break
            line = line.removesuffix(sentence).rstrip()
        is_own_paragraph = len(lines) >= 2 and not lines[-1] and not lines[-2].endswith(":")
        if line and not (is_own_paragraph and line.endswith(("?", "？", "؟"))):  # noqa: RUF001
            return [*lines, line]
    return []


def is_refusal(text: str) -> bool:
    """Return whether `text` starts by declining the request, or by saying that the model received no image."""
    return _REFUSAL.match(text.lstrip()) is not None


def strip_identity_disclaimer(text: str) -> str:
    """Return the description that follows "I can't identify people in images.", or `text` if there is none."""
    sentences = split_sentences(text)
    if not (sentences and is_refusal(text) and _IDENTITY_DISCLAIMER.search(sentences[0])):
        return text
    description = [sentence for sentence in sentences[1:] if not _PERSONAL_PRONOUN.search(mask_quotations(sentence))]
    return " ".join(description) or text
