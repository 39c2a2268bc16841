"""Recognising the top-level statements with which a model demonstrates or tests its solution."""

import ast
import re
from collections.abc import Collection

from cycleprompt.parsing.names import (
    find_bound_names,
    find_free_names,
    find_mutated_names,
    select_reachable,
    walk_scope,
)
from cycleprompt.parsing.python import Definition, Function, Import, get_last_name
from cycleprompt.parsing.source_text import SourceText, TextEdit

_CONSOLE_FUNCTIONS = {"print", "pprint", "input", "testmod"}
_TEST_NAME = re.compile(r"(?i:main|check|demo|(?:run_)?(?:tests?|examples?)(?:_\w+)?)|Test[A-Z]\w*")
_EXAMPLE_COMMENT = re.compile(r"\s*#+\s*(?:for |some |quick |run )?(?:examples?|usage|test(?:s|ing)?|demo)\b", re.I)


def remove_demonstrations(source: SourceText, stub_names: Collection[str]) -> str:
    """Return the code without its demonstrations, and otherwise as it was written.

    Without `stub_names` the code may be a script, whose output is its purpose. Then only assertions and the
    statements under a comment such as "# Example usage" are demonstrations.
    """
    statements = source.tree.body
    if all(
        isinstance(node, Import) or (isinstance(node, Definition) and node.name in stub_names) for node in statements
    ):
        return source.text
    if stub_names:
        solution_names = set(stub_names)
        eligible = statements
    else:
        comments = [index for index, node in enumerate(statements) if _has_example_comment(source, node)]
        first_example = min(comments, default=len(statements))
        eligible = [
            node for index, node in enumerate(statements) if index >= first_example or isinstance(node, ast.Assert)
        ]
        solution_names = {name for node in statements if node not in eligible for name in find_bound_names(node)}
    removed = _find_demonstrations(statements, eligible, solution_names)
    if len(removed) == len(statements):
        return source.text
    edits = []
    for index, statement in enumerate(statements):
        if statement in removed:
            is_last = index + 1 == len(statements)
            end = len(source.text) if is_last else source.get_commented_start(statements[index + 1])
            separator = "\n" if source.get_indent(statement) is None else ""
            edits.append(TextEdit(source.get_commented_start(statement), end, separator))
    return source.apply_edits(edits)


def _find_demonstrations(
    statements: list[ast.stmt], eligible: list[ast.stmt], solution_names: set[str]
) -> set[ast.stmt]:
    removed = {node for node in eligible if isinstance(node, ast.Assert) or _is_main_guard(node)}
    remaining = [node for node in statements if node not in removed]
    required = select_reachable(remaining, solution_names)
    required_names = {name for node in required for name in find_free_names(node)}
    optional = [node for node in eligible if node in remaining and node not in required]
    # A statement that reads one of these names exercises the solution.
    example_names = set(solution_names)
    for node in optional:
        if isinstance(node, Definition) and _TEST_NAME.fullmatch(node.name) and _reads_any(node, solution_names):
            removed.add(node)
            example_names.add(node.name)
    for node in optional:
        if isinstance(node, Definition | Import) or _may_initialize(node, statements, required_names - example_names):
            continue
        if _uses_console(node) or _reads_any(node, example_names):
            removed.add(node)
            example_names |= find_bound_names(node)
    for node in reversed(optional):  # the data that only demonstrations read
        readers = [other for other in statements if other is not node and _reads_any(other, find_bound_names(node))]
        is_data = isinstance(node, ast.Assign | ast.AnnAssign | Import) and readers and removed.issuperset(readers)
        if is_data and not _may_initialize(node, statements, required_names - example_names):
            removed.add(node)
    # A definition stays if any statement that stays reads it.
    kept_names = {name for node in statements if node not in removed for name in find_free_names(node)}
    return removed - {node for node in select_reachable(optional, kept_names) if isinstance(node, Definition)}


def _may_initialize(statement: ast.stmt, statements: list[ast.stmt], required_names: set[str]) -> bool:
    """Return True if `statement` prints nothing, and calls a function that keeps state for the solution."""
    called_names = {get_last_name(node.func) for node in walk_scope(statement) if isinstance(node, ast.Call)}
    functions = [node for node in statements if isinstance(node, Function) and node.name in called_names]
    return not _uses_console(statement) and any(_keeps_state(function, required_names) for function in functions)


def _keeps_state(function: Function, global_names: set[str]) -> bool:
    changed = set[str]().union(*map(find_mutated_names, function.body))
    changed.update(*(node.names for node in ast.walk(function) if isinstance(node, ast.Global)))
    has_mutable_default = any(isinstance(node, ast.Dict | ast.List) for node in function.args.defaults)
    return bool(changed & global_names or function.decorator_list or has_mutable_default)


def _reads_any(statement: ast.stmt, names: Collection[str]) -> bool:
    return any(name in names for name in find_free_names(statement))


def _is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) in ("__name__ == '__main__'", "'__main__' == __name__")
    )


def _uses_console(statement: ast.stmt) -> bool:
    calls = [node.func for node in walk_scope(statement) if isinstance(node, ast.Call)]
    return any(get_last_name(call) in _CONSOLE_FUNCTIONS or ast.unparse(call) == "unittest.main" for call in calls)


def _has_example_comment(source: SourceText, statement: ast.stmt) -> bool:
    comments = source.text[source.get_commented_start(statement) : source.get_start(statement)]
    return bool(_EXAMPLE_COMMENT.match(comments)) and not isinstance(statement, Definition)
