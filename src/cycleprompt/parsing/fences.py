"""Fenced code blocks in a model's response, including the malformed ones that models write."""

import re
from dataclasses import dataclass

# Prose may precede the fence on its line if it ends with a colon or a full stop.
_OPENING = re.compile(r"(?P<indent>[ \t]*+)(?P<prose>[^`~]*+)(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<rest>.*)")
_LANGUAGE = re.compile(r"(?i:py(?:thon)?3?)(?:\s+|$)|[\w+-]*+\s*+$")


@dataclass(frozen=True)
class FencedBlock:
    """`language` is the lowercase info string, if any. `closed` is False if the text ends inside the block."""

    text: str
    closed: bool
    language: str = ""


def find_fenced_blocks(text: str) -> list[FencedBlock]:
    """Return the blocks in order, in time linear in the length of `text`."""
    blocks: list[FencedBlock] = []
    lines: list[str] = []
    fence = indent = language = ""
    for line in text.replace("\r\n", "\n").split("\n"):
        if not fence:
            opening = _OPENING.fullmatch(line)
            if not opening or opening["prose"].rstrip()[-1:] not in ("", ":", "."):
                continue
            fence, indent, lines = opening["fence"], opening["indent"], []
            info = _LANGUAGE.match(opening["rest"])
            language = info[0].strip().lower() if info else ""
            line = opening["rest"][info.end() if info else 0 :]
            if not line:
                continue
        line = line.removeprefix(indent)
        if line.rstrip().endswith(fence):
            blocks.append(FencedBlock("\n".join([*lines, line.rstrip().rstrip(fence[0])]), True, language))
            fence = ""
        else:
            lines.append(line)
    if fence:
        blocks.append(FencedBlock("\n".join(lines), False, language))
    return blocks
