"""The interface of a reader of one file in an image data set."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cycleprompt.items import Item, Origin, escape_surrogates
from cycleprompt.readers.base import Reader
from cycleprompt.readers.captions import SIDECAR_EXTENSIONS, CaptionRow, CaptionTable, Fields
from cycleprompt.readers.sample import SampleLoader


@dataclass
class CaptionSources:
    """Where the existing captions of a data set are.

    Attributes:
        table: The file that `captions` names. It takes precedence over every other source.
        metadata: The metadata files, by the absolute path of their directory.
    """

    fields: Fields = field(default_factory=Fields)
    sidecar_extensions: Sequence[str] = SIDECAR_EXTENSIONS
    has_table: bool = False
    table: CaptionTable | None = None
    metadata: dict[Path, list[CaptionTable]] = field(default_factory=dict)

    def get_required_fields(self) -> Fields:
        """Return the columns that a container must have. With a table, they may be the table's instead."""
        return Fields() if self.has_table else self.fields

    def apply_table(self, item: Item, key: str) -> Item:
        return apply_rows(item, self.table.get_rows(key)) if self.table else item


def apply_rows(item: Item, rows: Sequence[CaptionRow]) -> Item:
    """Return `item` with the captions and context of `rows`, where they have any."""
    if not rows:
        return item
    captions = tuple(caption for row in rows for caption in row.captions)
    context = next((row.context for row in rows if row.context), item.context)
    return replace(item, existing_outputs=captions or item.existing_outputs, context=context)


class ImageSourceReader(Reader):
    """Reads one file, which is an image or contains images. `SetupError` means that the whole file is unusable."""

    def __init__(self, path: Path, sources: CaptionSources) -> None:
        self.path, self.sources = path, sources

    @property
    def absolute_path(self) -> Path:
        return Path(os.path.abspath(self.path))

    def create_item(self, record: str = "") -> Item:
        """Return an item with only its id and origin."""
        item_id = f"{self.path}#{record}" if record else str(self.path)
        return Item(escape_surrogates(item_id), origin=Origin(self.absolute_path, record))

    def validate(self) -> None:
        """Raise `SetupError` if the file cannot be opened or lacks a required column."""

    @abstractmethod
    def list_caption_keys(self) -> Iterator[str]:
        """Yield the names by which a file of captions can refer to this file's images."""

    @staticmethod
    @abstractmethod
    def create_loader() -> SampleLoader:
        """Return the object that reads this format's images again by their origins."""
