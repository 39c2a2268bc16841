"""Python source as syntax trees. Nothing here executes it."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

CACHE_SIZE = 256  # each step of a cycle asks about the same solution
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom


def parse_strictly(text: str) -> ast.Module:
    """Return the tree, or raise one of `PARSE_ERRORS`."""
    with warnings.catch_warnings(action="ignore"):  # such as an invalid escape sequence
        tree = ast.parse(text)
    ast.unparse(tree)  # raises RecursionError now rather than in a later visitor
    return tree


def parse_module(text: str) -> ast.Module | None:
    try:
        return parse_strictly(text)
    except PARSE_ERRORS:
        return None


def parse_expression(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except PARSE_ERRORS:
        return None


@lru_cache(CACHE_SIZE)
def find_syntax_error(text: str) -> str:
    """Return the compiler's message, or "" if `text` compiles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(parse_strictly(text), "solution", "exec", dont_inherit=True)
    except PARSE_ERRORS as error:
        return str(error) or type(error).__name__
    return ""


def is_string_statement(statement: ast.AST) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Constant)
        and isinstance(statement.value.value, str)
    )


def is_placeholder_statement(statement: ast.stmt) -> bool:
    """Return True for `pass`, `...` and `raise NotImplementedError`."""
    if isinstance(statement, ast.Raise):
        return bool(statement.exc and re.match(r"NotImplementedError\b", ast.unparse(statement.exc)))
    return isinstance(statement, ast.Pass | ast.Expr) and ast.unparse(statement) in ("pass", "...")


def has_placeholder_body(definition: Definition) -> bool:
    return all(is_string_statement(node) or is_placeholder_statement(node) for node in definition.body)


def get_last_name(expression: ast.expr) -> str:
    """Return "c" for `c`, `a.b.c`, `a.c(1)` and `c[T]`, and "" for other expressions."""
    match expression:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return get_last_name(inner)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def is_overload(definition: Definition) -> bool:
    return "overload" in map(get_last_name, definition.decorator_list)


def is_abstract(definition: Definition, parent: Definition | None) -> bool:
    """Return True if `definition` declares an interface that other code implements."""
    if isinstance(definition, ast.ClassDef):
        return "Protocol" in map(get_last_name, definition.bases)
    if any(get_last_name(decorator).startswith("abstract") for decorator in definition.decorator_list):
        return True
    return isinstance(parent, ast.ClassDef) and is_abstract(parent, None) and has_placeholder_body(definition)


def walk_definitions(
    node: ast.AST, parents: tuple[Definition, ...] = ()
) -> Iterator[tuple[Definition, tuple[Definition, ...]]]:
    """Yield each definition in source order, with its enclosing definitions, outermost first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child, parents
            yield from walk_definitions(child, (*parents, child))
        elif not isinstance(child, ast.expr):
            yield from walk_definitions(child, parents)


def get_qualified_name(definition: Definition, parents: Sequence[Definition]) -> str:
    return ".".join(node.name for node in (*parents, definition))


def get_first_line(statement: ast.stmt) -> int:
    """Return the statement's first line number, decorators included."""
    decorators = statement.decorator_list if isinstance(statement, Definition) else []
    return min([statement.lineno, *(decorator.lineno for decorator in decorators)])


def format_signature(function: Function) -> str:
    keyword = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{keyword} {function.name}({ast.unparse(function.args)}){returns}:"


@lru_cache(CACHE_SIZE)
def strip_documentation(code: str) -> str:
    """Return `code` without comments, docstrings or other string statements."""
    tree = parse_strictly(code)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not is_string_statement(statement)] or [ast.Pass()]
    return ast.unparse(tree) + "\n"


def anonymize_code(code: str, names: Collection[str] | None = None) -> str:
    """Strip documentation, and rename the functions and classes in `names` (default: all), but no methods."""
    tree = parse_strictly(strip_documentation(code))
    replacements: dict[str, str] = {}
    for definition, parents in walk_definitions(tree):
        is_member = parents and isinstance(parents[-1], ast.ClassDef)
        if not is_member and (names is None or definition.name in names):
            prefix = "Class" if isinstance(definition, ast.ClassDef) else "function_"
            definition.name = replacements.setdefault(definition.name, f"{prefix}{len(replacements) + 1}")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = replacements.get(node.id, node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [replacements.get(name, name) for name in node.names]
    return ast.unparse(tree) + "\n"
