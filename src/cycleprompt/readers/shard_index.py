"""The table of contents of a WebDataset shard."""

import functools
import gzip
import os
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from cycleprompt.errors import SetupError, format_one_line

READ_ERRORS = (OSError, EOFError, tarfile.TarError, zlib.error)


class Member(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True)
class ShardIndex:
    """A shard's samples.

    Attributes:
        samples: Each sample's members by extension, by the sample's key. A repeated key gets the suffix `~2`.
        error: Where and why the shard ends early.
    """

    samples: dict[str, dict[str, Member]]
    error: str = ""


def open_shard(path: Path) -> IO[bytes]:
    opener: Any = gzip.open if path.suffix.lower() in (".gz", ".tgz") else open
    file: IO[bytes] = opener(path, "rb")
    return file


def get_shard_index(path: Path) -> ShardIndex:
    try:
        status = os.stat(path)
        index = _build_index(Path(os.path.abspath(path)), status.st_mtime_ns, status.st_size)
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or format_one_line(error)
        raise SetupError(f"Cannot read {path} as a tar file: {cause}.") from error
    if not index.samples and not index.error:
        raise SetupError(f"{path} has no samples.")
    return index


@functools.lru_cache(maxsize=2)
def _build_index(path: Path, modified_at: int, size: int) -> ShardIndex:
    """Read only the headers. `modified_at` and `size` are part of the cache key."""
    samples: dict[str, dict[str, Member]] = {}
    last_name = ""
    with open_shard(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        try:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # `TarFile` would retain every header
                last_name = member.name
                if member.isreg():
                    _add_member(samples, member)
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE):  # the end-of-archive marker
                return ShardIndex(samples)
        except READ_ERRORS:
            if samples:
                samples.popitem()  # the file ends inside its data
        else:
            _remove_incomplete_sample(samples)
    return ShardIndex(samples, f"the shard is truncated or damaged at sample {len(samples)}, member {last_name!r}")


def _add_member(samples: dict[str, dict[str, Member]], member: tarfile.TarInfo) -> None:
    directory, separator, name = member.name.removeprefix("./").rpartition("/")
    stem, _, extension = name.partition(".")
    if not stem or not extension or stem.startswith("__"):  # hidden files and shard-level metadata
        return
    key = base_key = directory + separator + stem
    occurrence = 1
    while extension in samples.setdefault(key, {}):
        occurrence += 1
        key = f"{base_key}~{occurrence}"
    samples[key][extension] = Member(member.offset_data, member.size)


def _remove_incomplete_sample(samples: dict[str, dict[str, Member]]) -> None:
    """After a truncation between members, keep the last sample only if it is as large as its predecessor."""
    member_counts = [len(members) for members in list(samples.values())[-2:]]
    if member_counts and (len(member_counts) == 1 or member_counts[1] < member_counts[0]):
        samples.popitem()
