"""The constants, helpers, imports and classes that a definition uses, across its project's files."""

import ast
import copy
import textwrap
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cycleprompt.parsing.names import find_bound_names, walk_scope
from cycleprompt.parsing.python import Definition, Function, Import, get_first_line, is_string_statement
from cycleprompt.readers.python.modules import ModuleResolver, PythonModule
from cycleprompt.readers.python.summaries import DottedName, NodeSummary, summarize_node

CHARACTERS_PER_TOKEN = 4
MAX_IMPORT_DEPTH = 8


@dataclass(frozen=True)
class LineRange:
    path: Path
    first: int
    last: int


@dataclass(frozen=True)
class Context:
    """`text` has no docstrings or comments. `ranges` are its lines, and `omitted_count` statements did not fit."""

    text: str
    ranges: list[LineRange]
    omitted_count: int


def collect_context(
    resolver: ModuleResolver, module: PythonModule, target: ast.AST, parents: Sequence[Definition], max_tokens: int
) -> Context:
    """Collect breadth-first, so that what `target` uses directly is the last to be omitted."""
    collector = _Collector(resolver, target, max_tokens * CHARACTERS_PER_TOKEN)
    if isinstance(target, ast.Module):
        collector.visited.update(target.body)
    collector.enqueue_dependencies(module, summarize_node(target, is_header_only=False))
    # The enclosing classes, and the outermost enclosing function, come first.
    functions = [index for index, parent in enumerate(parents) if isinstance(parent, Function)]
    enclosing = parents[: functions[0] + 1] if functions else parents
    collector.pending.extendleft((module, parent) for parent in reversed(enclosing))
    collector.collect_pending()
    return collector.build_context(module)


class _Collector:
    def __init__(self, resolver: ModuleResolver, target: ast.AST, max_characters: int) -> None:
        self._resolver = resolver
        self._remaining_characters = max_characters
        self._omitted_count = 0
        self._attributes: set[str] = set()
        self._names: set[str] = set()
        self._resolved: set[tuple[PythonModule, DottedName]] = set()
        self._classes: list[tuple[PythonModule, ast.ClassDef]] = []
        self._selected: dict[PythonModule, set[ast.stmt]] = {}
        self.visited: set[ast.AST] = {target}
        self.pending: deque[tuple[PythonModule, ast.stmt]] = deque()

    def collect_pending(self) -> None:
        while self.pending:
            module, statement = self.pending.popleft()
            if statement in self.visited:
                continue
            self.visited.add(statement)
            # A class costs only its header here. Its members are queued as they are used.
            summary = summarize_node(statement, is_header_only=isinstance(statement, ast.ClassDef))
            size = len(summary.text)
            if size > self._remaining_characters:
                self._omitted_count += 1
                continue
            self._remaining_characters -= size
            self._selected.setdefault(module, set()).add(statement)
            if isinstance(statement, ast.ClassDef):
                self._classes.append((module, statement))
            if not isinstance(statement, Import):
                self.enqueue_dependencies(module, summary)

    def enqueue_dependencies(self, module: PythonModule, summary: NodeSummary) -> None:
        self._attributes.update(summary.attributes)
        for chain in summary.chains:
            if (module, chain) not in self._resolved:
                self._resolved.add((module, chain))
                self._enqueue_name(module, list(chain), 0)
        for statement, chain in summary.local_imports:
            self._follow_import(module, statement, list(chain), 0)
        for owner, definition in self._classes:
            for member in definition.body:
                if member not in self.visited and self._is_used(member):
                    self.pending.append((owner, member))

    def _is_used(self, member: ast.stmt) -> bool:
        """Special methods are called implicitly, so they always count."""
        if isinstance(member, Function):
            return member.name in self._attributes or member.name.endswith("__")
        return not is_string_statement(member)

    def _enqueue_name(self, module: PythonModule, chain: list[str], depth: int) -> None:
        """Queue what the dotted name `chain` refers to in `module`."""
        if depth > MAX_IMPORT_DEPTH:
            return
        self._names.add(chain[0])
        for statement in module.bindings.get(chain[0]) or module.bindings.get("*", []):
            self.pending.append((module, statement))
            for node in walk_scope(statement):
                if isinstance(node, Import):
                    self._follow_import(module, node, chain, depth)

    def _follow_import(self, module: PythonModule, statement: Import, chain: list[str], depth: int) -> None:
        level = statement.level if isinstance(statement, ast.ImportFrom) else 0
        package = statement.module.split(".") if isinstance(statement, ast.ImportFrom) and statement.module else []
        for alias in statement.names:
            if alias.name != "*" and chain[0] not in find_bound_names(alias):
                continue
            path = [*package, *alias.name.split("."), *chain[1:]] if alias.asname else [*package, *chain]
            for split in reversed(range(len(package), len(path))):
                if not all(part.isidentifier() for part in path[:split]) or not (split or level):
                    continue
                if imported := self._resolver.resolve_import(module, ".".join(path[:split]), level):
                    self._enqueue_name(imported, path[split:], depth + 1)
                    break

    def build_context(self, own_module: PythonModule) -> Context:
        sections, ranges = [], []
        for module in sorted(self._selected, key=lambda module: (module is own_module, module.location.name)):
            selected = self._selected[module]
            members = {member for node in selected if isinstance(node, ast.ClassDef) for member in node.body}
            outermost = sorted(selected - members, key=lambda node: (node.lineno, node.col_offset))
            text = self._format_statements(module, outermost) + "\n"
            label = "The same module" if module is own_module else f"Module {module.location.name}"
            sections.append(f"# {label}\n{text}")
            for statement in selected:
                last = statement.lineno if isinstance(statement, ast.ClassDef) else statement.end_lineno or 0
                ranges.append(LineRange(module.path, get_first_line(statement), last))
        return Context("\n".join(sections), ranges, self._omitted_count)

    def _format_statements(self, module: PythonModule, statements: list[ast.stmt]) -> str:
        """Return the selected statements, with only the selected members of classes and the used imports."""
        texts = []
        for statement in (node for node in statements if node in self._selected[module]):
            text = summarize_node(statement, is_header_only=isinstance(statement, ast.ClassDef)).text
            if isinstance(statement, ast.ClassDef) and (members := self._format_statements(module, statement.body)):
                text = text.removesuffix("    ...") + textwrap.indent(members, "    ")
            elif isinstance(statement, Import):
                pruned = copy.copy(statement)
                pruned.names = [alias for alias in statement.names if find_bound_names(alias) & {"*", *self._names}]
                text = ast.unparse(pruned) if pruned.names else text
            texts.append(text)
        return "\n".join(texts)
