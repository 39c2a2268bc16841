"""Runs generated assertions against a batch of solutions, inside the sandbox."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from cycleprompt.sandbox.runtime.support import CallTimeout, format_error, format_value, limit_time, load_module

MAX_TIMEOUTS = 4  # after these, a solution fails its remaining assertions


def main(
    solutions: list[str], assertions: list[str], function_names: list[str], module: list[str], timeouts: list[float]
) -> dict[str, Any]:
    """Return each solution's pass flags, and what it returned in each assertion as indexes into `outputs`."""
    compiled = [compile(assertion, "<assertion>", "exec") for assertion in assertions]
    import_timeout, call_timeout = timeouts
    output_indexes: dict[str, int] = {}
    rows = []
    recursion_limit = sys.getrecursionlimit()
    for code in solutions:
        try:
            with limit_time(import_timeout):
                namespace = dict(vars(load_module(code, *module)))
            results = _run_assertions(namespace, compiled, function_names, call_timeout)
        except BaseException as error:
            results = [(False, format_error(error))] * len(compiled)
        sys.setrecursionlimit(recursion_limit)
        indexes = [output_indexes.setdefault(output, len(output_indexes)) for _, output in results]
        rows.append(["".join("1" if passed else "0" for passed, _ in results), indexes])
    return {"rows": rows, "outputs": list(output_indexes)}


def _run_assertions(
    namespace: dict[str, Any], assertions: list[types.CodeType], function_names: list[str], timeout: float
) -> list[tuple[bool, str]]:
    returned: list[Any] = []

    def record_calls(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call_function(*arguments: Any, **keywords: Any) -> Any:
            returned.append(function(*arguments, **keywords))
            return returned[-1]

        return call_function

    for name in function_names:
        if callable(namespace.get(name)) and not isinstance(namespace[name], type):
            namespace[name] = record_calls(namespace[name])
    for name in ("math", "asyncio"):
        if any(name in assertion.co_names for assertion in assertions):
            namespace.setdefault(name, __import__(name))

    results: list[tuple[bool, str]] = []
    timeout_count = 0
    for assertion in assertions:
        if timeout_count == MAX_TIMEOUTS:
            results.append((False, format_error(CallTimeout())))
            continue
        returned.clear()
        try:
            with limit_time(timeout):
                try:
                    exec(assertion, dict(namespace))
                    passed = True
                except AssertionError:
                    passed = False
                output = format_value(returned[-1]) if returned else ""
            results.append((passed, output))
        except BaseException as error:
            if isinstance(error, CallTimeout | MemoryError):
                timeout_count += 1
            results.append((False, format_error(error)))
    return results
