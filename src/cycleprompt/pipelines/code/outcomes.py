"""Running a task's examples, or the user's tests, against a solution."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cycleprompt.parsing.python import Function, is_string_statement, parse_strictly, walk_definitions
from cycleprompt.pipelines.code.environment import ExecutionEnvironment
from cycleprompt.pipelines.code.examples import Signatures, find_stated_examples, parse_examples
from cycleprompt.pipelines.code.mutation import mutate_calls
from cycleprompt.pipelines.code.task import Task, get_description
from cycleprompt.sandbox.harness import run_harness

MAX_REPORTED_FAILURES = 3


@dataclass(frozen=True)
class TestOutcome:
    """`outputs` holds the result of each mutated call, or None where it raised."""

    total: int
    failures: Sequence[str] = ()
    skipped_count: int = 0
    outputs: Sequence[str | None] = ()

    @property
    def pass_rate(self) -> float:
        return 1 - len(self.failures) / self.total if self.total else 1.0

    def to_dict(self) -> dict[str, Any]:
        failures = list(dict.fromkeys(self.failures))[:MAX_REPORTED_FAILURES]
        passed = self.total - len(self.failures)
        return {"passed": passed, "total": self.total, "skipped": self.skipped_count, "failures": failures}


async def run_examples(environment: ExecutionEnvironment, task: Task, code: str) -> TestOutcome:
    signatures = _get_signatures(task, code)
    descriptions = _get_descriptions(task, signatures)
    groups = [parse_examples(text, own_signatures) for text, own_signatures in descriptions]
    stated = [[example.call.to_source(), repr(example.expected)] for group in groups for example in group.stated]
    doctests = [
        [[example.source, example.want, example.exc_msg, list(example.options.items())] for example in group.doctests]
        for group in groups
    ]
    total, skipped_count = len(stated) + sum(map(len, doctests)), sum(group.skipped_count for group in groups)
    if not total:
        return TestOutcome(0, skipped_count=skipped_count)
    seeds = [example.call for text, own in descriptions for example in find_stated_examples(text, own)]
    arguments = {"doctests": doctests, "stated": stated, "mutated": mutate_calls(seeds)}
    messages, outputs = await _run_tests(environment, "examples", code, arguments, total)
    return TestOutcome(total, [message for message in messages if message], skipped_count, outputs)


async def run_user_tests(environment: ExecutionEnvironment, test_path: str, code: str) -> TestOutcome:
    messages, _ = await _run_tests(environment, "user_tests", code, {"test_path": test_path}, 1)
    return TestOutcome(len(messages), [message for message in messages if message])


async def _run_tests(
    environment: ExecutionEnvironment, harness: str, code: str, arguments: dict[str, Any], test_count: int
) -> tuple[list[str], list[str | None]]:
    arguments = {"code": code, "module": environment.module, "import_timeout": environment.import_timeout, **arguments}
    result = await run_harness(environment.sandbox, harness, arguments, environment.timeout, environment.project)
    if result.error:
        return [f"Running the code failed: {result.error}."] * test_count, []
    return result.value["messages"], result.value.get("outputs", [])


def find_entry_functions(task: Task, code: str) -> list[Function]:
    """Return the task's stubs that are not methods, or else the functions of `code` that it names, or the last one."""
    if task.stubs:
        return [stub for name, stub in task.stubs.items() if "." not in name]
    functions = [node for node in parse_strictly(code).body if isinstance(node, Function)]
    public = [node for node in functions if not node.name.startswith("_") and node.name != "main"]
    return [node for node in functions if re.search(rf"\b{node.name} ?\(", task.text)] or public[-1:]


def _get_signatures(task: Task, code: str) -> Signatures:
    return {
        function.name: [argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)]
        for function in find_entry_functions(task, code)
    }


def _get_descriptions(task: Task, signatures: Signatures) -> list[tuple[str, Signatures]]:
    """Return each text that may hold examples, with the functions that it describes."""
    if not task.source:
        return [(task.text, signatures)]
    descriptions: list[tuple[str, Signatures]] = [
        (get_description(stub), {name: signatures[name]} if name in signatures else {})
        for name, stub in task.stubs.items()
    ]
    classes = [node for node, _ in walk_definitions(task.source.tree) if node.name in task.top_level_names]
    holders: list[ast.Module | ast.ClassDef] = [task.source.tree]
    holders += [node for node in classes if isinstance(node, ast.ClassDef)]
    descriptions += [
        (ast.get_docstring(node) or "", signatures) for node in holders if is_string_statement(node.body[0])
    ]
    comments = re.findall(r"^[ \t]*# ?(.*)$", task.source.text, re.MULTILINE)
    return [*descriptions, ("\n".join(comments), signatures)]
