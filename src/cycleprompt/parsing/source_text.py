"""Slicing and editing Python source by `ast` positions, which preserves comments and formatting."""

import ast
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cycleprompt.parsing.python import Definition, get_first_line, parse_strictly


@dataclass(frozen=True)
class TextEdit:
    start: int
    end: int
    replacement: str = ""


class SourceText:
    """Valid Python source with "\\n" line endings, and its tree."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = parse_strictly(text)
        self.lines = text.split("\n")
        self._line_offsets = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def get_offset(self, line_number: int, byte_column: int = 0) -> int:
        return self._line_offsets[line_number - 1] + len(self.lines[line_number - 1].encode()[:byte_column].decode())

    def get_start(self, statement: ast.stmt) -> int:
        if isinstance(statement, Definition) and statement.decorator_list:
            return self.text.rindex("@", 0, self.get_offset(*_get_position(statement.decorator_list[0])))
        return self.get_offset(*_get_position(statement))

    def get_end(self, statement: ast.stmt) -> int:
        """Return the offset after the statement and its trailing comment."""
        assert statement.end_lineno and statement.end_col_offset is not None
        end = self.get_offset(statement.end_lineno, statement.end_col_offset)
        remainder = self.text[end : self._line_offsets[statement.end_lineno] - 1]
        return end + len(remainder) if remainder.lstrip(" \t;")[:1] in ("", "#") else end

    def get_indent(self, statement: ast.stmt) -> str | None:
        """Return the statement's indentation, or None if other code precedes it on its line."""
        prefix = self.text[self.get_offset(get_first_line(statement)) : self.get_start(statement)]
        return None if prefix.strip() else prefix

    def get_commented_start(self, statement: ast.stmt) -> int:
        """Return the offset of the comment lines directly above the statement, or else of its own line."""
        if self.get_indent(statement) is None:
            return self.get_start(statement)
        line_number = get_first_line(statement)
        while line_number > 1 and self._is_comment_line(line_number - 1):
            line_number -= 1
        return self.get_offset(line_number)

    def get_segment(self, first: ast.stmt, last: ast.stmt | None = None, indent: str = "") -> str:
        """Return the statements from `first` to `last` with their comments, re-indented to `indent`."""
        start = self.get_commented_start(first)
        old_indent = self.get_indent(first) or ""
        lines = self.text[start : self.get_end(last or first)].split("\n")
        return "\n".join(
            line if number in self._string_lines or not line.strip() else indent + line.removeprefix(old_indent)
            for number, line in enumerate(lines, self.text.count("\n", 0, start) + 1)
        )

    def apply_edits(self, edits: Iterable[TextEdit]) -> str:
        """Apply non-overlapping edits. Insertions at one offset keep their order."""
        parts, position = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            parts += [self.text[position : edit.start], edit.replacement]
            position = edit.end
        return "".join([*parts, self.text[position:]])

    def _is_comment_line(self, line_number: int) -> bool:
        return self.lines[line_number - 1].lstrip().startswith("#") and line_number not in self._string_lines

    @cached_property
    def _string_lines(self) -> set[int]:
        """The numbers of the lines that start inside a string literal."""
        literals = (node for node in ast.walk(self.tree) if isinstance(node, ast.Constant | ast.JoinedStr))
        return {number for node in literals for number in range(node.lineno + 1, (node.end_lineno or 0) + 1)}


def join_statements(statements: Iterable[tuple[SourceText, ast.stmt]], indent: str = "") -> str:
    """Return the statements as written, with blank lines around definitions."""
    text, previous = "", None
    for source, statement in statements:
        if previous:
            blank_lines = "\n" if indent else "\n\n"
            text += "\n" + (
                blank_lines if isinstance(previous, Definition) or isinstance(statement, Definition) else ""
            )
        text += source.get_segment(statement, indent=indent)
        previous = statement
    return text


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _get_position(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset
