"""The run directory of a command without `--out`."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cycleprompt.readers.base import Reader

RUNS_DIRECTORY = Path(".cycleprompt")


def get_default_run_directory(command: str, inputs: Iterable[object], images: "Reader | None" = None) -> Path:
    """Return the run of the same command, or else an earlier run on some of `images`, or else a new directory."""
    inputs = list(inputs)
    directory = _derive_directory(command, inputs, _make_relative)
    for candidate in (directory, _derive_directory(command, inputs, os.path.abspath)):  # 0.1 used absolute paths
        if candidate.exists():
            return candidate
    if images is None or images.root is None:
        return directory
    from cycleprompt.execution.run_search import find_earlier_run

    parents = dict.fromkeys(parent for start in (Path.cwd(), images.root) for parent in (start, *start.parents))
    candidates = [run for parent in parents for run in _list_runs(parent / RUNS_DIRECTORY, command)]
    found = find_earlier_run(candidates, images)
    return Path(_make_relative(found)) if found else directory


def _derive_directory(command: str, inputs: Sequence[object], format_path: Callable[[Path], str]) -> Path:
    names = repr([format_path(entry) if isinstance(entry, Path) else entry for entry in inputs])
    return RUNS_DIRECTORY / f"{command}-{hashlib.sha256(names.encode()).hexdigest()[:8]}"


def _make_relative(path: Path) -> str:
    """A path under the working directory is relative, so that a project can be moved with its runs."""
    absolute = Path(os.path.abspath(path))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def _list_runs(directory: Path, command: str) -> list[Path]:
    """Return the runs of `command` that belong to the present user."""
    try:
        runs = sorted(directory.glob(f"{command}-*"))
        return [run for run in runs if not hasattr(os, "getuid") or run.stat().st_uid == os.getuid()]
    except OSError:
        return []
