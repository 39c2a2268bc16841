"""One item for each documented definition of Python files and notebooks."""

import ast
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cycleprompt.errors import format_one_line
from cycleprompt.items import MAX_TASK_CHARACTERS, Item, Origin, create_text_item, escape_surrogates
from cycleprompt.parsing.python import Function, format_signature, strip_documentation
from cycleprompt.readers.base import Reader
from cycleprompt.readers.python.changes import ChangedLines
from cycleprompt.readers.python.context import Context, LineRange, collect_context
from cycleprompt.readers.python.discovery import find_python_files
from cycleprompt.readers.python.modules import READ_ERRORS, ModuleResolver, PythonModule
from cycleprompt.readers.python.project import build_project_mount
from cycleprompt.readers.python.subject import CheckSubject
from cycleprompt.readers.python.summaries import summarize_node
from cycleprompt.readers.python.targets import Target, find_targets, has_ignore_file_comment


class PythonReader(Reader):
    """Reads everything on construction, so that `skipped` is complete before the first model call.

    Args:
        spec: A description to compare each whole file with, in place of docstrings.
        diff: A git revision. Only definitions whose code or context differs from it are read.
        known_fingerprints: Definitions to skip, from a baseline.
        mount_project: Add what the sandbox needs to import each definition.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        *,
        spec: str | None = None,
        exclude: Sequence[str] = (),
        diff: str | None = None,
        known_fingerprints: Collection[str] = (),
        context_tokens: int,
        mount_project: bool = False,
    ) -> None:
        self._spec, self._known_fingerprints = spec, known_fingerprints
        self._context_tokens, self._mount_project = context_tokens, mount_project
        self._resolver = ModuleResolver()
        self._mounts: dict[object, dict[str, Any]] = {}
        self._skipped: Counter[str] = Counter()
        self.files = find_python_files(paths, exclude, self._skipped)
        self._paths = {file.resolve() for file in self.files}
        self._changes = ChangedLines(self.files[0].resolve().parent, diff) if diff is not None and self.files else None
        self._items = [item for file in self.files for item in self._read_file(file)]
        self.skipped = dict(self._skipped)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    @property
    def has_suppressed_definitions(self) -> bool:
        """Whether `diff` or a baseline left definitions out, so that having no item is no mistake."""
        return bool(self._changes or self._skipped["definitions in the baseline"])

    def retains_file(self, path: Path) -> bool:
        return path.exists() and path not in self._paths

    def _read_file(self, file: Path) -> Iterator[Item]:
        name, path = escape_surrogates(file.as_posix()), file.resolve()
        try:
            module = self._resolver.read_module(path)
        except READ_ERRORS as error:
            if not self._changes or self._changes.overlaps([LineRange(path, 0, 2**31)]):
                message = format_one_line(getattr(error, "msg", error))
                item_id = f"{name}:{getattr(error, 'lineno', None) or 1}"
                yield Item(item_id, origin=Origin(path), error=f"Cannot parse the file: {message}.")
            return
        if module.notebook and module.notebook.invalid_cell_count:
            self._skipped["notebook cells that are not Python"] += module.notebook.invalid_cell_count
        for target in self._find_targets(module):
            fingerprint = _compute_fingerprint(module, target)
            if fingerprint in self._known_fingerprints:
                self._skipped["definitions in the baseline"] += 1
                continue
            context = collect_context(self._resolver, module, target.node, target.parents, self._context_tokens)
            ranges = [LineRange(path, target.first_line, target.last_line), *context.ranges]
            if self._changes and not self._changes.overlaps(ranges):
                self._skipped["unchanged definitions"] += 1
                continue
            yield self._create_item(name, module, target, context, fingerprint)

    def _find_targets(self, module: PythonModule) -> Iterable[Target]:
        source = module.source
        if has_ignore_file_comment(source):
            self._skipped["files with an ignore comment"] += 1
            return []
        if self._spec is None:
            return find_targets(source, self._skipped)
        if not source.tree.body or strip_documentation(source.text) == "pass\n":
            self._skipped["empty files"] += 1
            return []
        return [Target(source.tree, (), "", self._spec, 1, len(source.lines))]

    def _create_item(self, file: str, module: PythonModule, target: Target, context: Context, fingerprint: str) -> Item:
        node = target.node
        line, first_line, cell = 1 if isinstance(node, ast.Module) else node.lineno, target.first_line, None
        item_id = f"{file}:{line}"
        if module.notebook and target.name:
            position = module.notebook.lines[line - 1]
            item_id = f"{file}:cell_{position.cell}:{position.line}"
            line, first_line, cell = position.file_line, module.notebook.lines[first_line - 1].line, position.cell
        origin = Origin(module.path, item_id.removeprefix(f"{file}:"))
        code = summarize_node(node, is_header_only=False).text
        if len(code) > MAX_TASK_CHARACTERS:
            return Item(
                item_id, origin=origin, error=f"The code is over the limit of {MAX_TASK_CHARACTERS:,} characters."
            )
        subject = CheckSubject(
            file=file,
            name=target.name,
            kind=_get_kind(target),
            line=line,
            first_line=first_line,
            cell=cell,
            source="\n".join(module.source.lines[target.first_line - 1 : target.last_line]),
            code=code,
            context=context.text,
            omitted_count=context.omitted_count,
            fingerprint=fingerprint,
            signature=format_signature(node) if isinstance(node, Function) and not target.parents else "",
        )
        if self._mount_project:
            subject = replace(subject, module=_describe_module(module, target), project=self._get_mount(module))
        return replace(create_text_item(item_id, target.documentation, **vars(subject)), origin=origin)

    def _get_mount(self, module: PythonModule) -> dict[str, Any]:
        location = module.location
        key = (location.root, location.import_paths, "" if location.is_project else location.name.partition(".")[0])
        if key not in self._mounts:
            self._mounts[key] = asdict(build_project_mount(location))
        return self._mounts[key]


def _get_kind(target: Target) -> str:
    if isinstance(target.node, ast.Module):
        return "module"
    if isinstance(target.node, ast.ClassDef):
        return "class"
    return "method" if target.parents and isinstance(target.parents[-1], ast.ClassDef) else "function"


def _describe_module(module: PythonModule, target: Target) -> dict[str, Any]:
    # Any input exercises a whole file, and a class's generated methods have no lines of their own.
    lines = [target.first_line, target.last_line] if isinstance(target.node, Function) else [0, 0]
    description = {"name": module.location.name, "path": str(module.path), "lines": lines}
    return {**description, "source": module.source.text} if module.notebook else description


def _compute_fingerprint(module: PythonModule, target: Target) -> str:
    """Hash the definition's file, name, documentation and code. Line numbers, comments and layout have no effect."""
    file = module.path.relative_to(module.location.root).as_posix()
    parts = [file, target.name, *target.documentation.split(), summarize_node(target.node, is_header_only=False).text]
    return hashlib.sha256(escape_surrogates("\0".join(parts)).encode()).hexdigest()[:32]
