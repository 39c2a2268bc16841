"""Removal of people's sensitive traits from the text of a basic model.

An advanced model is told not to state them. A basic model can neither follow that rule nor judge a sentence by it, and
it writes only English, so its text is filtered by these patterns before any claim is checked.
"""

import re

from cycleprompt.pipelines.caption.segmentation import join_text, split_sentences

_PERSON = (
    r"(?:(?:wo|gentle|business|police|fisher)?m[ae]n|people|child(?:ren)?|(?:bab|lad|famil)(?:y|ies)|(?:person"
    r"|individual|male|female|boy|girl|guy|kid|toddler|teen(?:ager)?|adult|couple|mother|father|parent|friend|bride"
    r"|groom|student|teacher|worker|vendor|farmer|chef|waiter|doctor|nurse|patient|officer|soldier|pilot|astronaut"
    r"|driver|musician|singer|dancer|actor|athlete|player|rider|cyclist|surfer|skier|skater|swimmer"
    r"|(?:skate|snow)boarder|catcher|umpire|referee|spectator)s?)"
)
_AGE = r"(?:young(?:er)?|little|teenage|middle-aged|old(?:er)?|elderly|senior)"
_SKIN_COLOUR = r"(?:light|fair|pale|medium|olive|tan|tanned|dark|brown|white|black)(?:er)?"
_GROUP = (
    r"(?:(?:(?:south|east|southeast) )?asian|african(?:[- ]american)?|caucasian|hispanic|latin[oax]|indian|arab"
    r"|middle[- ]eastern|native american|indigenous|chinese|japanese|korean|mexican|european"
    r"|muslim|jewish|christian|catholic|hindu|sikh|buddhist|amish|gay|lesbian|transgender"
    r"|disabled|handicapped|blind|deaf|obese|overweight|pregnant)"
)
_TRAIT = rf"(?:{_GROUP}|{_SKIN_COLOUR}[- ]skinned|(?<!and )(?:white|black))"
_SKIN = rf"(?:an? )?{_SKIN_COLOUR}(?:[- ]\w+ed| {_SKIN_COLOUR})? (?:skin(?: tones?| colou?r)?|complexion)"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_MENTIONS_PERSON = _compile(rf"\b(?:{_PERSON}|he|she|his|her)\b")
_REQUEST = _compile(r"\b(?:skin|complexion|racial|ethnic|nationalit|religio|disabilit|sexual)")
_NEGATION = _compile(r"\b(?:no|not|never|avoid|without|omit|exclude|ignore|leave out)\b|n['’]t\b")  # noqa: RUF001
_MODIFIER = _compile(rf"\b(?P<article>an? )?(?P<traits>(?:{_TRAIT},? )+)(?=(?P<next>(?:{_AGE} )?{_PERSON})\b(?!'|-))")
_PHRASE = _compile(rf"(?:(?<=with )|(?<=has )){_SKIN}(?:,| and) | with {_SKIN}\b(?!,| and )| of {_GROUP} descent")
_STATEMENT = _compile(
    rf"\b(?:{_SKIN}|skin (?:tone|colou?r|is)|complexion|ethnicity|{_GROUP} (?:descent|origin|heritage)"
    rf"|(?:{_PERSON}|he|she|who) (?:is|are|(?:appears?|seems?) to be) (?:likely )?{_TRAIT}(?=[,.]| and\b|$))"
)


def requests_sensitive_traits(instruction: str) -> bool:
    return any(_REQUEST.search(text) and not _NEGATION.search(text) for text in split_sentences(instruction))


def remove_sensitive_traits(text: str, user_text: str = "") -> str:
    """Return `text` without each trait, or without its sentence if the trait is what the sentence states.

    `user_text` is the instruction and the context. A phrase that it contains, such as "Sikh man", is kept.
    """
    if not _MENTIONS_PERSON.search(text):
        return text

    def remove_modifier(match: re.Match[str]) -> str:
        if (match["traits"] + match["next"]).casefold() in user_text.casefold():
            return match[0]
        if not match["article"]:
            return ""
        return match["article"][0] + ("n " if match["next"][0] in "aeiou" else " ")

    sentences = split_sentences(text)
    edited = [_match_case(_PHRASE.sub("", _MODIFIER.sub(remove_modifier, own)), own) for own in sentences]
    kept = [sentence for sentence in edited if not _STATEMENT.search(sentence)]
    return text if kept == sentences else join_text(kept)


def _match_case(edited: str, original: str) -> str:
    return edited[:1].upper() + edited[1:] if original[0].isupper() else edited
