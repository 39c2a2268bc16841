"""The examples that a description states: doctests, `f(1) == 2` with any usual sign, and labelled inputs."""

import ast
import doctest
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cycleprompt.parsing.python import find_syntax_error, parse_expression

MAX_EXAMPLES = 50
MAX_LITERAL_CHARACTERS = 1000
_MISSING = object()

_RESULT_SIGN = re.compile(
    r"[ \t]*(?:#\s*)?(?:=*>|==?|->|➞|→|:|(?:should |will |must )?(?:returns?|gives?|be|equals?|is)\b:?|\n|(?<=[#] ))\s*"
)
_LABELLED = re.compile(
    r"\b(?:inputs?\s*:|for\b(?=\s+\w+\s*=))(?P<arguments>.{1,400}?)"
    r"(?:\boutputs?\s*(?::|should be|is)|\bresult (?:should be|is))\s*",
    re.IGNORECASE | re.DOTALL,
)
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}
Signatures = Mapping[str, list[str]]  # the parameter names of each function


@dataclass(frozen=True)
class Call:
    """A call with literal arguments."""

    name: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)

    def to_source(self) -> str:
        keywords = [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"{self.name}({', '.join([*map(repr, self.arguments), *keywords])})"


@dataclass(frozen=True)
class StatedExample:
    call: Call
    expected: Any


@dataclass(frozen=True)
class Examples:
    """`doctests` share one namespace. `skipped_count` doctests are neither valid Python nor a stated example."""

    doctests: list[doctest.Example]
    stated: list[StatedExample]
    skipped_count: int


def parse_examples(description: str, signatures: Signatures) -> Examples:
    doctests, skipped_count = [], 0
    prose = ""
    for part in _split_doctests(description):
        if isinstance(part, str):
            prose += part
        elif part.options.get(doctest.SKIP):
            skipped_count += 1
        elif (not part.want or find_syntax_error(part.source)) and find_stated_examples(
            part.source + part.want, signatures
        ):
            prose += f"\n{part.source}{part.want}\n"  # such as `>>> f(1) == 2` with no output line
        elif find_syntax_error(part.source):
            skipped_count += 1
        else:
            doctests.append(part)
    return Examples(doctests, find_stated_examples(prose, signatures), skipped_count)


def _split_doctests(description: str) -> list[str | doctest.Example]:
    for text in (description, inspect.cleandoc(description)):
        try:
            return doctest.DocTestParser().parse(text)
        except ValueError:  # inconsistent indentation, or no space after the prompt
            continue
    return [description]


def find_stated_examples(text: str, signatures: Signatures) -> list[StatedExample]:
    examples = [example for name, parameters in signatures.items() for example in _find_calls(text, name, parameters)]
    if len(signatures) == 1:
        examples += _find_labelled_examples(text, *next(iter(signatures.items())))
    return list({repr(example): example for example in examples}.values())[:MAX_EXAMPLES]


def _find_calls(text: str, name: str, parameters: list[str]) -> Iterator[StatedExample]:
    for match in re.finditer(rf"(?<![\w(]){re.escape(name)} ?(?=\()", text):
        rest = text[match.end() : match.end() + MAX_LITERAL_CHARACTERS]
        for parenthesis in re.finditer(r"\)", rest):
            if call := parse_literal_call(f"{name}{rest[: parenthesis.end()]}", parameters):
                sign = _RESULT_SIGN.match(rest, parenthesis.end())
                if sign and (expected := _parse_leading_literal(rest[sign.end() :])) is not _MISSING:
                    yield StatedExample(call, expected)
                break


def _find_labelled_examples(text: str, name: str, parameters: list[str]) -> Iterator[StatedExample]:
    for match in _LABELLED.finditer(text):
        arguments = match["arguments"].strip().rstrip(",")
        arguments = re.sub(r"(?<=[\]\)\d\"'])\s*\n\s*(?=\w+\s*[=:])", ", ", arguments).strip()
        arguments = re.sub(r"(^|, *)([A-Za-z_]\w*) *:", r"\1\2=", re.sub(r",?\s+the$", "", arguments))
        call = parse_literal_call(f"{name}({arguments})", parameters)
        expected = _parse_leading_literal(text[match.end() : match.end() + MAX_LITERAL_CHARACTERS])
        if call and len(call.arguments) + len(call.keywords) == len(parameters) and expected is not _MISSING:
            yield StatedExample(call, expected)


def parse_literal_call(text: str, parameters: list[str]) -> Call | None:
    """Parse a call with literal arguments. Keywords that are not in `parameters` are labels for positions."""
    node = parse_expression(text)
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return None
    arguments = tuple(map(_evaluate_literal, node.args))
    keywords = {keyword.arg or "": _evaluate_literal(keyword.value) for keyword in node.keywords}
    if any(value is _MISSING for value in (*arguments, *keywords.values())):
        return None
    if set(keywords) <= set(parameters):
        return Call(node.func.id, arguments, keywords)
    return Call(node.func.id, (*arguments, *keywords.values()))


def _parse_leading_literal(text: str) -> Any:
    """Return the longest literal that `text` starts with. It may span lines only inside brackets."""
    if not text.startswith(("[", "(", "{")):
        text = text.partition("\n")[0]
    for end in reversed([match.start() for match in re.finditer(r"(?<=\S)(?=\s|[.,;]\s|[.,;]?$)", text)]):
        if not re.match(r"\s*[-+*/=]\s", text[end:]) and not text[:end].endswith((".", ",")):
            node = parse_expression(text[:end])
            if node and (value := _evaluate_literal(node)) is not _MISSING:
                return value
    return _MISSING


def _evaluate_literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return _JSON_CONSTANTS.get(node.id, _MISSING)
    try:
        value = ast.literal_eval(node)
        ast.literal_eval(repr(value))  # it must reach the sandbox as text
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return _MISSING
    return value
