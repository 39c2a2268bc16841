"""File operations that several layers share."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RUN_FILE = "run.sqlite"  # its presence marks a run directory

FilePath = str | os.PathLike[str]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds."""
    temporary_path = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary_path
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
