"""Runs a task's doctests, stated examples and mutated calls against one solution, inside the sandbox."""

import ast
import contextlib
import doctest
import io
import re
from typing import Any

from cycleprompt.sandbox.runtime.support import (
    are_equal,
    evaluate_source,
    format_error,
    format_value,
    limit_time,
    load_module,
    resolve_value,
)

EXAMPLE_TIMEOUT = 2.0
MUTATED_CALL_TIMEOUT = 0.05


def main(
    code: str,
    module: list[str],
    import_timeout: float,
    doctests: list[list[list[Any]]],
    stated: list[list[str]],
    mutated: list[str],
) -> dict[str, Any]:
    """Return a message for each example, empty if it passed, and the result of each mutated call."""
    with limit_time(import_timeout):
        namespace = vars(load_module(code, *module))
    messages = [message for group in doctests for message in _run_doctests(group, dict(namespace))]
    messages += [_run_stated_example(call, expected, namespace) for call, expected in stated]
    return {"messages": messages, "outputs": [_run_mutated_call(call, namespace) for call in mutated]}


class _TolerantChecker(doctest.OutputChecker):
    """Also accepts the same value in another spelling, and prose that follows a value without a blank line."""

    def check_output(self, want: str, got: str, optionflags: int) -> bool:
        if super().check_output(want, got, optionflags):
            return True
        first_line, _, rest = want.partition("\n")
        for expected in (want, first_line) if re.match(r"\s*[A-Za-z]+:? \w|\s*[A-Za-z]+:", rest) else (want,):
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                return are_equal(ast.literal_eval(got.strip() or "None"), ast.literal_eval(expected.strip()))
        return False


def _run_doctests(group: list[list[Any]], namespace: dict[str, Any]) -> list[str]:
    runner = doctest.DebugRunner(_TolerantChecker(), verbose=False, optionflags=doctest.ELLIPSIS)
    messages = []
    for source, want, exception_message, options in group:
        example = doctest.Example(source, want, exception_message, options=dict(options))
        test = doctest.DocTest([example], {}, "example", None, None, None)
        test.globs = namespace
        expectation = f"{source.strip()} should give {want.strip() or 'no output'}, but"
        try:
            with limit_time(EXAMPLE_TIMEOUT):
                runner.run(test, clear_globs=False)
            messages.append("")
        except doctest.DocTestFailure as failure:
            # With no expected output, a comparison must hold, and any other statement only has to run.
            passed = not want and failure.got != "False\n"
            messages.append("" if passed else f"{expectation} gave {failure.got.strip()[-200:] or 'no output'}.")
        except doctest.UnexpectedException as failure:
            messages.append(f"{expectation} it {format_error(failure.exc_info[1])}.")
    return messages


def _run_stated_example(source: str, expected_source: str, namespace: dict[str, Any]) -> str:
    """The expected value may be the return value, or else what is printed or the first argument after the call."""
    call, expected = ast.parse(source, mode="eval").body, ast.literal_eval(expected_source)
    assert isinstance(call, ast.Call)
    arguments = [ast.literal_eval(node) for node in call.args]
    keywords = {keyword.arg or "": ast.literal_eval(keyword.value) for keyword in call.keywords}
    expectation = f"{source} should give {expected_source}, but"
    try:
        with limit_time(EXAMPLE_TIMEOUT), contextlib.redirect_stdout(io.StringIO()) as printed:
            value = resolve_value(namespace[ast.unparse(call.func)](*arguments, **keywords))
            outcomes = [value]
            if value is None:
                mutable = [part for part in (*arguments, *keywords.values()) if isinstance(part, list | dict | set)]
                outcomes += mutable[:1]
            passed = any(are_equal(outcome, expected) for outcome in outcomes)
    except BaseException as error:
        return f"{expectation} it {format_error(error)}."
    is_printed = value is None and printed.getvalue() and printed.getvalue().strip() == str(expected).strip()
    return "" if passed or is_printed else f"{expectation} gave {format_value(value)}."


def _run_mutated_call(source: str, namespace: dict[str, Any]) -> str | None:
    try:
        with limit_time(MUTATED_CALL_TIMEOUT):
            return format_value(evaluate_source(source, namespace))
    except BaseException:
        return None
