"""An image file, with its sidecar or its row of a metadata file."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.items import Item, Origin, escape_surrogates
from cycleprompt.readers.captions import NAME_COLUMNS, get_file_name, list_sidecar_paths, normalize_name, read_sidecar
from cycleprompt.readers.discovery import METADATA_FILES
from cycleprompt.readers.image_source import ImageSourceReader, apply_rows
from cycleprompt.readers.record import find_column, normalize_key
from cycleprompt.readers.records import read_records
from cycleprompt.readers.sample import Sample, SampleLoader


class ImageFileReader(ImageSourceReader):
    """A sidecar takes precedence over a metadata file, unless `field` names a column.

    An unreadable sidecar sets `attributes["caption_error"]`: it matters only where existing captions are used.
    """

    def __iter__(self) -> Iterator[Item]:
        path = self.absolute_path
        item = replace(self.create_item(), source=path)
        if os.path.isdir(path):
            yield replace(item, error="Cannot list the directory. Check its permissions.")
            return
        for directory in reversed(path.parents) if self.sources.metadata else ():
            for table in self.sources.metadata.get(directory, ()):
                item = apply_rows(item, table.get_rows(str(path)))
        if not self.sources.fields.caption:
            item = self._apply_sidecar(item)
        yield self.sources.apply_table(item, str(path))

    def list_items(self) -> Iterator[Item]:
        yield self.create_item()

    def validate(self) -> None:
        if not os.path.exists(self.path):
            raise SetupError(f"No such file or directory: {escape_surrogates(str(self.path))}. Check the path.")

    def list_caption_keys(self) -> Iterator[str]:
        yield str(self.absolute_path)

    @staticmethod
    def create_loader() -> SampleLoader:
        return ImageFileLoader()

    def _apply_sidecar(self, item: Item) -> Item:
        try:
            texts = map(read_sidecar, list_sidecar_paths(self.path, self.sources.sidecar_extensions))
            text = next(filter(None, texts), "")
        except ItemError as error:
            return replace(item, existing_outputs=(), attributes={"caption_error": escape_surrogates(str(error))})
        return replace(item, existing_outputs=(text,)) if text else item


class ImageFileLoader(SampleLoader):
    """A file's columns are those of its row in the nearest metadata file."""

    def __init__(self) -> None:
        self._get_metadata = functools.cache(_read_metadata)

    def load_image_bytes(self, origin: Origin) -> bytes:
        return Item(origin.path.name, origin.path).load().image_bytes

    def load_sample(self, origin: Origin) -> Sample:
        return Sample(origin.path.name, self.load_image_bytes(origin), columns=self.get_columns(origin.path))

    def get_columns(self, image: Path) -> dict[str, Any]:
        rows = (self._get_metadata(directory).get(normalize_name(str(image))) for directory in image.parents)
        return next(filter(None, rows), {})


def _read_metadata(directory: Path) -> dict[str, dict[str, Any]]:
    """Return the columns other than the file name, by the image's absolute path."""
    rows = {}
    for path in filter(os.path.isfile, (directory / name for name in reversed(METADATA_FILES))):
        with suppress(SetupError):  # the run reported it
            for record in read_records(path, NAME_COLUMNS, tabular=True):
                if isinstance(record.value, dict) and (name := get_file_name(record.value)):
                    name_column = find_column(record.names, NAME_COLUMNS)
                    columns = [column for column in record.names if column and column != name_column]
                    key = normalize_name(os.path.abspath(directory / normalize_name(name)))
                    rows[key] = {column: record.value.get(normalize_key(column)) for column in columns}
    return rows
