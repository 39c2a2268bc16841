"""Parsed Python files, and the resolution of imports between them."""

import ast
import importlib.util
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

from cycleprompt.parsing.names import find_bound_names, find_mutated_names
from cycleprompt.parsing.python import PARSE_ERRORS
from cycleprompt.parsing.source_text import SourceText
from cycleprompt.readers.python.notebooks import Notebook, parse_notebook
from cycleprompt.readers.python.project import ModuleLocation, locate_module

MAX_SOURCE_BYTES = 20 * 2**20
MAX_CACHED_MODULES = 256
READ_ERRORS = (OSError, LookupError, *PARSE_ERRORS)


@dataclass(frozen=True, eq=False)
class PythonModule:
    path: Path
    source: SourceText
    notebook: Notebook | None = None

    @cached_property
    def location(self) -> ModuleLocation:
        return locate_module(self.path)

    @cached_property
    def bindings(self) -> dict[str, list[ast.stmt]]:
        """The top-level statements that bind or mutate each name, except `__name__` guards. Star imports are "*"."""
        bindings = defaultdict(list)
        for statement in self.source.tree.body:
            if not (isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)):
                for name in find_bound_names(statement) | find_mutated_names(statement):
                    bindings[name].append(statement)
        return dict(bindings)


def read_module(path: Path) -> PythonModule:
    """Read a Python file or a notebook. Raises one of `READ_ERRORS`."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SOURCE_BYTES >> 20} MB")
    if path.suffix.lower() == ".ipynb":
        notebook = parse_notebook(path.read_text("utf-8-sig"))
        return PythonModule(path, SourceText(notebook.text), notebook)
    return PythonModule(path, SourceText(importlib.util.decode_source(path.read_bytes())))


class ModuleResolver:
    """Finds the project's file for an import, without importing anything."""

    def __init__(self) -> None:
        self.read_module = lru_cache(MAX_CACHED_MODULES)(read_module)
        self._find_file = cache(_find_file)

    def resolve_import(self, importer: PythonModule, name: str, level: int = 0) -> PythonModule | None:
        """Return the module for `from <level dots><name> import ...`, or None if it is not the project's."""
        directories = importer.path.parents[level - 1 : level] if level else importer.location.import_paths
        path = self._find_file(tuple(directories), name, importer.location.root)
        try:
            return self.read_module(path) if path else None
        except READ_ERRORS:
            return None


def _find_file(directories: tuple[Path, ...], name: str, root: Path) -> Path | None:
    for directory in directories:
        base = directory.joinpath(*name.split("."))
        for path in [base / "__init__.py", base.with_name(f"{base.name}.py")] if name else [base / "__init__.py"]:
            if os.path.isfile(path) and path.resolve().is_relative_to(root):
                return path.resolve()
    return None
