"""Text files: UTF-8, or UTF-16 with a BOM, optionally gzipped, or standard input."""

import codecs
import gzip
import io
import sys
import tempfile
import zlib
from pathlib import Path
from typing import IO, Any

from cycleprompt.errors import SetupError

MAX_FILE_CHARACTERS = 4 * 2**30
CHUNK_BYTES = 2**16


def get_encoding(prefix: bytes) -> str:
    return "utf-16" if prefix.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode_text(data: bytes) -> str:
    """Decode a small file's bytes and normalise its line endings. Raises `UnicodeDecodeError`."""
    return io.StringIO(data.decode(get_encoding(data)), newline=None).read()


def open_text(path: Path) -> IO[str]:
    """Decode `path` into a temporary file, which is seekable even if `path` is a pipe or `-`."""
    spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
    try:
        _copy_text(path, spool)
    except BaseException:
        spool.close()
        raise
    spool.seek(0)
    return spool


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return io.StringIO(file.read(), newline=None).read()


def _copy_text(path: Path, destination: IO[str]) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else opener(path, "rb") as source:
            text = io.TextIOWrapper(source, get_encoding(source.peek(2)), newline="")
            character_count = 0
            while chunk := text.read(CHUNK_BYTES):
                character_count += destination.write(chunk)
                if character_count > MAX_FILE_CHARACTERS:
                    raise SetupError(f"{path} is over the limit of {MAX_FILE_CHARACTERS >> 30} GB. Split it.")
    except UnicodeError as error:
        raise SetupError(
            f"{path} is not UTF-8 or UTF-16 text, and its code page cannot be detected reliably. "
            "Save it as UTF-8 (in Excel: 'CSV UTF-8')."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check the file.") from error
