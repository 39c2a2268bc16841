"""The definitions of a module that `check` compares with their documentation."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cycleprompt.parsing.python import (
    Definition,
    Function,
    get_first_line,
    get_qualified_name,
    has_placeholder_body,
    is_abstract,
    is_overload,
    is_placeholder_statement,
    is_string_statement,
    walk_definitions,
)
from cycleprompt.parsing.source_text import SourceText

_IGNORE_COMMENT = re.compile(r"#\s*cycleprompt:\s*ignore(?![\w-])")
_IGNORE_FILE_COMMENT = re.compile(r"^#\s*cycleprompt:\s*ignore-file\b", re.MULTILINE)


@dataclass(frozen=True)
class Target:
    """`first_line` is that of the definition, or of its first overload. A whole file has the name ""."""

    node: Definition | ast.Module
    parents: tuple[Definition, ...]
    name: str
    documentation: str
    first_line: int
    last_line: int


def has_ignore_file_comment(source: SourceText) -> bool:
    return bool(_IGNORE_FILE_COMMENT.search(source.text))


def find_targets(source: SourceText, skipped: Counter[str]) -> Iterator[Target]:
    """Yield the documented definitions, and count the others in `skipped` by reason."""
    overloads: dict[str, list[Definition]] = {}
    for node, parents in walk_definitions(source.tree):
        name = get_qualified_name(node, parents)
        if is_overload(node):
            overloads.setdefault(name, []).append(node)
            continue
        declarations = [*overloads.pop(name, []), node]
        documentation = "\n\n".join(filter(None, map(_get_documentation, declarations)))
        if any(_has_ignore_comment(source, definition) for definition in (*parents, *declarations)):
            skipped["definitions with an ignore comment"] += 1
        elif not documentation:
            skipped["definitions without a docstring"] += 1
        elif _is_interface(node, parents):
            skipped["abstract definitions"] += 1
        elif isinstance(node, ast.ClassDef) and not any(isinstance(member, Function) for member in node.body):
            skipped["classes without methods"] += 1
        else:
            yield Target(node, parents, name, documentation, get_first_line(declarations[0]), node.end_lineno or 0)


def _get_documentation(definition: Definition) -> str:
    docstring = (ast.get_docstring(definition) or "").strip()
    if docstring and isinstance(definition, Function) and is_overload(definition):
        return f"{definition.name}({ast.unparse(definition.args)}): {docstring}"
    return docstring


def _is_interface(node: Definition, parents: tuple[Definition, ...]) -> bool:
    """A method that only raises `NotImplementedError` is abstract, as is an empty method of an `ABC`."""
    parent = parents[-1] if parents else None
    if is_abstract(node, parent):
        return True
    if isinstance(node, ast.ClassDef):
        methods = [member for member in node.body if isinstance(member, Function)]
        return bool(methods) and all(_is_interface(method, (node,)) for method in methods)
    if not isinstance(parent, ast.ClassDef):
        return False
    body = [statement for statement in node.body if not is_string_statement(statement)]
    first_action = next((statement for statement in body if not isinstance(statement, ast.Assign)), None)
    if isinstance(first_action, ast.Raise) and is_placeholder_statement(first_action):
        return True
    bases = " ".join(map(ast.unparse, [*parent.bases, *parent.keywords]))
    return has_placeholder_body(node) and bool(re.search(r"\bABC(?:Meta)?\b", bases))


def _has_ignore_comment(source: SourceText, definition: Definition) -> bool:
    """The comment may be on the signature, on a decorator, or on the lines directly above."""
    first = definition.body[0]
    end = source.get_end(first) if source.get_indent(first) is None else source.get_start(first)
    return bool(_IGNORE_COMMENT.search(source.text, source.get_commented_start(definition), end))
