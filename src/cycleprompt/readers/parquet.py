"""Parquet files with an image column, in Hugging Face's layout or as plain bytes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError, SetupError, format_one_line
from cycleprompt.items import Item, Origin, escape_surrogates
from cycleprompt.readers.arrow import iterate_batches, list_row_groups, open_parquet
from cycleprompt.readers.image_source import ImageSourceReader
from cycleprompt.readers.record import find_column
from cycleprompt.readers.sample import Sample, SampleLoader

IMAGE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp", "image_bytes")


class ParquetReader(ImageSourceReader):
    """An item's record is its row index, from 0. A damaged row group fails only its own rows."""

    def __iter__(self) -> Iterator[Item]:
        with open_parquet(self.path) as file:
            image_column, *other_columns = self._select_columns(file.schema_arrow)
            for group_index, indices in enumerate(list_row_groups(file)):
                batches = iterate_batches(file, group_index, [image_column, *other_columns])
                rows = (row for batch in batches for row in batch.to_pylist())
                error = ""
                for index in indices:
                    try:
                        row = {} if error else next(rows)
                    except Exception as cause:  # Arrow raises many types
                        error = f"its row group is damaged ({format_one_line(cause)})."
                    yield self._create_failure(index, error) if error else self._convert_row(index, row, image_column)

    def list_items(self) -> Iterator[Item]:
        with open_parquet(self.path) as file:
            self._select_columns(file.schema_arrow)
            yield from (self.create_item(str(index)) for index in range(file.metadata.num_rows))

    def validate(self) -> None:
        with open_parquet(self.path) as file:
            self._select_columns(file.schema_arrow)
            if not file.metadata.num_rows:
                raise SetupError(f"{self.path} has no rows.")

    def list_caption_keys(self) -> Iterator[str]:
        with open_parquet(self.path) as file:
            column = find_image_column(file.schema_arrow, self.path)
            for batch in file.iter_batches(columns=[f"{column}.path"]):
                yield from (_get_name(row.get(column)) for row in batch.to_pylist())

    @staticmethod
    def create_loader() -> SampleLoader:
        return ParquetLoader()

    def _select_columns(self, schema: Any) -> list[str]:
        """Return the image column, then the columns of captions and context."""
        if message := self.sources.get_required_fields().describe_missing(schema.names):
            raise SetupError(f"{self.path} has {message}")
        fields = self.sources.fields
        optional = (fields.find_caption_column(schema.names), fields.find_context_column(schema.names))
        return list(dict.fromkeys([find_image_column(schema, self.path), *filter(None, optional)]))

    def _convert_row(self, index: int, row: dict[str, Any], image_column: str) -> Item:
        try:
            image = _get_image_bytes(row[image_column], image_column, self.path)
        except ItemError as error:
            return self._create_failure(index, str(error))
        fields = self.sources.fields
        item = replace(
            self.create_item(str(index)),
            source=image,
            existing_outputs=fields.get_captions(row),
            context=fields.get_context(row),
        )
        return self.sources.apply_table(item, _get_name(row[image_column]))

    def _create_failure(self, index: int, cause: str) -> Item:
        return replace(self.create_item(str(index)), error=escape_surrogates(f"{self.path}, row {index}: {cause}"))


class ParquetLoader(SampleLoader):
    """Keeps one file open, and one batch of its rows."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._path: Path | None = None

    def load_sample(self, origin: Origin) -> Sample:
        try:
            if origin.path != self._path:
                self._open_file(origin.path)
            row = self._read_row(int(origin.record))
        except Exception as error:  # Arrow raises many types
            self.close()
            raise ItemError(f"{origin.path}, row {origin.record}: {format_one_line(error)}") from error
        cell = row[self._image_column][0].as_py()
        image = _get_image_bytes(cell, self._image_column, origin.path)
        return Sample(_get_name(cell), image, self._image_column, row=row)

    def close(self) -> None:
        self._path = None
        self._stack.close()

    def _open_file(self, path: Path) -> None:
        self.close()
        self._file = self._stack.enter_context(open_parquet(path))
        self._image_column = find_image_column(self._file.schema_arrow, path)
        self._groups = list_row_groups(self._file)
        self._path, self._remaining, self._batch_rows = path, range(0), range(0)

    def _read_row(self, index: int) -> Any:
        if index not in self._remaining:
            group_index = next((number for number, rows in enumerate(self._groups) if index in rows), None)
            if group_index is None:
                raise ItemError("the file has no such row.")
            self._batches = iterate_batches(self._file, group_index)
            self._remaining = self._groups[group_index]
            self._batch_rows = range(self._remaining.start, self._remaining.start)
        while index not in self._batch_rows:
            self._batch = next(self._batches)
            self._batch_rows = range(self._batch_rows.stop, self._batch_rows.stop + self._batch.num_rows)
            self._remaining = range(self._batch_rows.start, self._remaining.stop)
        return self._batch.take([index - self._batch_rows.start])  # a copy: a slice would retain the whole batch


def find_image_column(schema: Any, path: Path) -> str:
    from pyarrow import types

    structs = [field.name for field in schema if types.is_struct(field.type) and "bytes" in field.type.names]
    binaries = [field.name for field in schema if types.is_binary(field.type) or types.is_large_binary(field.type)]
    candidates: list[str] = structs or binaries
    if column := find_column([*structs, *binaries], IMAGE_COLUMNS):
        return column
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise SetupError(f"{path} has several image columns ({', '.join(candidates)}). Rename one to 'image'.")
    raise SetupError(f"{path} has no column of image bytes. It has: {', '.join(schema.names)}. URLs are not fetched.")


def _get_name(cell: Any) -> str:
    return str(cell.get("path") or "") if isinstance(cell, dict) else ""


def _get_image_bytes(cell: Any, column: str, file: Path) -> bytes:
    """A cell may name an image file instead of holding it. That file must be under the Parquet file's directory."""
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    if data:
        return bytes(data)
    if not (name := _get_name(cell)):
        raise ItemError(f"the column {column!r} has no image.")
    directory = Path(os.path.realpath(file.parent))
    path = directory if "\0" in name else Path(os.path.realpath(directory / name))
    if not path.is_relative_to(directory) or not os.path.isfile(path):
        raise ItemError(f"the column {column!r} has no bytes, and {name!r} is not a file under {directory}.")
    return Item(name, path).load().image_bytes
