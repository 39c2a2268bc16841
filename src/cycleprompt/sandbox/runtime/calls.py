"""Evaluates inputs in a module's namespace and compares the results with expectations, inside the sandbox."""

import ast
import contextlib
import errno
import importlib
import io
import re
import runpy
import sys
import traceback
import types
from typing import Any

from cycleprompt.sandbox.runtime.support import (
    CallTimeout,
    are_equal,
    evaluate_source,
    format_error,
    format_value,
    limit_time,
    resolve_value,
)

IMPORT_TIMEOUT = 30.0
CALL_TIMEOUT = 3.0
_RAISES = re.compile(r"raises?\s+(?:an? )?([\w.]+)", re.IGNORECASE)
_SANDBOX_ERRNOS = {errno.EPERM, errno.EROFS, errno.ENETUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL}


def main(module: dict[str, Any], cases: list[dict[str, str]], replacement: str = "") -> list[dict[str, Any]]:
    """Return for each case `actual`, and either `matches` or the reason why it is `not_runnable`.

    `module` has the `name` and `path` of the module, the `source` of a notebook, and the `first_line` and `last_line`
    of the target. `replacement` is code that redefines the target.
    """
    try:
        with limit_time(IMPORT_TIMEOUT):
            namespace = _load_namespace(module)
            exec(compile(replacement, "<replacement>", "exec"), namespace)
    except BaseException as error:
        return [{"not_runnable": f"importing the module {format_error(error)}"}] * len(cases)
    target = ("<replacement>", 0, sys.maxsize) if replacement else (module["path"], *module["lines"])
    return [_run_case(case["input"], case.get("expected"), dict(namespace), target) for case in cases]


def _load_namespace(module: dict[str, Any]) -> dict[str, Any]:
    if "source" in module:
        return _load_notebook(module["source"], module["path"])
    if module["name"].partition(".")[0] not in sys.modules:
        imported = importlib.import_module(module["name"])
        if imported.__file__ == module["path"]:
            return vars(imported)
    return runpy.run_path(module["path"], run_name="checked_module")  # another module has its name


def _load_notebook(source: str, path: str) -> dict[str, Any]:
    """Execute each statement separately: a cell that cannot run here need not concern the target."""
    namespace = vars(sys.modules.setdefault("notebook", types.ModuleType("notebook")))
    for statement in ast.parse(source).body:
        with contextlib.suppress(Exception):
            exec(compile(ast.Module([statement], []), path, "exec"), namespace)
    return namespace


def _run_case(
    source: str, expected: str | None, namespace: dict[str, Any], target: tuple[str, int, int]
) -> dict[str, Any]:
    reached: list[bool] = []

    def record_call(frame: types.FrameType, event: str, _: object) -> None:
        if frame.f_code.co_filename == target[0] and target[1] <= frame.f_code.co_firstlineno <= target[2]:
            reached.append(True)
            sys.setprofile(None)

    value, raised, printed = None, None, io.StringIO()
    try:
        with limit_time(CALL_TIMEOUT), contextlib.redirect_stdout(printed):
            sys.setprofile(record_call)
            value = evaluate_source(source, namespace)
    except BaseException as error:
        raised = error
    finally:
        sys.setprofile(None)
    actual = format_error(raised) if raised else format_value(value)
    if value is None and printed.getvalue() and not raised:
        actual = f"prints {format_value(printed.getvalue())}"
    if not reached and target[1]:
        return {"not_runnable": f"the input {actual}" if raised else "the input does not run the definition"}
    expected_error = _RAISES.match(expected or "")
    if raised and expected_error and _is_instance(raised, expected_error[1]):
        return {"actual": actual, "matches": True}
    if raised and _is_unrelated_error(raised):
        return {"not_runnable": f"the input {actual}"}
    if expected is None:
        return {"actual": actual}
    if expected_error:
        return {"actual": actual, "matches": False}
    if not raised and not isinstance(ast.parse(source).body[-1], ast.Expr):
        return {"not_runnable": "the input does not end with an expression"}
    try:
        with limit_time(CALL_TIMEOUT):
            expected_value = resolve_value(eval(expected, namespace))
            matches = not raised and _matches_value(value, expected_value, printed.getvalue())
    except BaseException:
        return {"not_runnable": "the expected result is not a Python expression that can be compared"}
    return {"actual": actual, "matches": matches}


def _matches_value(value: Any, expected: Any, printed: str) -> bool:
    if value is None and printed and printed.strip() == str(expected).strip():
        return True
    return are_equal(value, expected) or repr(value) == repr(expected)


def _is_instance(error: BaseException, class_name: str) -> bool:
    return class_name.rpartition(".")[2] in (base.__name__ for base in type(error).__mro__)


def _is_unrelated_error(error: BaseException) -> bool:
    """Return True if the input itself, or a restriction of the sandbox, caused `error`."""
    if isinstance(error, CallTimeout):
        return False
    last_frame = traceback.extract_tb(error.__traceback__)[-1]
    if last_frame.filename == "<input>" or isinstance(error, SyntaxError):
        return True
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ImportError | EOFError | FileNotFoundError) or "start new thread" in str(cause):
            return True
        if isinstance(cause, OSError) and (cause.errno in _SANDBOX_ERRNOS or type(cause).__name__ == "gaierror"):
            return True
        cause = cause.__cause__ or cause.__context__
    return False
