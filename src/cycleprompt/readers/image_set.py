"""An image data set: any mixture of files, directories and in-memory items."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cycleprompt.errors import SetupError
from cycleprompt.items import Item, escape_surrogates
from cycleprompt.pixels import FORMATS
from cycleprompt.readers.base import Reader
from cycleprompt.readers.captions import CAPTION_COLUMNS, CaptionTable
from cycleprompt.readers.discovery import LINKS, METADATA_FILES, FileSet
from cycleprompt.readers.image_file import ImageFileReader
from cycleprompt.readers.image_source import CaptionSources, ImageSourceReader


class ImageSetReader(Reader):
    """Chains the readers of single files. A file that cannot be read becomes one failed item."""

    def __init__(
        self, parts: Sequence[ImageSourceReader | Item], files: FileSet, sources: CaptionSources, captions: Path | None
    ) -> None:
        self._parts, self._files, self._sources = parts, files, sources
        self._readers = [part for part in parts if isinstance(part, ImageSourceReader)]
        self.root, self.skipped = files.get_root(), files.skipped
        self.notes: list[str] = []
        self.caption_field = sources.fields.caption
        self._require_usable_part()
        self._load_metadata()
        if captions:
            self._load_captions(captions)
        self._require_named_columns()

    def __iter__(self) -> Iterator[Item]:
        return self._iterate(iter)

    def list_items(self) -> Iterator[Item]:
        return self._iterate(lambda reader: reader.list_items())

    def retains_file(self, path: Path) -> bool:
        return self._files.retains_file(path)

    def _iterate(self, read: Callable[[ImageSourceReader], Iterator[Item]]) -> Iterator[Item]:
        for part in self._parts:
            if isinstance(part, Item):
                yield part
                continue
            try:
                yield from read(part)
            except SetupError as error:
                yield replace(part.create_item(), error=escape_surrogates(str(error)))
        if table := self._sources.table:
            for row in table.invalid_rows:
                yield Item(escape_surrogates(f"{table.path}, {row.location}"), error=row.error)

    def _require_usable_part(self) -> None:
        if not self._parts:
            counts = ", ".join(f"{count} {description}" for description, count in self.skipped.items())
            advice = " A link is read if you name it." if LINKS in self.skipped else ""
            raise SetupError(
                f"No images found ({counts or 'no files'}). Formats read: {', '.join(FORMATS)}, Parquet and "
                f"WebDataset shards.{advice}"
            )
        errors = []
        for reader in self._readers:
            try:
                return reader.validate()
            except SetupError as error:
                errors.append(error)
        if len(errors) == len(self._parts):
            raise errors[0]

    def _load_metadata(self) -> None:
        """Load the metadata files above the image files. Their faults are notes, since nobody named them."""
        images = sorted(str(reader.absolute_path) for reader in self._readers if isinstance(reader, ImageFileReader))
        parents = {Path(parent) for parent in set(map(os.path.dirname, images))}
        for directory in sorted({ancestor for parent in parents for ancestor in (parent, *parent.parents)}):
            for path in (directory / name for name in reversed(METADATA_FILES) if os.path.isfile(directory / name)):
                try:
                    table = CaptionTable(path, self._sources.fields)
                except SetupError as error:
                    self._add_note(directory, f"Ignored: {error}")
                    continue
                table.match_rows(_select_under_directory(images, directory), [str(directory)])
                if table.has_matches:
                    self._sources.metadata.setdefault(directory, []).append(table)
                if rows := table.invalid_rows:
                    others = f" So are {len(rows) - 1} more rows." if len(rows) > 1 else ""
                    self._add_note(directory, f"{rows[0].error} The row is ignored.{others}")

    def _add_note(self, directory: Path, note: str) -> None:
        if self.root and directory.is_relative_to(self.root):
            self.notes.append(note)

    def _load_captions(self, path: Path) -> None:
        table = self._sources.table = CaptionTable(path, self._sources.fields)
        if not self._sources.fields.caption and not self._sources.fields.find_caption_column(table.columns):
            if not self._sources.fields.context:
                raise SetupError(
                    f"{path} has no column named {' or '.join(CAPTION_COLUMNS[:2])}. "
                    f"It has: {', '.join(table.columns)}. Name the column with `field`."
                )
        elif column := self._sources.fields.find_caption_column(table.columns):
            self.notes.append(f"Reading captions from the column {column!r} of {path}.")
        bases = [*self._files.directories, str(self.root or "."), str(path.parent), "."]
        table.match_rows(list(self._list_caption_keys()), list(dict.fromkeys(bases)), by_base_name=True)
        if not table.has_matches:
            example = f" {table.invalid_rows[0].error}" if table.invalid_rows else ""
            raise SetupError(f"No file_name in {path} names one of the images.{example}")

    def _list_caption_keys(self) -> Iterator[str]:
        for reader in self._readers:
            try:
                yield from reader.list_caption_keys()
            except SetupError:
                continue  # iteration reports it

    def _require_named_columns(self) -> None:
        """Check `field` and `context_field` against the tables. A container's reader checks its own columns."""
        fields, table = self._sources.fields, self._sources.table
        if not self._readers or not all(isinstance(reader, ImageFileReader) for reader in self._readers):
            return
        tables = [*([table] if table else []), *(one for many in self._sources.metadata.values() for one in many)]
        if not tables and (fields.caption or fields.context):
            raise SetupError(
                "`field` and `context_field` name columns, and these images have no metadata.jsonl or metadata.csv. "
                "Name a file with `captions`."
            )
        if message := fields.describe_missing({column: None for table in tables for column in table.columns}):
            raise SetupError(f"{tables[0].path} has {message}")


def _select_under_directory(sorted_paths: Sequence[str], directory: Path) -> Sequence[str]:
    prefix = os.path.join(directory, "")
    end = bisect_right(sorted_paths, prefix, key=lambda path: path[: len(prefix)])
    return sorted_paths[bisect_left(sorted_paths, prefix) : end]
