"""WebDataset shards."""

import base64
import io
import json
import re
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import UnidentifiedImageError

from cycleprompt.pixels import IMAGE_EXTENSIONS, open_image
from cycleprompt.readers.sample import Sample
from cycleprompt.results import Result
from cycleprompt.writers.samples import SampleWriter

MAX_SHARD_SAMPLES = 10_000
MAX_SHARD_BYTES = 2**30
SHARD_NUMBER = re.compile(r"%(0\d)?d")


class WebDatasetWriter(SampleWriter):
    """Writes one tar file, or numbered shards if the name has a placeholder such as `%05d`.

    The caption is the `txt` member, and `original.txt` keeps the first replaced one. The columns of a Parquet row or a
    metadata file are the `json` member, and `cycleprompt.json` has the item's id, score and provenance.
    """

    def open(self) -> None:
        super().open()
        self._shard_paths: list[Path] = []
        self._keys: set[str] = set()
        self._open_shard()

    def write_sample(self, sample: Sample, result: Result[Any]) -> None:
        is_full = self._shard_sample_count >= MAX_SHARD_SAMPLES or self._archive.offset >= MAX_SHARD_BYTES
        if is_full and SHARD_NUMBER.search(self.path.name):
            self._archive.close()
            self._open_shard()
        key = self._reserve_key(sample)
        for extension, data in _create_members(sample, result).items():
            member = tarfile.TarInfo(f"{key}.{extension}")
            member.size = len(data)
            self._archive.addfile(member, io.BytesIO(data))
        self._archive.members.clear()  # type: ignore[attr-defined]  # `TarFile` would retain every header
        self._shard_sample_count += 1

    def get_usage_hint(self) -> str:
        first, last = self._shard_paths[0].as_posix(), len(self._shard_paths) - 1
        numbers = SHARD_NUMBER.sub(lambda match: f"{{{match[0] % 0}..{match[0] % last}}}", self.path.name)
        pattern = self.path.with_name(numbers).as_posix() if last else first
        return f'webdataset.WebDataset({pattern!r}, shardshuffle=False).decode("pil")'

    def _open_shard(self) -> None:
        path = self.path.with_name(SHARD_NUMBER.sub(lambda match: match[0] % len(self._shard_paths), self.path.name))
        self._archive = self.resources.enter_context(tarfile.open(self.stage_file(path), "w"))  # noqa: SIM115
        self._shard_paths.append(path)
        self._shard_sample_count = 0

    def _reserve_key(self, sample: Sample) -> str:
        """Derive a unique key from the image's name that is safe to extract, with no dot in its last component."""
        stem = sample.name.removesuffix(f".{sample.image_column}")
        if stem == sample.name:
            stem = str(PurePosixPath(stem).with_suffix("")) if PurePosixPath(stem).stem.strip(".") else ""
        directories = [part for part in re.split(r"[/\\]", stem) if part.strip(".")]
        name = directories.pop().replace(".", "_") if directories else f"{self.row_count:09d}"
        key = "/".join([*directories, name])
        while key in self._keys:
            key = f"{key}_{self.row_count}"
        self._keys.add(key)
        return key


def _create_members(sample: Sample, result: Result[Any]) -> dict[str, bytes]:
    members = {_get_image_extension(sample): sample.image, **sample.members}
    columns = dict(sample.columns)
    if sample.row is not None:
        columns = sample.row.drop_columns([sample.image_column]).to_pylist()[0]
    if columns:
        members["json"] = json.dumps(columns, default=_convert_to_json).encode()
    if "txt" in members:
        members.setdefault("original.txt", members["txt"])
    members["txt"] = result.output.encode()
    annotation = {"id": result.id, "score": result.score, "provenance": result.provenance}
    members["cycleprompt.json"] = json.dumps(annotation).encode()
    return members


def _get_image_extension(sample: Sample) -> str:
    """A shard's member keeps its extension. Any other image gets its format's, so that loaders find one name."""
    if f".{sample.image_column.rpartition('.')[2].lower()}" in IMAGE_EXTENSIONS and sample.row is None:
        return sample.image_column
    try:
        image_format = (open_image(sample.image).format or "").lower()
    except (UnidentifiedImageError, OSError, ValueError):
        return "bin"
    return "jpg" if image_format in ("jpeg", "mpo") else image_format


def _convert_to_json(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
