"""Opening a run directory."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import filelock

from cycleprompt.errors import SetupError
from cycleprompt.files import RUN_FILE, write_atomically
from cycleprompt.storage.batches import BatchTable
from cycleprompt.storage.calls import CallTable
from cycleprompt.storage.database import Database
from cycleprompt.storage.edits import EditTable
from cycleprompt.storage.items import ItemTable
from cycleprompt.storage.jobs import JobTable
from cycleprompt.storage.listing import InputListing
from cycleprompt.storage.migrations import FORMAT, migrate
from cycleprompt.storage.sidecars import SidecarTable


class Store:
    """One run directory. Use it in a `with` block. Only one process may hold it open for writing."""

    def __init__(self, directory: Path, connection: sqlite3.Connection, lock: ExitStack | None = None) -> None:
        self.directory, self._lock = directory, lock
        self.database = database = Database(directory, connection)
        self.jobs = JobTable(database)
        self.listing = InputListing(database, self.jobs)
        self.items = ItemTable(database, self.jobs)
        self.edits = EditTable(database)
        self.calls = CallTable(database)
        self.batches = BatchTable(database)
        self.sidecars = SidecarTable(database)

    @classmethod
    def open_for_writing(cls, directory: Path) -> Self:
        """Create the run if necessary, lock it, and migrate it to the present format."""
        with ExitStack() as stack, _translate_errors(directory):
            if directory.is_dir() and not (directory / RUN_FILE).exists() and any(directory.glob("[!.]*")):
                raise SetupError(f"{directory} holds other files. Give `out` a new or empty directory.")
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(_create_lock(directory))
            if not (directory / RUN_FILE).exists():
                _create_run(directory)
            connection = stack.enter_context(closing(_connect(directory, "mode=rw")))
            migrate(connection)
            return cls(directory, connection, stack.pop_all())

    @classmethod
    def open_for_editing(cls, directory: Path) -> Self:
        """Open an existing run to save edits, while another process may be writing results."""
        _require_run(directory)
        with _translate_errors(directory):
            connection = _connect(directory, "mode=rw")
            if _get_format(connection) < FORMAT:
                with _create_lock(directory):
                    migrate(connection)
            return cls(directory, connection)

    @classmethod
    def open_for_reading(cls, directory: Path) -> Self:
        """Open an existing run without changing it. An older format is migrated in a temporary copy."""
        _require_run(directory)
        with _translate_errors(directory):
            connection = _connect_read_only(directory)
            if _get_format(connection) < FORMAT:
                with closing(connection) as original:
                    connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                    original.backup(connection)
                migrate(connection)
            return cls(directory, connection)

    def save_document(self, name: str, content: Any) -> None:
        self.database.execute("REPLACE INTO documents VALUES (?, ?)", name, self.database.encode_json(content))

    def get_document(self, name: str) -> Any:
        row = self.database.execute("SELECT content FROM documents WHERE name = ?", name).fetchone()
        return row and self.database.decode_json(row[0])

    def close(self) -> None:
        self.database.close()
        if self._lock:
            self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def _translate_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise SetupError(f"Another process is using {directory}. Wait for it, or give another `out`.") from None
    except (OSError, sqlite3.Error) as error:
        raise SetupError(
            f"Cannot open the run directory {directory}: {error}. If the disk is full, free some space."
        ) from error


def _require_run(directory: Path) -> None:
    if not (directory / RUN_FILE).is_file():
        raise SetupError(f"{directory} is not a run directory: it has no {RUN_FILE}. Give the one that a run named.")


def _create_lock(directory: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(directory / ".lock", timeout=0, thread_local=False)


def _create_run(directory: Path) -> None:
    if {path.name for path in directory.iterdir()} <= {".lock"}:  # otherwise the directory is also the user's
        (directory / ".gitignore").write_text("*\n")
    schema = Path(__file__).with_name("schema.sql").read_text()
    with write_atomically(directory / RUN_FILE) as path, closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT; PRAGMA journal_mode = WAL;")


def format_database_uri(absolute_posix_path: str, parameters: str) -> str:
    """SQLite accepts only an empty authority, so the server of a Windows share must be part of the URI's path."""
    path = absolute_posix_path if absolute_posix_path.startswith("/") else f"/{absolute_posix_path}"
    return f"file://{quote(os.fsencode(path), safe='/:')}?{parameters}"


def _connect(directory: Path, parameters: str) -> sqlite3.Connection:
    uri = format_database_uri((directory / RUN_FILE).resolve().as_posix(), parameters)
    connection = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
    if not 1 <= (version := _get_format(connection)) <= FORMAT:
        connection.close()
        raise SetupError(
            f"The run in {directory} has format {version}; this release reads 1 to {FORMAT}. Upgrade cycleprompt."
        )
    connection.execute("PRAGMA synchronous = NORMAL")  # a power cut can lose the last calls, but not the file
    return connection


def _connect_read_only(directory: Path) -> sqlite3.Connection:
    try:
        return _connect(directory, "mode=ro")
    except sqlite3.Error:
        # Without a write-ahead log the file is complete, and can be read where nothing can be written.
        log = directory / f"{RUN_FILE}-wal"
        if log.exists() and log.stat().st_size:
            raise
        return _connect(directory, "immutable=1")


def _get_format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
