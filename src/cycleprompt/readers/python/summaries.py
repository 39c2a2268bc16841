"""The text of a statement and the names that it uses, computed once for all the definitions that depend on it."""

import ast
import copy
from dataclasses import dataclass
from functools import lru_cache

from cycleprompt.parsing.names import find_bound_names, find_free_names
from cycleprompt.parsing.python import Import, strip_documentation

MAX_CACHED_SUMMARIES = 4096
DottedName = tuple[str, ...]


@dataclass(frozen=True)
class NodeSummary:
    """What a statement needs from outside itself.

    Attributes:
        text: The code without docstrings or comments.
        attributes: The names of all attributes that it accesses.
        chains: Its free names, and the dotted names that start with them.
        local_imports: The imports inside it, each with a dotted name that is used through it.
    """

    text: str
    attributes: frozenset[str]
    chains: list[DottedName]
    local_imports: list[tuple[Import, DottedName]]


@lru_cache(MAX_CACHED_SUMMARIES)
def summarize_node(node: ast.AST, is_header_only: bool) -> NodeSummary:
    if is_header_only and isinstance(node, ast.ClassDef):
        node = copy.copy(node)
        node.body = [ast.Expr(ast.Constant(...))]
    descendants = list(ast.walk(node))
    attributes = [part for part in descendants if isinstance(part, ast.Attribute)]
    dotted_names = dict.fromkeys(tuple(ast.unparse(attribute).split(".")) for attribute in attributes)

    def find_chains(name: str) -> list[DottedName]:
        return [(name,), *(chain for chain in dotted_names if chain[0] == name)]

    imports = [part for part in descendants if isinstance(part, Import)]
    return NodeSummary(
        strip_documentation(ast.unparse(node)).strip("\n"),
        frozenset(attribute.attr for attribute in attributes),
        [chain for name in find_free_names(node) for chain in find_chains(name)],
        [(part, chain) for part in imports for name in sorted(find_bound_names(part)) for chain in find_chains(name)],
    )
