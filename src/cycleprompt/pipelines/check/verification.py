"""Running a finding's input, and comparing a function with a version rebuilt from its documentation."""

import ast
from dataclasses import dataclass, replace
from typing import Any

from cycleprompt.parsing.fences import find_fenced_blocks
from cycleprompt.parsing.python import Function, parse_expression, parse_module
from cycleprompt.pipelines.check.findings import Finding
from cycleprompt.readers.python.subject import CheckSubject
from cycleprompt.sandbox.harness import run_harness
from cycleprompt.sandbox.protocol import Sandbox

TIMEOUT = 120.0
MAX_REBUILD_INPUTS = 12
MAX_DIFFERENCES = 4


@dataclass(frozen=True)
class Difference:
    input: str
    original: str
    rebuilt: str


async def verify_finding(sandbox: Sandbox, subject: CheckSubject, finding: Finding) -> Finding:
    """Return `finding` as confirmed or refuted, with the real result as `actual`, or as not runnable."""
    if not finding.input or not finding.expected:
        return replace(finding, verification="not runnable", reason="the finding has no input or no expected result")
    (outcome,) = await _run_cases(sandbox, subject, [{"input": finding.input, "expected": finding.expected}])
    if "not_runnable" in outcome:
        return replace(finding, verification="not runnable", reason=outcome["not_runnable"])
    return replace(finding, verification="refuted" if outcome["matches"] else "confirmed", actual=outcome["actual"])


async def find_differences(sandbox: Sandbox, subject: CheckSubject, response: str) -> list[Difference]:
    """Run the calls in `response` on the original function, and on the rebuilt one that `response` defines."""
    blocks = [block.text for block in find_fenced_blocks(response)]
    rebuilt = next((block for block in blocks if _defines_function(block, subject.name)), None)
    if rebuilt is None:
        return []
    lines = [line.strip() for block in blocks if block is not rebuilt for line in block.split("\n")]
    calls = [ast.unparse(node) for line in lines if subject.name in line and (node := parse_expression(line))]
    cases = [{"input": call} for call in dict.fromkeys(calls)][:MAX_REBUILD_INPUTS]
    if not cases:
        return []
    originals = await _run_cases(sandbox, subject, cases)
    rebuilts = await _run_cases(sandbox, subject, cases, rebuilt)
    differences = [
        Difference(case["input"], original["actual"], other["actual"])
        for case, original, other in zip(cases, originals, rebuilts, strict=True)
        if "actual" in original and "actual" in other and _get_outcome(original) != _get_outcome(other)
    ]
    return differences[:MAX_DIFFERENCES]


async def _run_cases(
    sandbox: Sandbox, subject: CheckSubject, cases: list[dict[str, str]], replacement: str = ""
) -> list[dict[str, Any]]:
    arguments = {"module": subject.module, "cases": cases, "replacement": replacement}
    result = await run_harness(sandbox, "calls", arguments, TIMEOUT, subject.get_mount())
    return [{"not_runnable": f"the process failed: {result.error}"}] * len(cases) if result.error else result.value


def _get_outcome(result: dict[str, Any]) -> str:
    """Return the value, or the exception's class without its message."""
    actual: str = result["actual"]
    return actual.partition(":")[0] if actual.startswith("raises ") else actual


def _defines_function(code: str, name: str) -> bool:
    tree = parse_module(code)
    return bool(tree and any(isinstance(node, Function) and node.name == name for node in tree.body))
