"""Assertions that a model wrote from the description alone, and their results on solutions."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from cycleprompt.concurrency import gather
from cycleprompt.parsing.fences import find_fenced_blocks
from cycleprompt.parsing.names import find_bound_names, find_free_names, select_reachable
from cycleprompt.parsing.python import Definition, Import, find_syntax_error, parse_module, strip_documentation
from cycleprompt.parsing.source_text import normalize_newlines
from cycleprompt.pipelines.code.environment import ExecutionEnvironment
from cycleprompt.sandbox.harness import run_harness

MAX_ASSERTIONS = 400
MAX_ASSERTION_CHARACTERS = 2000
BATCH_SIZE = 20  # solutions in one sandbox process, which compiles the assertions once
CPU_SECONDS_FOR_ALL_ASSERTIONS = 6.0
MIN_CALL_TIMEOUT, MAX_CALL_TIMEOUT = 0.02, 1.0


@dataclass(frozen=True)
class AssertionResults:
    """For each assertion, whether one solution passed it, and what the solution returned or raised."""

    passed: tuple[bool, ...]
    outputs: tuple[str, ...]

    @property
    def return_values(self) -> list[str | None]:
        """The outputs, with None for an exception, a timeout or a return value of None."""
        return [
            None if text in ("", "None") or text.startswith(("raises ", "does not ")) else text for text in self.outputs
        ]


def collect_assertions(responses: Iterable[str], names: Collection[str]) -> dict[str, int]:
    """Return the distinct assertions about `names`, most frequent first, each with its count of responses."""
    counts = Counter(assertion for response in responses for assertion in parse_assertions(response, names))
    return dict(counts.most_common(MAX_ASSERTIONS))


def parse_assertions(response: str, names: Collection[str]) -> list[str]:
    """Return each assertion about `names`, preceded by the statements that set it up. Unfinished text is ignored."""
    text = normalize_newlines(response)
    blocks = [block.text for block in find_fenced_blocks(text)]
    statements = [node for block in blocks for node in _parse_statements(block)] or _parse_statements(text)
    scopes = [
        statements,
        *(node.body for node in statements if isinstance(node, ast.FunctionDef) and node.name.startswith("test")),
    ]
    assertions: dict[str, None] = {}
    for scope in scopes:
        setup: list[ast.stmt] = [] if scope is statements else [node for node in statements if isinstance(node, Import)]
        for node in scope:
            if isinstance(node, ast.Assert):
                test = ast.Assert(node.test)
                program = [*_select_setup(setup, test), test]
                if any(name in names for statement in program for name in find_free_names(statement)):
                    assertions["\n".join(map(ast.unparse, program))] = None
            elif not find_bound_names(node) & set(names) and not isinstance(node, Definition):
                setup.append(node)
    return [text for text in assertions if len(text) <= MAX_ASSERTION_CHARACTERS and not find_syntax_error(text)]


def _select_setup(setup: list[ast.stmt], test: ast.Assert) -> list[ast.stmt]:
    """Return what `test` depends on, including bare calls that may mutate its variables."""
    selected = select_reachable(setup, find_free_names(test))
    variables = {name for node in selected if not isinstance(node, Import) for name in find_bound_names(node)}
    calls = [node for node in setup if isinstance(node, ast.Expr) and variables & set(find_free_names(node))]
    return [node for node in setup if node in selected or node in calls]


def _parse_statements(text: str) -> list[ast.stmt]:
    """Parse each top-level statement separately, so that prose or a cut-off line loses no other statement."""
    if tree := parse_module(text):
        return tree.body
    lines = text.split("\n")
    starts = [index for index, line in enumerate(lines) if line[:1].strip() and line[0] not in ")]}"]
    statements = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        if tree := parse_module("\n".join(lines[start:end])) or parse_module(lines[start]):
            statements += tree.body
    return statements


class AssertionRunner:
    """Runs assertions against solutions, once for each solution that differs in more than its documentation."""

    def __init__(self, environment: ExecutionEnvironment, assertions: Sequence[str], names: Collection[str]) -> None:
        self._environment = environment
        self._assertions = list(assertions)
        self._names = sorted(names)
        self._results: dict[str, AssertionResults] = {}

    async def run_solutions(self, solutions: Sequence[str]) -> list[AssertionResults]:
        keys = [strip_documentation(code) for code in solutions]
        pending = sorted(set(keys) - set(self._results))
        # A project's modules keep references to the first solution that they import.
        size = 1 if self._environment.project else BATCH_SIZE
        await gather(self._run_batch(pending[start : start + size]) for start in range(0, len(pending), size))
        return [self._results[key] for key in keys]

    async def _run_batch(self, solutions: list[str]) -> None:
        environment, count = self._environment, len(self._assertions)
        call_timeout = min(MAX_CALL_TIMEOUT, max(MIN_CALL_TIMEOUT, CPU_SECONDS_FOR_ALL_ASSERTIONS / max(count, 1)))
        arguments = {
            "solutions": solutions,
            "assertions": self._assertions,
            "function_names": self._names,
            "module": environment.module,
            "timeouts": [environment.import_timeout, call_timeout],
        }
        result = await run_harness(
            environment.sandbox, "assertions", arguments, environment.timeout, environment.project
        )
        if not result.error:
            for code, (flags, indexes) in zip(solutions, result.value["rows"], strict=True):
                outputs = tuple(result.value["outputs"][index] for index in indexes)
                self._results[code] = AssertionResults(tuple(flag == "1" for flag in flags), outputs)
        elif len(solutions) == 1:
            self._results[solutions[0]] = AssertionResults(
                (False,) * count, (f"raises an error: {result.error}",) * count
            )
        else:  # one solution ended the process: isolate it
            await gather(self._run_batch([code]) for code in solutions)
