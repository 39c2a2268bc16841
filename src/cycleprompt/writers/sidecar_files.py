"""Naming, reading and writing sidecar files."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cycleprompt.errors import ItemError, RunStoppedError, SetupError
from cycleprompt.files import write_atomically
from cycleprompt.items import escape_surrogates
from cycleprompt.pixels import IMAGE_EXTENSIONS
from cycleprompt.readers.captions import decode_sidecar, list_sidecar_paths, read_sidecar_bytes

_EXTENSION_SPELLINGS = {spelling for name in IMAGE_EXTENSIONS for spelling in (name, name.upper(), name.title())}


@dataclass(frozen=True)
class SidecarOptions:
    """`overwrite` replaces the captions that the user wrote in files, but no decision or edit from review."""

    extension: str = "txt"
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not self.suffix.replace(".", "").isalnum() or Path(f"a{self.suffix}").suffix.lower() in IMAGE_EXTENSIONS:
            raise SetupError(f"The sidecar extension {self.extension} is not one for text, such as txt or caption.")

    @property
    def suffix(self) -> str:
        return "." + self.extension.lstrip(".")


@dataclass(frozen=True)
class SidecarFile:
    """A sidecar as it is on disk. A missing file has no `content`. `error` says why `text` could not be decoded."""

    path: Path
    content: bytes = b""
    text: str = ""
    error: str = ""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest() if self.content else ""

    @property
    def name(self) -> bytes:
        return os.fsencode(self.path.name)


def create_sidecar_file(path: Path, text: str) -> SidecarFile:
    text = escape_surrogates(text)
    return SidecarFile(path, f"{text}\n".encode() if text else b"", text.strip())


def read_sidecar_file(path: Path) -> SidecarFile:
    content = b""
    try:
        content = read_sidecar_bytes(path)
        return SidecarFile(path, content, decode_sidecar(content, path))
    except ItemError as error:
        return SidecarFile(path, content, error=escape_surrogates(str(error)))


def write_sidecar_file(file: SidecarFile) -> None:
    """Replace the file atomically, or remove it if there is no content."""
    with _translate_errors(file.path):
        if not file.content:
            file.path.unlink(missing_ok=True)
            return
        with write_atomically(file.path) as temporary_path:
            temporary_path.write_bytes(file.content)


def choose_sidecar_path(image: Path, suffix: str) -> Path:
    """Return name.txt; or name.jpg.txt, if that exists or name.txt would also be another image's."""
    long_path, short_path = image.with_name(image.name + suffix), image.with_name(image.stem + suffix)
    return long_path if os.path.lexists(long_path) or short_path == image or has_namesake(image) else short_path


def find_sidecar_path(image: Path, suffixes: Sequence[str]) -> Path | None:
    """Return the sidecar that a reader takes the image's caption from."""
    return next((path for path in list_sidecar_paths(image, suffixes) if read_sidecar_file(path).text), None)


def has_namesake(image: Path) -> bool:
    """Whether another image has the same stem. Probing costs less than listing a large directory."""
    stem = os.path.splitext(image)[0]
    others = (stem + spelling for spelling in _EXTENSION_SPELLINGS if spelling != image.suffix)
    return any(os.access(path, os.F_OK) and not _is_case_alias(path, image) for path in others)


def _is_case_alias(path: str, image: Path) -> bool:
    """Whether `path` is `image` itself, on a file system that ignores case."""
    return path.lower() == str(image).lower() and (not image.exists() or image.samefile(path))


def require_writable_directory(directory: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except FileNotFoundError:
        return  # its images fail as items
    except OSError as error:
        raise SetupError(
            f"Cannot write sidecars in {directory}: {error.strerror}. Omit `sidecar`, and export the run instead."
        ) from error


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise RunStoppedError(f"Cannot write {path}: the disk is full. Free some space.") from error
        raise ItemError(f"Cannot write {path}: {error.strerror}. The caption is in the run directory.") from error
