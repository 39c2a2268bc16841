"""Loading a module, limiting a call's time and comparing values, inside the sandbox."""

import ast
import importlib
import importlib.machinery
import importlib.util
import itertools
import math
import re
import signal
import sys
import types
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

MAX_ITERATOR_ITEMS = 10_000
MAX_REPR_CHARACTERS = 200


class CallTimeout(BaseException):
    """Not an `Exception`, so that `except Exception` in the code under test does not swallow it."""


@contextmanager
def limit_time(cpu_seconds: float) -> Iterator[None]:
    """Raise `CallTimeout` after `cpu_seconds` of CPU time, which does not depend on the machine's load."""

    def raise_timeout(*_: object) -> None:
        raise CallTimeout

    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    # SIGVTALRM kills a process that is stuck in C code or that swallows the exception.
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds * 2 + 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


class _SourceOverride(importlib.machinery.SourceFileLoader):
    """A finder and loader that supplies `code` in place of the file of one module."""

    def __init__(self, name: str, path: str, code: str) -> None:
        super().__init__(name, path)
        self._code = code

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, fullname: str) -> types.CodeType:
        return compile(self._code, self.path, "exec", dont_inherit=True)


def load_module(code: str, name: str, path: str) -> types.ModuleType:
    """Import `code` as the module `name`, so that the project's other modules import it too."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _SourceOverride)]
    sys.meta_path.insert(0, _SourceOverride(name, path, code))
    sys.modules.pop(name, None)
    return importlib.import_module(name)


def evaluate_source(source: str, namespace: dict[str, Any]) -> Any:
    """Execute statements, which may use `await`, and return the resolved value of a final expression."""
    tree = ast.parse(source)
    last = tree.body[-1] if tree.body else None
    parts: list[tuple[Any, str]] = [(tree, "exec")]
    if isinstance(last, ast.Expr):
        parts = [(ast.Module(tree.body[:-1], []), "exec"), (ast.Expression(last.value), "eval")]
    value = None
    for part, mode in parts:
        value = resolve_value(eval(compile(part, "<input>", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace))
    return value


def resolve_value(value: Any) -> Any:
    """Await a coroutine, and collect the items of an iterator into a list."""
    if isinstance(value, Awaitable | AsyncIterator):
        import asyncio

        value = asyncio.run(_await_value(value))
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return list(itertools.islice(value, MAX_ITERATOR_ITEMS))
    return value


async def _await_value(value: Any) -> Any:
    return await value if isinstance(value, Awaitable) else [item async for item in value]


def are_equal(actual: Any, expected: Any) -> bool:
    """Compare as `==` does, but with a tolerance for floats, also inside containers."""
    if isinstance(expected, list | tuple) and isinstance(actual, type(expected)):
        return len(actual) == len(expected) and all(map(are_equal, actual, expected))
    if isinstance(expected, dict) and isinstance(actual, dict):
        return actual.keys() == expected.keys() and all(are_equal(actual[key], expected[key]) for key in expected)
    if isinstance(expected, float) and isinstance(actual, int | float):
        both_nan = math.isnan(actual) and math.isnan(expected)
        return both_nan or math.isclose(actual, expected, rel_tol=1e-6, abs_tol=1e-9)
    equal = actual == expected
    return bool(equal.all() if hasattr(equal, "all") else equal)  # arrays compare element-wise


def format_value(value: Any) -> str:
    """Return a short `repr` that is the same in every run."""
    text = repr(round(value, 6) if isinstance(value, float) else value)
    return _shorten_text(re.sub(r" at 0x[0-9a-f]+>", ">", text) if " at 0x" in text else text)


def format_error(error: BaseException) -> str:
    if isinstance(error, CallTimeout):
        return "does not finish"
    return _shorten_text(f"raises {type(error).__name__}: {error}".rstrip(": "))


def _shorten_text(text: str) -> str:
    text = text if len(text) <= MAX_REPR_CHARACTERS else text[:MAX_REPR_CHARACTERS] + "..."
    return text.encode(errors="backslashreplace").decode()
