"""A programming task: a description, or a Python file with stubs to implement."""

import ast
import textwrap
from dataclasses import dataclass, field

from cycleprompt.parsing.python import (
    Function,
    find_syntax_error,
    format_signature,
    get_qualified_name,
    has_placeholder_body,
    is_abstract,
    is_overload,
    is_string_statement,
    parse_module,
    parse_strictly,
    walk_definitions,
)
from cycleprompt.parsing.source_text import SourceText, TextEdit, normalize_newlines


@dataclass(frozen=True)
class Task:
    """`stubs` maps qualified names to the functions to implement in `source`. A description has neither."""

    text: str
    source: SourceText | None = None
    stubs: dict[str, Function] = field(default_factory=dict)

    @property
    def top_level_names(self) -> set[str]:
        """The names of the stubs, or of the classes that contain them."""
        return {name.partition(".")[0] for name in self.stubs}

    @property
    def only_function(self) -> Function | None:
        """The stub, if there is exactly one and it is not a method."""
        functions = [stub for name, stub in self.stubs.items() if "." not in name]
        return functions[0] if len(functions) == len(self.stubs) == 1 else None

    @property
    def signature(self) -> str:
        return format_signature(self.only_function) if self.only_function else ""

    def find_static_error(self, code: str) -> str:
        """Return why `code` cannot be a solution, or ""."""
        if error := find_syntax_error(code):
            return f"The reply was not valid Python: {error}."
        tree = parse_strictly(code)
        functions = find_functions(tree)
        for name in self.stubs:
            if name not in functions and not _is_assigned(name, tree):
                return f"The code does not define the function {name}."
            if name in functions and has_placeholder_body(functions[name]) and not _is_assigned(name, tree):
                return f"The code does not define a body for the function {name}."
        if all(isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call) for node in tree.body):
            return "The reply held no code."
        return ""

    def add_docstring(self, code: str) -> str:
        """Return `code` with a description as its module docstring. A stub file already has its documentation."""
        if self.stubs:
            return code
        source = SourceText(code)
        docstring = ast.unparse(ast.Module([ast.Expr(ast.Constant(self.text.strip()))], []))
        first = source.tree.body[0]
        if is_string_statement(first):
            return source.apply_edits([TextEdit(source.get_start(first), source.get_end(first), docstring)])
        start = source.get_offset(2) if code.startswith("#!") else 0
        return source.apply_edits([TextEdit(start, start, docstring + "\n\n")])


def parse_task(text: str, entry_point: str = "") -> Task:
    code = normalize_newlines(text).removeprefix("\ufeff")
    for variant in (code, textwrap.dedent(code), textwrap.dedent(code).rstrip() + "\n    pass\n"):
        if parse_module(variant):
            source = SourceText(variant)
            stubs = find_stubs(source.tree)
            functions = {name: node for name, node in find_functions(source.tree).items() if "." not in name}
            if entry_point in functions:
                stubs = {entry_point: functions[entry_point]}
            stubs = stubs or dict(list(functions.items())[-1:])
            return Task(text, source, stubs) if stubs else Task(text)
    return Task(text)


def find_functions(tree: ast.Module) -> dict[str, Function]:
    """Return the functions and methods by qualified name. Abstract methods, overloads and closures are excluded.

    The last definition of a name wins, except that a property's accessors are named like "Box.size.setter".
    """
    functions = {}
    for node, parents in walk_definitions(tree):
        if not isinstance(node, Function) or not all(isinstance(parent, ast.ClassDef) for parent in parents):
            continue
        if not is_overload(node) and not is_abstract(node, parents[-1] if parents else None):
            decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
            accessor = "".join(text.removeprefix(node.name) for text in decorators if text.startswith(f"{node.name}."))
            functions[get_qualified_name(node, parents) + accessor] = node
    return functions


def find_stubs(tree: ast.Module) -> dict[str, Function]:
    """Return the functions with a placeholder body. An undocumented `pass` counts only if there is no other stub."""
    stubs = {name: node for name, node in find_functions(tree).items() if has_placeholder_body(node)}
    return {name: node for name, node in stubs.items() if not isinstance(node.body[0], ast.Pass)} or stubs


def get_description(function: Function) -> str:
    """Return the function's string statements: a stub's docstring may follow an import."""
    return "\n".join(ast.literal_eval(ast.unparse(node)) for node in function.body if is_string_statement(node))


def _is_assigned(name: str, tree: ast.Module) -> bool:
    return any(isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets) for node in tree.body)
