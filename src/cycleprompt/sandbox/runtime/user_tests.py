"""Runs the user's pytest file against one solution, inside the sandbox."""

import os
import sys
from typing import Any

from cycleprompt.sandbox.runtime.support import limit_time, load_module

CPU_TIMEOUT = 100.0
MAX_MESSAGE_CHARACTERS = 400


class _MessageCollector:
    """A pytest plugin that keeps a message for each test that ran, empty if it passed."""

    def __init__(self) -> None:
        self.messages: dict[str, str] = {}

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._record_failure(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._record_failure(report)
        elif report.passed and report.when == "call":
            self.messages[report.nodeid] = ""

    def _record_failure(self, report: Any) -> None:
        lines = report.longreprtext.splitlines()
        errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines[-1:]
        message = f"{report.nodeid.rpartition('::')[2]} fails: {' '.join(errors)}"
        self.messages[report.nodeid] = message[:MAX_MESSAGE_CHARACTERS]


def main(code: str, module: list[str], import_timeout: float, test_path: str) -> dict[str, Any]:
    import pytest

    with limit_time(import_timeout):
        sys.modules["solution"] = load_module(code, *module)
    os.environ["TMPDIR"] = os.getcwd()
    collector = _MessageCollector()
    # The project's `addopts` may ask for processes or reports, which the sandbox does not allow.
    options = ["--override-ini=addopts=", "-p", "no:cacheprovider", "--tb=short", "--capture=sys", "--quiet"]
    with limit_time(CPU_TIMEOUT):
        status = pytest.main([test_path, *options], plugins=[collector])
    return {"messages": list(collector.messages.values()) or [f"pytest ran no test (exit status {int(status)})."]}
