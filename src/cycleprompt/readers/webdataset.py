"""WebDataset shards: tar files in which the members of a sample share a name up to its first dot."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from cycleprompt.errors import ItemError, SetupError, format_one_line
from cycleprompt.items import MAX_IMAGE_BYTES, Item, Origin, escape_surrogates
from cycleprompt.pixels import IMAGE_EXTENSIONS
from cycleprompt.readers.image_source import ImageSourceReader
from cycleprompt.readers.sample import Sample, SampleLoader
from cycleprompt.readers.shard_index import READ_ERRORS, Member, get_shard_index, open_shard
from cycleprompt.readers.text import decode_text

CAPTION_MEMBERS = ("txt", "text", "caption")


class WebDatasetReader(ImageSourceReader):
    """An item's record is its sample's key. `field` names a member's extension, or a key of the `json` member."""

    def __iter__(self) -> Iterator[Item]:
        with closing(WebDatasetLoader()) as loader:
            for key, item in self._list_samples():
                try:
                    yield self._convert_sample(item, loader.read_sample(self.path, key))
                except ItemError as error:
                    yield replace(item, error=escape_surrogates(f"{self.path}, sample {key}: {error}"))

    def list_items(self) -> Iterator[Item]:
        return (item for _, item in self._list_samples())

    def validate(self) -> None:
        if not any(map(_find_image_member, get_shard_index(self.path).samples.values())):
            error = get_shard_index(self.path).error
            raise SetupError(f"{self.path}: {error or 'no member has the extension of an image'}.")

    def list_caption_keys(self) -> Iterator[str]:
        for key, members in get_shard_index(self.path).samples.items():
            yield f"{key}.{_find_image_member(members)}"

    @staticmethod
    def create_loader() -> SampleLoader:
        return WebDatasetLoader()

    def _list_samples(self) -> Iterator[tuple[str, Item]]:
        index = get_shard_index(self.path)
        yield from ((key, self.create_item(escape_surrogates(key))) for key in index.samples)
        if index.error:
            raise SetupError(f"{self.path}: {index.error}. Earlier samples were read; download the shard again.")

    def _convert_sample(self, item: Item, sample: Sample) -> Item:
        fields, columns = self.sources.fields, _decode_members(sample.members)
        if message := self.sources.get_required_fields().describe_missing(columns):
            raise ItemError(message)
        if not fields.caption and (member := next((name for name in CAPTION_MEMBERS if columns.get(name)), None)):
            captions: tuple[str, ...] = (columns[member],)
        else:
            captions = fields.get_captions(columns)
        item = replace(item, source=sample.image, existing_outputs=captions, context=fields.get_context(columns))
        if undecodable := [name for name in CAPTION_MEMBERS if name in sample.members and name not in columns]:
            error = f"{item.id}: the member .{undecodable[0]} is not UTF-8 text."
            item = replace(item, attributes={"caption_error": error})
        return self.sources.apply_table(item, sample.name)


class WebDatasetLoader(SampleLoader):
    """Keeps one shard open."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._file: IO[bytes] | None = None
        self._samples: Mapping[str, Mapping[str, Member]] = {}

    def load_sample(self, origin: Origin) -> Sample:
        try:
            return self.read_sample(origin.path, origin.record)
        except ItemError as error:
            raise ItemError(f"{origin.path}, sample {origin.record}: {error}") from error

    def read_sample(self, path: Path, key: str) -> Sample:
        try:
            if self._file is None or path != self._path:
                self.close()
                self._samples, self._file, self._path = get_shard_index(path).samples, open_shard(path), path
            if key not in self._samples:
                raise ItemError("the shard has no such sample.")
            members = {name: _read_member(self._file, member) for name, member in self._samples[key].items()}
        except (SetupError, *READ_ERRORS) as error:
            raise ItemError(format_one_line(error)) from error
        if not (extension := _find_image_member(members)):
            raise ItemError(f"no member is an image. It has: {', '.join(members)}.")
        return Sample(f"{key}.{extension}", members.pop(extension), extension, members=members)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _read_member(file: IO[bytes], member: Member) -> bytes:
    if member.size > MAX_IMAGE_BYTES:
        raise ItemError(f"a member is over the limit of {MAX_IMAGE_BYTES >> 20} MB.")
    file.seek(member.offset)
    data = file.read(member.size)
    if len(data) < member.size:
        raise ItemError("the shard is truncated.")
    return data


def _find_image_member(members: Mapping[str, Any]) -> str | None:
    """Prefer `jpg` to a qualified extension such as `mask.png`."""
    images = [name for name in members if f".{name.rpartition('.')[2].lower()}" in IMAGE_EXTENSIONS]
    return min(images, key=lambda name: name.count("."), default=None)


def _decode_members(members: Mapping[str, bytes]) -> dict[str, Any]:
    """Return the text members by extension, and the keys of the `json` member."""
    columns: dict[str, Any] = {}
    for extension, data in members.items():
        try:
            columns[extension] = decode_text(data).strip()
        except UnicodeError:
            continue
    try:
        document = json.loads(columns.get("json", "{}"))
    except (ValueError, RecursionError):
        return columns
    return {**document, **columns} if isinstance(document, dict) else columns
