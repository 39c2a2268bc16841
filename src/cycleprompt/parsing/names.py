"""The module-level names that a statement reads, binds and mutates."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from cycleprompt.parsing.python import Definition, Function

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its descendants, without entering definitions or lambdas."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        if not isinstance(current, Definition | ast.Lambda):
            pending.extend(ast.iter_child_nodes(current))


def find_bound_names(statement: ast.AST) -> set[str]:
    """Return the names that `statement` binds in its own scope."""
    nodes = list(walk_scope(statement))
    loop_variables = {
        id(part) for node in nodes if isinstance(node, ast.comprehension) for part in ast.walk(node.target)
    }
    names = set()
    for node in nodes:
        if isinstance(node, Definition):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and id(node) not in loop_variables:
            names.add(node.id)
    return names


def find_mutated_names(statement: ast.stmt) -> set[str]:
    """Return `x` for `x[key] = ...`, `x.attribute = ...`, a bare `x.method()` and the decorator `@x.register`."""
    targets: list[ast.expr] = []
    for node in walk_scope(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            targets.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            targets += [node.value.func] if isinstance(node.value.func, ast.Attribute) else []
        elif isinstance(node, Definition):
            targets += [decorator for decorator in node.decorator_list if ".register" in ast.unparse(decorator)]
    return {name for target in targets if (name := _get_root_name(target))}


def find_free_names(node: ast.AST) -> list[str]:
    """Return the names that `node` reads from enclosing scopes, in source order."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Store) else [node.id]
    if isinstance(node, ast.Global | ast.Nonlocal):
        return list(node.names)
    if isinstance(node, Function | ast.Lambda):
        body = node.body if isinstance(node.body, list) else [node.body]
        header = [child for child in ast.iter_child_nodes(node) if child not in body]
        local_names = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        local_names.update(*map(find_bound_names, body))
        for declaration in (part for statement in body for part in walk_scope(statement)):
            if isinstance(declaration, ast.Global | ast.Nonlocal):
                local_names -= set(declaration.names)
        names = [name for name in _collect_free_names(body) if name not in local_names]
        return list(dict.fromkeys([*names, *_collect_free_names(header)]))
    names = _collect_free_names(ast.iter_child_nodes(node))
    if isinstance(node, _COMPREHENSIONS):
        variables = {name for generator in node.generators for name in find_bound_names(generator.target)}
        outer_names = find_free_names(node.generators[0].iter)
        return [name for name in names if name not in variables or name in outer_names]
    return names


def select_reachable(statements: Sequence[ast.stmt], names: Iterable[str]) -> list[ast.stmt]:
    """Return the statements that bind or mutate `names`, and transitively what those statements read."""
    provided = [find_bound_names(statement) | find_mutated_names(statement) for statement in statements]
    required, selected = set(names), set[int]()
    while added := [index for index, own in enumerate(provided) if own & required and index not in selected]:
        selected.update(added)
        required.update(_collect_free_names(statements[index] for index in added))
    return [statements[index] for index in sorted(selected)]


def _collect_free_names(nodes: Iterable[ast.AST]) -> list[str]:
    names: dict[str, None] = {}
    for node in nodes:
        names.update(dict.fromkeys(find_free_names(node)))
    return list(names)


def _get_root_name(expression: ast.expr) -> str:
    match expression:
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Call(func=inner):
            return _get_root_name(inner)
        case ast.Name(id=name):
            return name
    return ""
