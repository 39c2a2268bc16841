"""One row of a structured file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Record:
    """One row.

    Attributes:
        location: Where it is in its file, such as "line 3".
        value: A dict with normalised keys, or any other JSON value.
        error: Why the row could not be parsed.
        names: The keys of `value` as the file spells them.
    """

    location: str
    value: Any = None
    error: str = ""
    names: Sequence[str] = ()


def create_record(location: str, value: Any) -> Record:
    if not isinstance(value, dict):
        return Record(location, value)
    return Record(location, {normalize_key(name): cell for name, cell in value.items()}, names=tuple(value))


def normalize_key(name: str) -> str:
    return "_".join(name.replace("-", " ").split()).casefold()


def find_column(names: Iterable[str], candidates: Iterable[str]) -> str | None:
    """Return the element of `names` that matches the earliest of `candidates`, ignoring case and separators."""
    names_by_key = {normalize_key(name): name for name in names}
    return next((names_by_key[key] for key in map(normalize_key, candidates) if key in names_by_key), None)
