"""Sampling several solutions, and assertions that are written without seeing any of them."""

import ast
from collections.abc import Sequence
from contextlib import suppress

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.parsing.python import Definition, Function, parse_strictly, strip_documentation
from cycleprompt.pipelines.code.cycle import CodeCycle
from cycleprompt.pipelines.code.outcomes import find_entry_functions
from cycleprompt.pipelines.code.task import Task
from cycleprompt.pipelines.context import RoleClient

TEST_RESPONSE_COUNT = 3
ASSERTIONS_PER_RESPONSE = 8


async def sample_solutions(cycle: CodeCycle, task: Task, count: int) -> list[str]:
    """For a task without stubs, the first solution sets the interface of the others."""
    solutions = [await cycle.sample_output(task.text, 0)]
    text = task.text
    if not task.stubs and not task.find_static_error(solutions[0]):
        text += f"\n\nUse this interface:\n{format_interface(find_interface(task, solutions[0]))}"

    async def try_sample(sample_index: int) -> str | None:
        with suppress(UnusableResponseError):
            return await cycle.sample_output(text, sample_index)
        return None

    return [*solutions, *filter(None, await gather(map(try_sample, range(1, count))))]


async def request_assertions(client: RoleClient, task: Task, interface: Sequence[Definition]) -> list[str]:
    """Return the text of each response, without a line that was cut off."""
    values = {
        "task": task.text,
        "interface": "" if task.stubs else format_interface(interface),
        "name": interface[0].name,
        "count": ASSERTIONS_PER_RESPONSE,
    }

    async def request_text(sample_index: int) -> str:
        with suppress(UnusableResponseError):
            max_tokens = 256 if client.is_basic else 1024
            response = await client.generate(
                "code_tests", values, sample_index=sample_index, max_tokens=max_tokens, stop_sequences=("\n```",)
            )
            return response.text.rpartition("\n")[0] if response.truncated else response.text
        return ""

    return await gather(map(request_text, range(TEST_RESPONSE_COUNT)))


def find_interface(task: Task, code: str) -> list[Definition]:
    """Return the top-level definitions that a test calls."""
    definitions = [node for node in parse_strictly(code).body if isinstance(node, Definition)]
    if task.source:
        return [
            node for node in task.source.tree.body if isinstance(node, Definition) and node.name in task.top_level_names
        ]
    return [*find_entry_functions(task, code), *(node for node in definitions if isinstance(node, ast.ClassDef))]


def format_interface(definitions: Sequence[Definition]) -> str:
    """Return the definitions without function bodies."""
    tree = parse_strictly(strip_documentation("\n".join(map(ast.unparse, definitions))))
    for node in ast.walk(tree):
        if isinstance(node, Function):
            node.body = [ast.Expr(ast.Constant(...))]
    return ast.unparse(tree)
