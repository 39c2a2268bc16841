"""The results of `check` as a SARIF 2.1.0 log."""

import importlib.metadata
import json
import re
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from cycleprompt.results import Result
from cycleprompt.writers.base import Writer
from cycleprompt.writers.findings import format_message, get_finding, get_location

RULE = {
    "id": "broken-promise",
    "name": "BrokenPromise",
    "shortDescription": {"text": "The code does not do what its documentation says"},
    "fullDescription": {"text": "A language model found an input on which the code breaks a promise of its docstring."},
    "help": {"text": "Correct the code or the docstring, or add the comment '# cycleprompt: ignore'."},
}


class SarifWriter(Writer):
    """Writes the log to `stream` on `close`. A confirmed finding is an error, and any other a warning.

    The log records a successful execution only if all `item_count` items were checked.
    """

    def __init__(self, stream: TextIO, item_count: int) -> None:
        self._stream, self._unfinished_count = stream, item_count
        self._results: list[dict[str, Any]] = []
        self._notifications: list[dict[str, Any]] = []

    def write_result(self, result: Result[Any]) -> None:
        self._unfinished_count -= 1
        if result.error:
            self._notifications.append({"level": "error", **_build_message_and_location(result, result.error)})
        elif finding := get_finding(result):
            self._results.append(
                {
                    "ruleId": RULE["id"],
                    "level": "error" if finding["verification"] == "confirmed" else "warning",
                    **_build_message_and_location(result, format_message(result)),
                    "partialFingerprints": {"definition/v1": result.details["fingerprint"]},
                    "properties": dict(finding),
                }
            )

    def close(self) -> None:
        driver = {"name": "cycleprompt", "version": importlib.metadata.version("cycleprompt"), "rules": [RULE]}
        is_complete = not self._notifications and not self._unfinished_count
        self._results.sort(key=lambda result: json.dumps(result["locations"]))
        invocation = {"executionSuccessful": is_complete, "toolExecutionNotifications": self._notifications}
        log = {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": self._results}],
        }
        self._stream.write(json.dumps(log, indent=2) + "\n")


def _build_message_and_location(result: Result[Any], text: str) -> dict[str, Any]:
    file, line = get_location(result)
    uri = Path(file).as_uri() if Path(file).is_absolute() else quote(file, errors="surrogateescape")
    location = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}
    # SARIF reads `[text](target)` in a message as a link.
    return {"message": {"text": re.sub(r"\](?=\()", r"\\]", text)}, "locations": [location]}
