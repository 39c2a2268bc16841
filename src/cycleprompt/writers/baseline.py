"""Recording the findings of `check` in a baseline file."""

import json
import os
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.files import write_atomically
from cycleprompt.readers.python.baseline import BASELINE_VERSION, read_baseline
from cycleprompt.results import Result
from cycleprompt.writers.base import Writer
from cycleprompt.writers.findings import get_finding


class BaselineWriter(Writer):
    """Replaces the entries of the definitions that were checked. Other entries stay while their file exists."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        if not os.access(self._path.parent, os.W_OK):
            raise SetupError(f"Cannot write the baseline {path}: its directory is missing or read-only.")
        self._previous = read_baseline(path) if path.exists() else []
        self._checked: set[tuple[str, str]] = set()
        self._entries: list[dict[str, str]] = []

    def write_result(self, result: Result[Any]) -> None:
        if result.error or not result.origin:
            return
        file, name = Path(os.path.relpath(result.origin.path, self._path.parent)).as_posix(), result.details["name"]
        self._checked.add((file, name))
        if finding := get_finding(result):
            fingerprint = result.details["fingerprint"]
            self._entries.append(
                {"file": file, "name": name, "promise": finding["promise"], "fingerprint": fingerprint}
            )

    def close(self) -> None:
        retained = [
            entry
            for entry in self._previous
            if (entry["file"], entry["name"]) not in self._checked and (self._path.parent / entry["file"]).exists()
        ]
        entries = sorted([*retained, *self._entries], key=lambda entry: tuple(entry.values()))
        with write_atomically(self._path) as temporary:
            temporary.write_text(json.dumps({"version": BASELINE_VERSION, "findings": entries}, indent=2) + "\n")
