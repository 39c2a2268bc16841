"""The `code` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from cycleprompt.cli.inputs import FieldOption, SpecOption, TasksOption, TextArgument, select_text_source
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.settings.code import CodeSettings, SandboxSettings
from cycleprompt.settings.loop import LoopSettings, MethodSettings


@add_setting_flags(MethodSettings, LoopSettings, CodeSettings, SandboxSettings)
def code(
    options: CommandOptions,
    text: TextArgument = None,
    spec: SpecOption = None,
    tasks: TasksOption = None,
    field: FieldOption = None,
    candidates: Annotated[Path | None, Option(metavar="SAMPLES", help="Start from these solutions.")] = None,
    candidate_tests: Annotated[Path | None, Option(metavar="SAMPLES", help="Choose by these assertions.")] = None,
    tests: Annotated[Path | None, Option(metavar="FILE", help="A pytest file that the solution must pass.")] = None,
    write: Annotated[bool, Option("--write", help="Fill the stubs of --spec in place.")] = False,
) -> None:
    """Write Python for a sentence, a file with stubs, or a file of tasks."""
    from cycleprompt.api.code import plan_code
    from cycleprompt.cli.code_report import CodeReporter
    from cycleprompt.cli.display import execute_plan

    source = None if spec and text is None and tasks is None else select_text_source(text, spec, tasks)
    settings = options.resolve_settings("code", [spec or source])
    plan = plan_code(
        source,
        settings,
        spec=spec,
        write=write,
        field=field,
        candidates=candidates,
        candidate_tests=candidate_tests,
        tests=tests,
    )
    reporter = CodeReporter(is_single_task=tasks is None, written_path=spec if write else None)
    execute_plan(replace(plan, writers=[*plan.writers, reporter]), options, prints_results=options.json or not write)
