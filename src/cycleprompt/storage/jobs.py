"""The `jobs` table: the main job of a run, or the methods and scorers of an evaluation."""

import json
import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.storage.database import Database


@dataclass(frozen=True)
class JobRecord:
    """A job, as its latest command ran it. `stop_reason` says why that command stopped early."""

    name: str
    pipeline: str
    settings: Mapping[str, Any]
    roles: Mapping[str, str]
    is_scorer: bool = False
    stop_reason: str | None = None


@dataclass(frozen=True)
class CaptionUsage:
    """How a job uses the captions in the user's files.

    Attributes:
        sidecar_suffix: The extension of the sidecars that any of its commands wrote.
        reads_captions: Whether its latest command scored or improved existing captions.
        caption_field: The column that held them, if the user named one.
    """

    sidecar_suffix: str | None = None
    reads_captions: bool = False
    caption_field: str | None = None


class JobTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, job: JobRecord) -> None:
        self._database.execute(
            """INSERT INTO jobs (name, pipeline, is_scorer, settings, roles) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (name) DO UPDATE SET pipeline = ?2, settings = ?4, roles = ?5, stop_reason = NULL""",
            *(job.name, job.pipeline, job.is_scorer, *map(self._database.encode_json, (job.settings, job.roles))),
        )

    def save_stop_reason(self, name: str, reason: str) -> None:
        self._database.execute("UPDATE jobs SET stop_reason = ? WHERE name = ?", reason, name)

    def list_jobs(self) -> list[JobRecord]:
        """Return the jobs that produce outputs, without an evaluation's scorers."""
        rows = self._database.execute(
            "SELECT name, pipeline, settings, roles, stop_reason FROM jobs WHERE NOT is_scorer ORDER BY rowid"
        )
        return [
            JobRecord(name, pipeline, json.loads(settings), json.loads(roles), stop_reason=stop_reason)
            for name, pipeline, settings, roles, stop_reason in rows
        ]

    def resolve_name(self, method: str | None) -> str:
        """Return the name of the run's only job, or of the evaluation's job for `method`."""
        names = [job.name for job in self.list_jobs()]
        if method in names or (not method and len(names) == 1):
            return method or names[0]
        raise SetupError(
            f"Name the results to take from {self._database.directory} with `method`: "
            f"{', '.join(names) or 'it has none'}."
        )

    def save_caption_usage(self, name: str, usage: CaptionUsage) -> None:
        sql = "UPDATE jobs SET sidecar_suffix = ?, reads_captions = ?, caption_field = ? WHERE name = ?"
        self._database.execute(sql, *astuple(usage), name)

    def get_caption_usage(self, name: str) -> CaptionUsage:
        sql = "SELECT sidecar_suffix, reads_captions, caption_field FROM jobs WHERE name = ?"
        suffix, reads_captions, field = self._database.execute(sql, name).fetchone() or (None, False, None)
        return CaptionUsage(suffix, bool(reads_captions), field)

    def get_format_1_digest(self, name: str) -> str | None:
        row = self._database.execute("SELECT format_1_digest FROM jobs WHERE name = ?", name).fetchone()
        return row[0] if row else None

    def save_root(self, name: str, root: Path) -> None:
        relative_root = make_relative(root, Path(os.path.abspath(self._database.directory)))
        sql = "UPDATE jobs SET root = ?, relative_root = ? WHERE name = ?"
        self._database.execute(sql, os.fsencode(root), relative_root, name)

    def find_root(self, name: str) -> Path | None:
        """Return the data set's directory, which may have moved together with the run directory."""
        row = self._database.execute("SELECT root, relative_root FROM jobs WHERE name = ?", name).fetchone()
        if not row or row[0] is None:
            return None
        absolute_root = Path(os.fsdecode(row[0]))
        moved_root = make_absolute(row[1] or row[0], self._database.directory)
        sql = "SELECT path FROM items WHERE job = ? AND is_present = 1 AND path IS NOT NULL LIMIT 20"
        sample_paths = [make_absolute(path, moved_root) for (path,) in self._database.execute(sql, name)]
        return moved_root if any(map(os.path.exists, sample_paths)) else absolute_root


def make_relative(path: Path, root: Path | None) -> bytes:
    """Return the stored form of an absolute `path`: relative to `root` where both are on one drive."""
    if root is None or root.drive != path.drive:
        return os.fsencode(path.as_posix())
    return os.fsencode(os.path.relpath(path, root).replace(os.sep, "/"))


def make_absolute(stored_path: bytes, root: Path | None) -> Path:
    return Path(os.path.abspath(os.path.join(root or "", os.fsdecode(stored_path))))
