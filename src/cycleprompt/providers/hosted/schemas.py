"""Converts a JSON schema to the strict subset that hosted providers require."""

from typing import Any

_SCHEMA_MAPPINGS = ("properties", "$defs")
_SCHEMA_LISTS = ("anyOf", "allOf", "oneOf", "prefixItems")


def make_schema_strict(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a copy in which every object requires all of its properties and allows no others, without defaults."""
    strict = {keyword: value for keyword, value in schema.items() if keyword != "default"}
    for keyword in strict.keys() & _SCHEMA_MAPPINGS:
        strict[keyword] = {name: make_schema_strict(member) for name, member in strict[keyword].items()}
    for keyword in strict.keys() & _SCHEMA_LISTS:
        strict[keyword] = [make_schema_strict(member) for member in strict[keyword]]
    if isinstance(strict.get("items"), dict):
        strict["items"] = make_schema_strict(strict["items"])
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    return strict
