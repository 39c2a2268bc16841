"""Replacing a stub file with its solution, in the file's own encoding and line endings."""

import difflib
import io
import os
import shutil
import tokenize
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.files import write_atomically
from cycleprompt.parsing.source_text import normalize_newlines
from cycleprompt.results import Result
from cycleprompt.writers.base import Writer


class InPlaceWriter(Writer):
    """`text` is the file as it was on construction. It is not written if it has changed since, or if a test fails."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        try:
            self._content = self.path.read_bytes()
            self._encoding = tokenize.detect_encoding(io.BytesIO(self._content).readline)[0]
            self._original_text = self._content.decode(self._encoding)
        except (OSError, SyntaxError, UnicodeDecodeError) as error:
            raise SetupError(f"Cannot read {path} as Python source: {error}") from error
        if not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)):
            raise SetupError(f"`write` cannot replace {path}: the file or its directory is read-only.")
        self.text = normalize_newlines(self._original_text)

    def write_result(self, result: Result[Any]) -> None:
        if result.error:
            return
        evidence = result.details.get("evidence", {})
        if failures := [text for kind in ("tests", "examples") for text in evidence.get(kind, {}).get("failures", ())]:
            raise ItemError(f"{self.path.name} was not written, because its best solution fails a test. {failures[0]}")
        self._replace_file(result.output)

    def _replace_file(self, code: str) -> None:
        """Replace the file atomically with `code`. Unchanged lines keep their bytes, and the file its permissions."""
        old_lines = io.StringIO(self._original_text, newline="").readlines()
        new_lines = io.StringIO(code).readlines()
        newline = next((line[len(line.rstrip("\r\n")) :] for line in old_lines), "") or "\n"
        matcher = difflib.SequenceMatcher(None, [*map(normalize_newlines, old_lines)], new_lines, autojunk=False)
        lines = []
        for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if operation == "equal":
                lines += old_lines[old_start:old_end]
            else:
                lines += [line.replace("\n", newline) for line in new_lines[new_start:new_end]]
        try:
            content = "".join(lines).encode(self._encoding)
            if self.path.read_bytes() != self._content:
                raise ItemError(f"{self.path} changed during the run, so it was not written.")
            with write_atomically(self.path) as temporary:
                temporary.write_bytes(content)
                shutil.copymode(self.path, temporary)
        except (OSError, UnicodeEncodeError) as error:
            raise ItemError(f"Cannot write {self.path}: {error}") from error
