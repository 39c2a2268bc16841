"""JSON objects in a model's response, and the schemas that request them."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import json_repair
from pydantic import BaseModel, BeforeValidator, ValidationError, WithJsonSchema

from cycleprompt.errors import UnusableResponseError

ResponseT = TypeVar("ResponseT", bound=BaseModel)
MAX_OBJECT_STARTS = 50
MAX_REPAIR_CHARACTERS = 20_000

_OBJECT_START = re.compile(r"""\{\s*+(?:["'“]|\w++\s*+:)""")
_STRING_OR_BRACE = re.compile(r""""(?:[^"\\]|\\.)*+"?|(?<!\w)'(?:[^'\\\n]|\\.)*+'|[{}]""", re.DOTALL)


def parse_json_response(text: str, model_type: type[ResponseT], description: str) -> ResponseT:
    """Return the last JSON object in `text` that validates as `model_type`.

    A malformed object (a trailing comma, single quotes, Python literals) is repaired. A truncated one, whose braces do
    not balance, never is. Raises `UnusableResponseError`, which names `description`, if there is no valid object.
    """
    parsed, problem = None, "it holds no complete JSON object"
    for value in _find_objects(text):
        try:
            parsed = model_type.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    if parsed is None:
        raise UnusableResponseError(f"the {description} could not be read ({problem})")
    return parsed


def _find_objects(text: str) -> Iterator[Any]:
    end = 0
    for _ in range(MAX_OBJECT_STARTS):
        if not (match := _OBJECT_START.search(text, end)):
            return
        start = match.start()
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        except (ValueError, RecursionError):
            value, end = _repair_object(text, start)
        if isinstance(value, dict):
            yield _replace_surrogates(value)


def _repair_object(text: str, start: int) -> tuple[Any, int]:
    """Return the repaired object at `start` and its end, or None and the index at which to continue the search."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start, start + MAX_REPAIR_CHARACTERS):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            try:
                return json_repair.loads(text[start : token.end()], skip_json_loads=True), token.end()
            except (ValueError, RecursionError):
                break
    return None, start + 1


def _replace_surrogates(value: Any) -> Any:
    """Replace lone surrogates, which JSON can escape but UTF-8 cannot encode."""
    try:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        return {}


def _convert_to_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# Annotates a `str` field that accepts any JSON value, such as `"actual": 4`. Null becomes "".
COERCE_TO_TEXT = BeforeValidator(_convert_to_text)


def limit_length(max_characters: int) -> Any:
    """Annotate a `str` field with a `maxLength` for constrained decoding. A longer value still validates."""
    return WithJsonSchema({"type": "string", "maxLength": max_characters})


def build_schema(model_type: type[BaseModel]) -> dict[str, Any]:
    """Return a JSON schema in which every property is required and no other is allowed."""
    schema = model_type.model_json_schema()
    for definition in (schema, *schema.get("$defs", {}).values()):
        if "properties" in definition:
            definition.update(required=list(definition["properties"]), additionalProperties=False)
    return schema
