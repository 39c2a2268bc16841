"""The unit of work that readers produce and pipelines process."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from cycleprompt.errors import ItemError

MAX_IMAGE_BYTES = 500 * 2**20
MAX_TASK_CHARACTERS = 200_000


@dataclass(frozen=True)
class Origin:
    """The location of an item's source.

    Attributes:
        path: The absolute path of the image file, or of the file that contains the item.
        record: The item's key in that file, such as a row index or a member name. Empty if the file is the source.
    """

    path: Path
    record: str = ""


@dataclass(frozen=True)
class Item:
    """One input.

    Attributes:
        id: The name that results show. It is unique among a reader's items.
        source: A text, the bytes of an image file, or the path of an image file.
        existing_outputs: Outputs that the user already has, such as a caption or candidate solutions.
        context: Text that accompanies the source.
        origin: Where the source was read, if it can be read again.
        attributes: JSON values that a reader and a pipeline agree on, such as a task's `entry_point`.
        error: Why the item cannot be processed. It fails alone, with this message.
    """

    id: str
    source: str | bytes | Path = field(default="", repr=False)
    existing_outputs: tuple[str, ...] = ()
    context: str = ""
    origin: Origin | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    error: str = ""

    def load(self) -> Self:
        """Return the item with a path source replaced by the file's bytes."""
        if not isinstance(self.source, Path):
            return self
        try:
            if not self.source.is_file():
                raise ItemError("No such file. Check the path.")
            if self.source.stat().st_size > MAX_IMAGE_BYTES:
                raise ItemError(f"The file is over the limit of {MAX_IMAGE_BYTES >> 20} MB. Save a smaller copy.")
            return replace(self, source=self.source.read_bytes())
        except OSError as error:
            raise ItemError(f"Cannot read the file: {error.strerror}.") from error

    @property
    def text(self) -> str:
        """The source of a text item."""
        if not isinstance(self.source, str):
            raise ItemError("The source is an image, and this pipeline takes text.")
        return self.source

    @property
    def image_bytes(self) -> bytes:
        """The source of a loaded image item."""
        if not isinstance(self.source, bytes):
            raise ItemError("The source is text, and this pipeline takes images.")
        return self.source

    @cached_property
    def source_digest(self) -> str:
        """The SHA-256 of a loaded item's source. It identifies the item wherever its file is."""
        content = self.source.encode() if isinstance(self.source, str) else self.image_bytes
        return hashlib.sha256(content).hexdigest()


def create_text_item(item_id: str, text: str, **attributes: Any) -> Item:
    """Create an item with normalised line endings. An empty or oversized `text` sets its `error`."""
    if len(text) > MAX_TASK_CHARACTERS:
        return Item(item_id, error=f"The task is over the limit of {MAX_TASK_CHARACTERS:,} characters.")
    text = escape_surrogates(text.replace("\r\n", "\n"))
    return Item(item_id, text, attributes=attributes, error="" if text.strip() else "The task is empty.")


def escape_surrogates(text: str) -> str:
    """File names and JSON can hold unpaired surrogates, which SQLite and services reject."""
    return text.encode(errors="backslashreplace").decode()
