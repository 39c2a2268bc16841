"""The lines that differ from a git revision."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.readers.python.context import LineRange

_HUNK_HEADER = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--text")


class ChangedLines:
    """The working tree's changes since its merge base with `reference`. An untracked file is changed throughout."""

    def __init__(self, directory: Path, reference: str) -> None:
        self._root = Path(_run_git(directory, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
        try:
            commit = _run_git(self._root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
            self._base = _run_git(self._root, "merge-base", commit.strip(), "HEAD").strip()
        except SetupError as error:
            raise SetupError(
                f"`diff` is {reference!r}, which is not a git revision that shares history with HEAD. "
                "In a shallow clone, fetch the full history first."
            ) from error
        self._tracked = self._list_paths("ls-files", "-z")
        self._modified = self._list_paths(*_DIFF, "--name-only", "-z", self._base, "--")
        self._hunks: dict[Path, list[tuple[int, int]]] = {}

    def overlaps(self, ranges: Iterable[LineRange]) -> bool:
        return any(map(self._overlaps_range, ranges))

    def _overlaps_range(self, lines: LineRange) -> bool:
        if lines.path not in self._modified:
            return lines.path not in self._tracked
        if lines.path.suffix.lower() == ".ipynb":  # its cells' lines are not the file's
            return True
        if lines.path not in self._hunks:
            patch = _run_git(self._root, *_DIFF, "--unified=0", self._base, "--", str(lines.path))
            hunks = [(int(start), int(count or 1)) for start, count in _HUNK_HEADER.findall(patch)]
            # A deletion has no lines of its own: it touches the lines before and after it.
            self._hunks[lines.path] = [(start, start + count - 1 if count else start + 1) for start, count in hunks]
        return any(first <= lines.last and lines.first <= last for first, last in self._hunks[lines.path])

    def _list_paths(self, *arguments: str) -> set[Path]:
        return {self._root / name for name in _run_git(self._root, *arguments).split("\0") if name}


def _run_git(directory: Path, *arguments: str) -> str:
    command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    try:
        process = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    except OSError as error:
        raise SetupError(f"`diff` needs git, which did not start: {error.strerror}.") from error
    if process.returncode:
        message = format_one_line(process.stderr.decode(errors="replace"))
        raise SetupError(f"`diff` needs a git repository at {directory}: {message}")
    return os.fsdecode(process.stdout)
