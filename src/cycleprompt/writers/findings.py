"""What the writers of `check` results share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cycleprompt.results import Result


def get_location(result: Result[Any]) -> tuple[str, int]:
    """Return the result's line, and its file relative to the repository's root, or else to the working directory."""
    file, _, line = result.id.rpartition(":")
    path = result.origin.path if result.origin else Path(result.details.get("file", file)).resolve()
    root = next((parent for parent in path.parents if os.path.exists(parent / ".git")), Path.cwd().resolve())
    path = path.relative_to(root) if path.is_relative_to(root) else path
    return path.as_posix(), result.details.get("line") or (int(line) if line.isdecimal() else 1)


def get_finding(result: Result[Any]) -> Mapping[str, Any] | None:
    finding: Mapping[str, Any] | None = result.details.get("finding")
    return finding


def format_message(result: Result[Any]) -> str:
    """Return a finding's title and its fields, on separate lines."""
    subject = result.details["name"] or "The file"
    cell = f" (cell {result.details['cell']})" if result.details.get("cell") else ""
    return f"{subject}{cell} does not do what its documentation says.\n{result.details['difference']}"
