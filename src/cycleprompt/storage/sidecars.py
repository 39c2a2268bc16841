"""The tables about captions in the user's files: `sidecars`, `replaced` and `rewrites`."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

from cycleprompt.storage.database import Database

# "input" is a caption of the user's that the run scores or improves.
SidecarAuthor = Literal["model", "input", "user", "review"]

MAX_RELATED_VERSIONS = 8


@dataclass(frozen=True)
class SidecarVersion:
    """The content of a sidecar that the run has written or read.

    Attributes:
        row_id: The item. None once it has left the data set.
        source_digest: The image that the text describes. None in a run from format 1.
        name: The sidecar's file name.
        digest: The SHA-256 of the file. Empty if the run removed the file.
    """

    row_id: int | None
    source_digest: str | None
    name: bytes
    digest: str
    author: SidecarAuthor


class SidecarTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_version(self, version: SidecarVersion) -> None:
        self._database.execute("INSERT INTO sidecars VALUES (?, ?, ?, ?, ?)", *astuple(version))

    def replace_versions(self, version: SidecarVersion) -> None:
        """Make `version` its item's only one. Those of the item's earlier images are detached."""
        with self._database.transaction():
            sql = "DELETE FROM sidecars WHERE row_id = ? AND coalesce(source_digest, ?2) IS ?2"
            self._database.execute(sql, version.row_id, version.source_digest)
            self.detach_versions(version.row_id)
            self.add_version(version)

    def detach_versions(self, row_id: int | None) -> None:
        self._database.execute("UPDATE sidecars SET row_id = NULL WHERE row_id = ?", row_id)

    def list_item_versions(self, row_id: int) -> list[SidecarVersion]:
        return self._select_versions("row_id = ?", row_id)

    def list_related_versions(self, source_digest: str | None, name: bytes, digest: str) -> list[SidecarVersion]:
        """Return some versions of this image's sidecars, and some with this name and content."""
        limit = f"LIMIT {MAX_RELATED_VERSIONS}"  # a data set can hold thousands of copies of an image or a caption
        return [
            *self._select_versions(f"source_digest = ? {limit}", source_digest),
            *self._select_versions(f"digest = ? AND name = ? {limit}", digest, name),
            *self._select_versions(f"source_digest = ? AND digest = ? {limit}", source_digest, digest),
        ]

    def list_departed_rows(self, job: str) -> list[int]:
        """Return the items that have left the data set and still have versions."""
        sql = "SELECT DISTINCT row_id FROM items JOIN sidecars USING (row_id) WHERE job = ? AND is_present = 0"
        return [row_id for (row_id,) in self._database.execute(sql, job)]

    def save_replaced_content(self, path: Path, content: bytes) -> None:
        self._database.execute("INSERT INTO replaced VALUES (?, ?, ?)", os.fsencode(path), content, time.time())

    def save_rewrite(self, source_digest: str, output: str, existing_outputs: Sequence[str]) -> None:
        """Record that the run turned `existing_outputs` into `output`."""
        sql = "REPLACE INTO rewrites VALUES (?, ?, ?)"
        self._database.execute(sql, source_digest, output.strip(), json.dumps(existing_outputs))

    def find_rewritten_outputs(self, source_digest: str | None, output: str) -> tuple[str, ...] | None:
        """Return the existing outputs from which the run made `output`, if it did."""
        sql = "SELECT existing_outputs FROM rewrites WHERE source_digest = ? AND output = ?"
        row = self._database.execute(sql, source_digest, output.strip()).fetchone()
        return tuple(json.loads(row[0])) if row else None

    def _select_versions(self, condition: str, *values: object) -> list[SidecarVersion]:
        rows = self._database.execute(f"SELECT * FROM sidecars WHERE {condition}", *values)
        return [SidecarVersion(*row) for row in rows]
