"""Calling a module of `sandbox/runtime` inside a sandbox, with JSON arguments and a JSON result."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cycleprompt.sandbox.protocol import ProjectMount, Sandbox

_PROGRAM = """
import json, sys, types
for name, source in (("cycleprompt.sandbox.runtime.support", {support!r}), ("_harness", {harness!r})):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, "<harness>", "exec"), vars(module))
RESULT = json.dumps(module.main(**json.loads({arguments!r})))
"""


@dataclass(frozen=True)
class HarnessResult:
    """`value` is what `main` returned, unless `error` says why it did not."""

    value: Any = None
    error: str = ""


async def run_harness(
    sandbox: Sandbox, name: str, arguments: dict[str, Any], timeout: float, project: ProjectMount | None = None
) -> HarnessResult:
    """Call `main(**arguments)` of the runtime module `name`."""
    program = _PROGRAM.format(
        support=_read_source("support"), harness=_read_source(name), arguments=json.dumps(arguments)
    )
    execution = await sandbox.run(program, timeout, project)
    if execution.error:
        return HarnessResult(error=execution.error)
    try:
        return HarnessResult(json.loads(execution.result))
    except ValueError:
        return HarnessResult(error="the program returned an unreadable result")


@cache
def _read_source(name: str) -> str:
    return (Path(__file__).parent / "runtime" / f"{name}.py").read_text("utf-8")
