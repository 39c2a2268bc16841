"""Writing code."""

import importlib.util
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from cycleprompt.api.common import CommonKeywords, collect_outcome, parse_settings
from cycleprompt.errors import SetupError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.files import FilePath
from cycleprompt.parsing.python import find_syntax_error
from cycleprompt.pipelines.code.environment import create_workspace
from cycleprompt.pipelines.code.pipeline import CodePipeline
from cycleprompt.pipelines.code.task import find_stubs, parse_task
from cycleprompt.readers.candidate_tests import CandidateTestReader
from cycleprompt.readers.records import read_text
from cycleprompt.readers.registry import TextSources, create_text_reader
from cycleprompt.results import Result, Results
from cycleprompt.settings import Settings
from cycleprompt.settings.code import CodeKeywords, SandboxKeywords
from cycleprompt.settings.loop import LoopKeywords, MethodKeywords
from cycleprompt.writers.in_place import InPlaceWriter


class CodeInputs(TypedDict, total=False):
    """The keywords of `code` that name its inputs."""

    field: str | None
    candidates: FilePath | None
    candidate_tests: FilePath | None
    tests: FilePath | None


class CodeOptions(CodeInputs, CommonKeywords, MethodKeywords, LoopKeywords, CodeKeywords, SandboxKeywords, total=False):
    """The inputs and settings of `code`."""


def plan_code(
    tasks: str | TextSources | None,
    settings: Settings,
    *,
    spec: FilePath | None = None,
    write: bool = False,
    field: str | None = None,
    candidates: FilePath | None = None,
    candidate_tests: FilePath | None = None,
    tests: FilePath | None = None,
) -> RunPlan:
    if write and spec is None:
        raise SetupError("`write` needs `spec`, the Python file whose stubs it fills.")
    spec_path, test_path = (Path(path).expanduser() if path else None for path in (spec, tests))
    writers = [_create_stub_writer(spec_path)] if spec_path and write else []
    if spec_path and tasks is None:
        tasks = writers[0].text if writers else read_text(spec_path)
    elif spec_path or tasks is None:
        raise SetupError("Give either a task or `spec`.")
    if test_path:
        _validate_test_file(test_path, isinstance(tasks, str))
    reader = create_text_reader(tasks, field=field, candidates=candidates)
    if candidate_tests:
        reader = CandidateTestReader(reader, Path(candidate_tests).expanduser())
    runs_code = settings.run_examples or settings.generate_tests or candidate_tests or tests
    stub_path = spec_path if runs_code and spec_path and spec_path.suffix == ".py" else None
    pipeline = CodePipeline(settings, bool(candidates), bool(candidate_tests), create_workspace(stub_path, test_path))
    return RunPlan(Job(pipeline), reader, writers)


def _create_stub_writer(path: Path) -> InPlaceWriter:
    writer = InPlaceWriter(path)
    if error := find_syntax_error(writer.text):
        raise SetupError(f"`write` needs valid Python, and {path} is not: {error}.")
    source = parse_task(writer.text).source
    if not (source and find_stubs(source.tree)):
        raise SetupError(
            f"{path} has no stub to fill: no function whose body is only a docstring, pass, ... or "
            "raise NotImplementedError."
        )
    return writer


def _validate_test_file(path: Path, is_single_task: bool) -> None:
    if not is_single_task:
        raise SetupError("`tests` applies to one task. For a file of tasks, use `candidate_tests`.")
    if error := find_syntax_error(read_text(path)):
        raise SetupError(f"`tests` needs a pytest file, and {path} is not valid Python: {error}.")
    if not importlib.util.find_spec("pytest"):
        raise SetupError("`tests` needs pytest: run pip install pytest.")


@overload
async def acode(tasks: str, **keywords: Unpack[CodeOptions]) -> Result[str]: ...


@overload
async def acode(tasks: TextSources, **keywords: Unpack[CodeOptions]) -> Results[str]: ...


@overload
async def acode(*, spec: FilePath, write: bool = False, **keywords: Unpack[CodeOptions]) -> Result[str]: ...


async def acode(
    tasks: str | TextSources | None = None,
    *,
    spec: FilePath | None = None,
    write: bool = False,
    **keywords: Unpack[CodeOptions],
) -> Any:
    """The async form of `code`."""
    inputs: dict[str, Any] = {name: value for name, value in keywords.items() if name in CodeInputs.__annotations__}
    settings = parse_settings({name: value for name, value in keywords.items() if name not in inputs})
    plan = plan_code(tasks, settings, spec=spec, write=write, **inputs)
    return await collect_outcome(plan, keywords, tasks is None or isinstance(tasks, str))


@overload
def code(tasks: str, **keywords: Unpack[CodeOptions]) -> Result[str]: ...


@overload
def code(tasks: TextSources, **keywords: Unpack[CodeOptions]) -> Results[str]: ...


@overload
def code(*, spec: FilePath, write: bool = False, **keywords: Unpack[CodeOptions]) -> Result[str]: ...


def code(
    tasks: str | TextSources | None = None,
    *,
    spec: FilePath | None = None,
    write: bool = False,
    **keywords: Unpack[CodeOptions],
) -> Any:
    """Write Python for a task, for several, or for the task file that a `Path` names.

    Args:
        spec: A file that holds one task, in place of `tasks`. A Python file's project is importable in the sandbox.
        write: Fill the stubs of `spec` in place.
        field: The task file's column that holds the text.
        candidates: A file of existing solutions to start from.
        candidate_tests: A file in the same format, whose completions hold assertions.
        tests: A pytest file that the solution must pass.
    """
    arguments: dict[str, Any] = {"tasks": tasks, "spec": spec, "write": write, **keywords}
    return run_blocking(acode(**arguments))
