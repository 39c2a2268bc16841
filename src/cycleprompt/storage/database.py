"""The SQLite connection of a run directory, and the encoding of JSON columns."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cycleprompt.errors import RunStoppedError
from cycleprompt.files import write_atomically
from cycleprompt.images import EncodedImage

IMAGE_DIRECTORY = "pictures"
IMAGE_KEY = "$picture"
_DIGEST = re.compile("[0-9a-f]{32}")


class Database:
    """In a JSON column, an image is a reference to a file that is named by its digest."""

    def __init__(self, directory: Path, connection: sqlite3.Connection) -> None:
        self.directory, self._connection = directory, connection
        self._encoder = json.JSONEncoder(default=self._encode_object)
        self._decoder = json.JSONDecoder(object_hook=self._decode_object)

    def execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Run one statement. Outside `transaction` it is committed at once."""
        try:
            return self._connection.execute(sql, values)
        except sqlite3.DatabaseError as error:
            raise self._create_write_error(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's statements together. A nested block joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def encode_json(self, value: Any) -> str:
        """Encode `value`, and write the images in it to their files."""
        return self._encoder.encode(value)

    def decode_json(self, text: str) -> Any:
        return self._decoder.decode(text)

    def get_image_path(self, digest: str) -> Path:
        return self.directory / IMAGE_DIRECTORY / digest[:2] / f"{digest}.jpg"

    def _encode_object(self, value: Any) -> Any:
        if isinstance(value, EncodedImage):
            self._save_image(value)
            return {IMAGE_KEY: value.digest}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return dict(value) if isinstance(value, Mapping) else vars(value)

    def _decode_object(self, value: dict[str, Any]) -> Any:
        if IMAGE_KEY in value and _DIGEST.fullmatch(str(value[IMAGE_KEY])):
            return EncodedImage(self.get_image_path(value[IMAGE_KEY]))
        return value

    def _save_image(self, image: EncodedImage) -> None:
        if (path := self.get_image_path(image.digest)).exists():
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(image.data)
        except OSError as error:
            raise self._create_write_error(error) from error

    def _create_write_error(self, error: Exception) -> RunStoppedError:
        return RunStoppedError(
            f"Cannot write to the run directory {self.directory} ({error}). If the disk is full, free some space."
        )
