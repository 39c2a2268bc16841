"""`metadata.jsonl` or `metadata.csv`, for Hugging Face's image directories."""

import glob
import os
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.readers.image_file import ImageFileLoader
from cycleprompt.results import Result
from cycleprompt.writers.file import CsvFile, JsonLinesFile, Row, RowWriter
from cycleprompt.writers.samples import choose_caption_column


class MetadataWriter(RowWriter):
    """Keeps the other columns of the images' present metadata files."""

    requirement = "captions of image files"

    def open(self) -> None:
        super().open()
        self._loader = ImageFileLoader()
        self._caption_column = ""
        self._extensions: set[str] = set()

    def open_file(self, path: Path) -> JsonLinesFile | CsvFile:
        if self.path.suffix.lower() == ".csv":
            return CsvFile(path, for_spreadsheet=False)
        return JsonLinesFile(path)

    def create_rows(self, result: Result[Any]) -> list[Row]:
        if result.origin is None or result.origin.record:
            self.omitted["not in image files"] += 1
            return []
        image, directory = result.origin.path, Path(os.path.abspath(self.path)).parent
        if not os.path.exists(image):
            self.omitted["with a missing image"] += 1
            return []
        if not image.is_relative_to(directory):
            raise SetupError(
                f"{self.path.name} must be in a directory above its images; {image} is not in {directory}."
            )
        self._extensions.add(image.suffix)
        columns = self._loader.get_columns(image)
        self._caption_column = self._caption_column or choose_caption_column(columns, self.field)
        return [{"file_name": image.relative_to(directory).as_posix(), **columns, self._caption_column: result.output}]

    def get_usage_hint(self) -> str:
        """`data_dir` would infer splits from names such as test/, and would also load other metadata files."""
        directory = glob.escape(self.path.parent.as_posix())
        patterns = [f"{directory}/**/*{glob.escape(extension)}" for extension in sorted(self._extensions)]
        files = [glob.escape(self.path.as_posix()), *patterns]
        return f'datasets.load_dataset("imagefolder", data_files={files!r}, split="train")'
