"""Merging a solution into its stub file, so that only the stubs' bodies and what they need are new."""

import ast
import re
from collections.abc import Iterator

from cycleprompt.parsing.names import find_bound_names, find_free_names
from cycleprompt.parsing.python import (
    Definition,
    Function,
    Import,
    format_signature,
    has_placeholder_body,
    is_placeholder_statement,
    is_string_statement,
)
from cycleprompt.parsing.source_text import SourceText, TextEdit, join_statements
from cycleprompt.pipelines.code.task import Task, find_functions


def merge_solution(task: Task, solution: SourceText) -> str:
    """Return the task's file with the solution's bodies, imports and helpers. The file's other definitions win."""
    stub_file = task.source
    assert stub_file
    solution = _rename_incompatible_helpers(task, solution)
    functions = find_functions(solution.tree)
    edits = [*_add_imports(stub_file, solution)]
    for name, stub in task.stubs.items():
        function = functions.get(name)
        if not function and stub.name not in find_functions(stub_file.tree):  # a method written outside its class
            function = functions.get(stub.name)
        if function and not has_placeholder_body(function):
            edits += _fill_stub(stub_file, stub, solution, function)
    stub_names = {stub.name for stub in task.stubs.values()} | task.top_level_names
    edits += _add_statements(stub_file, stub_file.tree.body, solution, solution.tree.body, stub_names)
    return stub_file.apply_edits(edits)


def _rename_incompatible_helpers(task: Task, solution: SourceText) -> SourceText:
    """Rename each helper that has the name of a function in the stub file but other parameters, so that both stay."""
    assert task.source
    existing, edits = find_functions(task.source.tree), []
    for name, helper in find_functions(solution.tree).items():
        if (
            name in existing
            and name not in task.stubs
            and "." not in name
            and not _fits_signature(helper, existing[name])
        ):
            uses = [node for node in ast.walk(solution.tree) if isinstance(node, ast.Name) and node.id == name]
            starts = [solution.get_offset(node.lineno, node.col_offset) for node in uses]
            starts.append(solution.text.index(f" {name}", solution.get_offset(helper.lineno)) + 1)
            edits += [TextEdit(start, start, "_") for start in starts if uses]
    return SourceText(solution.apply_edits(edits)) if edits else solution


def _fill_stub(stub_file: SourceText, stub: Function, solution: SourceText, function: Function) -> Iterator[TextEdit]:
    outer_indent = stub_file.get_indent(stub) or ""
    own_indent = stub_file.get_indent(stub.body[0])
    indent = own_indent or outer_indent + "    "
    statements = function.body[1:] if is_string_statement(function.body[0]) else function.body
    body = solution.get_segment(statements[0], statements[-1], indent)

    start = stub_file.get_offset(stub.lineno, stub.col_offset)
    existing = [ast.unparse(decorator) for decorator in stub.decorator_list]
    for decorator in map(ast.unparse, function.decorator_list):
        if decorator not in existing:
            yield TextEdit(start, start, f"@{decorator}\n{outer_indent}")
    header_end = len(stub_file.text[: stub_file.get_commented_start(stub.body[0])].rstrip())
    if not _fits_signature(function, stub):  # the body depends on, say, an added default argument
        yield TextEdit(start, header_end, format_signature(function))
    elif renamed := {new: old for new, old in zip(*map(_get_parameters, (function, stub)), strict=True) if new != old}:
        body = f"{indent}{', '.join(renamed)} = {', '.join(renamed.values())}\n{body}"

    if own_indent is None:  # the body is on the line of the signature
        docstring = [f"{indent}{stub_file.get_segment(node)}\n" for node in stub.body if is_string_statement(node)]
        yield TextEdit(header_end, stub_file.get_end(stub), f"\n{''.join(docstring)}{body}")
        return
    kept_count = 0
    while kept_count < len(stub.body) and _is_preamble(stub.body[kept_count]):
        kept_count += 1
    end = stub_file.get_end(stub)
    if kept_count == len(stub.body):
        yield TextEdit(end, end, f"\n{body}")
    elif is_placeholder_statement(first := stub.body[kept_count]) and stub_file.get_indent(first) is not None:
        yield TextEdit(stub_file.get_offset(first.lineno), end, body)
    else:
        yield TextEdit(stub_file.get_end(stub.body[kept_count - 1]) if kept_count else header_end, end, f"\n{body}")


def _add_imports(stub_file: SourceText, solution: SourceText) -> Iterator[TextEdit]:
    """Insert the solution's leading imports after the file's own, except those that are present or unused."""
    existing = {key for node in stub_file.tree.body if isinstance(node, Import) for key in _get_import_keys(node)}
    used = set(find_free_names(solution.tree)) | set(find_free_names(stub_file.tree))
    used.update(re.findall(r"\w+", " ".join(_find_string_constants(solution.tree))))  # as in eval("math.pi")
    header = _get_header(stub_file.tree.body)
    imports = []
    for node in _get_header(solution.tree.body):
        if not isinstance(node, Import):
            continue
        is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
        aliases = [
            alias
            for alias, key in zip(node.names, _get_import_keys(node), strict=True)
            if key not in existing and (is_future or alias.name == "*" or find_bound_names(alias) & used)
        ]
        existing.update(_get_import_keys(node))
        if not aliases:
            continue
        new = ast.Import(aliases) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, aliases, node.level)
        if is_future and any(isinstance(statement, Import) for statement in header):
            start = stub_file.get_start(next(statement for statement in header if isinstance(statement, Import)))
            yield TextEdit(start, start, f"{ast.unparse(new)}\n")
        else:
            imports.append(ast.unparse(new))
    if imports and header:
        end = stub_file.get_end(header[-1])
        yield TextEdit(end, end, ("\n" if isinstance(header[-1], Import) else "\n\n") + "\n".join(imports))
    elif imports:
        start = _get_insertion_start(stub_file, stub_file.tree.body[0])
        yield TextEdit(start, start, "\n".join(imports) + "\n\n\n")


def _add_statements(
    stub_file: SourceText, existing: list[ast.stmt], solution: SourceText, new: list[ast.stmt], stub_names: set[str]
) -> Iterator[TextEdit]:
    """Insert the statements of `new` that `existing` lacks, each after everything that precedes it in `new`."""
    indent = stub_file.get_indent(existing[0]) or ""
    separator = "\n\n" if indent else "\n\n\n"
    stub_indexes = [index for index, node in enumerate(existing) if find_bound_names(node) & stub_names]
    if not stub_indexes:
        return
    position = stub_indexes[0]
    groups: dict[int, list[ast.stmt]] = {}
    inserted_names: set[str] = set()
    for statement in new[0 if indent else len(_get_header(new)) :]:
        index = _find_counterpart(statement, existing, stub_names)
        if isinstance(statement, Function) and _is_used_before_redefinition(statement, new):
            groups.setdefault(position, []).append(statement)
            inserted_names.add(statement.name)
        elif index is not None:
            position = max(position, index + 1)
            counterpart = existing[index]
            if isinstance(statement, ast.ClassDef) and isinstance(counterpart, ast.ClassDef) and index in stub_indexes:
                yield from _add_statements(stub_file, counterpart.body, solution, statement.body, stub_names)
        elif isinstance(statement, Function):
            if statement.name not in stub_names:
                groups.setdefault(position, []).append(statement)
        elif not is_string_statement(statement) and not is_placeholder_statement(statement):
            # It runs on import, so it must follow the statements whose names it reads or rebinds.
            read_names = {*find_free_names(statement), *find_bound_names(statement)} - inserted_names
            binders = [index for index, node in enumerate(existing) if find_bound_names(node) & read_names]
            position = max(position, max(binders, default=-1) + 1)
            groups.setdefault(position, []).append(statement)
    for position, statements in groups.items():
        text = join_statements([(solution, statement) for statement in statements], indent)
        if position == stub_indexes[0]:
            start = _get_insertion_start(stub_file, existing[position])
            yield TextEdit(start, start, text + separator)
        else:
            end = stub_file.get_end(existing[position - 1])
            yield TextEdit(end, end, separator + text)


def _is_used_before_redefinition(function: Function, statements: list[ast.stmt]) -> bool:
    is_used = False
    for statement in statements[statements.index(function) + 1 :]:
        if isinstance(statement, Function) and statement.name == function.name:
            return is_used
        is_used = is_used or (isinstance(statement, ast.Assign) and function.name in find_free_names(statement))
    return False


def _find_counterpart(statement: ast.stmt, existing: list[ast.stmt], stub_names: set[str]) -> int | None:
    """Return the index of the statement in `existing` that `statement` repeats or redefines."""
    names, text = find_bound_names(statement), ast.unparse(statement)
    is_update = bool(names & {*stub_names, *find_free_names(statement)})
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign) and not is_update
    is_definition = isinstance(statement, Definition) and statement.name != "_"
    for index, other in reversed(list(enumerate(existing))):
        if ast.unparse(other) == text:
            return index
        is_replaceable = is_definition or (is_assignment and not isinstance(other, Import))
        if is_replaceable and names and names <= find_bound_names(other):
            return index
    return None


def _get_insertion_start(source: SourceText, statement: ast.stmt) -> int:
    """Return the offset before `statement` and its comments. Comments that open the file stay first."""
    return source.get_commented_start(statement) or source.get_start(statement)


def _get_header(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return the leading docstring and imports."""
    count = next((index for index, node in enumerate(statements) if not _is_preamble(node)), len(statements))
    return statements[:count]


def _is_preamble(statement: ast.stmt) -> bool:
    return is_string_statement(statement) or isinstance(statement, Import)


def _get_import_keys(node: Import) -> list[tuple[object, ...]]:
    module = (node.level, node.module) if isinstance(node, ast.ImportFrom) else None
    return [(module, alias.name, alias.asname) for alias in node.names]


def _find_string_constants(tree: ast.Module) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _get_parameters(function: Function) -> list[str]:
    arguments = function.args
    ordered = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [argument.arg for argument in ordered if argument]


def _fits_signature(function: Function, stub: Function) -> bool:
    """Return True if the body of `function`, and calls of it, work with the signature of `stub`."""

    def get_shape(node: Function) -> tuple[object, ...]:
        return type(node), len(_get_parameters(node)), bool(node.args.vararg), bool(node.args.kwarg)

    return get_shape(function) == get_shape(stub) and len(function.args.defaults) <= len(stub.args.defaults)
