"""Existing captions of image files: sidecars, metadata files and a file of captions."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.items import MAX_TASK_CHARACTERS, escape_surrogates
from cycleprompt.readers.record import Record, find_column, normalize_key
from cycleprompt.readers.records import read_records
from cycleprompt.readers.text import decode_text

NAME_COLUMNS = ("file_name", "filename", "image", "image_path", "file", "path")
CAPTION_COLUMNS = ("text", "caption", "captions", "txt", "alt_text", "description", "prompt")
SIDECAR_EXTENSIONS = (".txt", ".caption")
MAX_SIDECAR_BYTES = 4 * MAX_TASK_CHARACTERS


@dataclass(frozen=True)
class Fields:
    """The columns that the user named with `field` and `context_field`."""

    caption: str | None = None
    context: str | None = None

    def find_caption_column(self, names: Iterable[str]) -> str | None:
        return find_column(names, [self.caption] if self.caption else CAPTION_COLUMNS)

    def find_context_column(self, names: Iterable[str]) -> str | None:
        return find_column(names, [self.context]) if self.context else None

    def describe_missing(self, names: Collection[str]) -> str:
        """Return a message about a named column that is not in `names`, or an empty string."""
        for keyword, name in (("field", self.caption), ("context_field", self.context)):
            if name and not find_column(names, [name]):
                return f"no column named {name!r} for `{keyword}`. It has: {', '.join(names)}."
        return ""

    def get_captions(self, row: Mapping[str, Any]) -> tuple[str, ...]:
        value = row.get(self.find_caption_column(row) or "")
        values = value if isinstance(value, list) else [value]
        return tuple(text for text in map(format_cell, values) if text.strip())

    def get_context(self, row: Mapping[str, Any]) -> str:
        return format_cell(row.get(self.find_context_column(row) or "")).strip()


@dataclass(frozen=True, slots=True)
class CaptionRow:
    location: str
    name: str
    captions: tuple[str, ...]
    context: str
    error: str = ""


class CaptionTable:
    """A file with a `file_name` column, whose rows are matched to images.

    Attributes:
        invalid_rows: The rows that are malformed or name no existing image, each with its `error`.
    """

    def __init__(self, path: Path, fields: Fields) -> None:
        self.path = path
        self.columns: dict[str, None] = {}
        self.invalid_rows: list[CaptionRow] = []
        self._rows_by_key: dict[str, list[CaptionRow]] = defaultdict(list)
        self._rows = [self._parse_record(record, fields) for record in read_records(path, NAME_COLUMNS, tabular=True)]
        if not find_column(self.columns, NAME_COLUMNS):
            raise SetupError(f"{path} has no column named file_name. It has: {', '.join(self.columns) or 'no rows'}.")

    def match_rows(self, keys: Collection[str], bases: Sequence[str], by_base_name: bool = False) -> None:
        """Assign each row to one of `keys` (absolute paths or member names), trying its name under each base."""
        known = {normalize_name(key) for key in keys}
        keys_by_base_name = defaultdict(list)
        for key in known if by_base_name else ():
            keys_by_base_name[os.path.basename(key)].append(key)
        for row in self._rows:
            paths = [os.path.abspath(os.path.join(base, row.name.replace("\\", "/"))) for base in bases]
            matches = [key for key in map(normalize_name, [*paths, row.name]) if key in known]
            similar = keys_by_base_name.get(normalize_name(row.name), [])
            if row.error:
                self._reject_row(row, row.error)
            elif matches or len(similar) == 1:
                self._rows_by_key[(matches or similar)[0]].append(row)
            elif similar:
                self._reject_row(row, f"{len(similar)} images are named {row.name!r}; give the relative path")
            elif not any(map(os.path.exists, paths)):
                self._reject_row(row, f"there is no image named {row.name!r}")
        self._rows.clear()

    def get_rows(self, key: str) -> Sequence[CaptionRow]:
        return self._rows_by_key.get(normalize_name(key), ())

    @property
    def has_matches(self) -> bool:
        return bool(self._rows_by_key)

    def _parse_record(self, record: Record, fields: Fields) -> CaptionRow:
        row = record.value if isinstance(record.value, dict) else {}
        self.columns.update(dict.fromkeys(row))
        name = get_file_name(row)
        error = record.error or ("" if name else "the row has no file_name")
        return CaptionRow(record.location, name, fields.get_captions(row), fields.get_context(row), error)

    def _reject_row(self, row: CaptionRow, cause: str) -> None:
        message = escape_surrogates(f"{self.path}, {row.location}: {cause}.")
        self.invalid_rows.append(CaptionRow(row.location, row.name, (), "", message))


def get_file_name(row: Mapping[str, Any]) -> str:
    """Return the image's name in a row with normalised keys."""
    return next((row[column].strip() for column in NAME_COLUMNS if isinstance(row.get(column), str)), "")


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def format_cell(value: Any) -> str:
    if value is None:
        return ""
    return escape_surrogates(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def list_sidecar_paths(image: Path, extensions: Iterable[str]) -> Iterator[Path]:
    for extension in extensions:
        yield image.with_name(image.name + extension)
        if image.suffix and normalize_key(image.suffix) != normalize_key(extension):
            yield image.with_name(image.stem + extension)


def read_sidecar(path: Path) -> str:
    """Return the text without surrounding whitespace, or an empty string if there is no such file."""
    return decode_sidecar(read_sidecar_bytes(path), path)


def read_sidecar_bytes(path: Path) -> bytes:
    try:
        if not os.path.isfile(path):
            return b""
        if path.stat().st_size > MAX_SIDECAR_BYTES:
            raise ItemError(f"{path} is over the limit of {MAX_SIDECAR_BYTES:,} bytes for a caption.")
        return path.read_bytes()
    except OSError as error:
        raise ItemError(f"Cannot read {path}: {error.strerror}.") from error


def decode_sidecar(content: bytes, path: Path) -> str:
    try:
        return decode_text(content).strip()
    except UnicodeError as error:
        raise ItemError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
