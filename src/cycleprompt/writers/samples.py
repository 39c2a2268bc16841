"""The base class of the formats that contain the images."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.readers.image_source import ImageSourceReader
from cycleprompt.readers.record import find_column
from cycleprompt.readers.registry import get_reader_class
from cycleprompt.readers.sample import Sample, SampleLoader
from cycleprompt.results import Result
from cycleprompt.writers.file import FileWriter


class SampleWriter(FileWriter):
    """Reads each result's original image, and its other data, from its origin."""

    requirement = "captions of images that were read from files"

    def open(self) -> None:
        self._loaders: dict[type[ImageSourceReader], SampleLoader] = {}

    @abstractmethod
    def write_sample(self, sample: Sample, result: Result[Any]) -> None: ...

    def write_result(self, result: Result[Any]) -> None:
        if result.origin is None or not isinstance(result.output, str):
            self.omitted["without an image file"] += 1
            return
        if result.origin.path == Path(os.path.abspath(self.path)):
            raise SetupError(f"{self.path} is an input of this run. Export to another file.")
        try:
            sample = self._get_loader(result.origin.path).load_sample(result.origin)
        except ItemError:
            self.omitted["with a missing image"] += 1
            return
        if result.source_digest and result.source_digest != hashlib.sha256(sample.image).hexdigest():
            self.omitted["with an image that has changed since the run"] += 1
            return
        self.write_sample(sample, result)
        self.row_count += 1

    def _get_loader(self, path: Path) -> SampleLoader:
        reader_class = get_reader_class(path)
        if reader_class not in self._loaders:
            loader = self._loaders[reader_class] = reader_class.create_loader()
            self.resources.callback(loader.close)
        return self._loaders[reader_class]


def choose_caption_column(columns: Collection[str], field: str | None) -> str:
    """Return the column that the run read, or the data set's own `text` or `caption` column, or else `text`."""
    return find_column(columns, [field] if field else []) or find_column(columns, ("text", "caption")) or "text"
