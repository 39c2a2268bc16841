"""The `check` command."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cycleprompt.cli.inputs import ExcludeOption, PathsArgument, SpecOption
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.cli.terminal import print_message
from cycleprompt.errors import SetupError
from cycleprompt.settings.code import CheckSettings, SandboxSettings


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


@add_setting_flags(CheckSettings, SandboxSettings)
def check(
    options: CommandOptions,
    paths: PathsArgument,
    spec: SpecOption = None,
    diff: Annotated[str | None, Option(metavar="REF", help="Only what has changed since this git revision.")] = None,
    exclude: ExcludeOption = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Known findings, which are not reported.")] = None,
    update_baseline: Annotated[bool, Option("--update-baseline", help="Record the findings in --baseline.")] = False,
    output_format: Annotated[OutputFormat, Option("--format", help="The format of the findings.")] = OutputFormat.TEXT,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Succeed when there is nothing to check.")] = False,
) -> None:
    """Check that Python functions and classes do what their docstrings say."""
    from cycleprompt.api.check import plan_check
    from cycleprompt.cli.display import RunDisplay, execute_plan
    from cycleprompt.readers.records import read_text
    from cycleprompt.writers.github import GitHubWriter
    from cycleprompt.writers.sarif import SarifWriter

    uses_writer = output_format in (OutputFormat.SARIF, OutputFormat.GITHUB)
    if options.json and uses_writer:
        raise SetupError(f"--json and --format {output_format} both write to standard output. Give one of them.")
    options = replace(options, json=options.json or output_format is OutputFormat.JSON)
    plan = plan_check(
        paths,
        options.resolve_settings("check"),  # one run directory for any paths, so that only changes cost calls
        spec=read_text(spec) if spec else None,
        exclude=exclude or (),
        diff=diff,
        baseline=baseline,
        update_baseline=update_baseline,
        allow_empty=allow_empty,
    )
    if options.dry_run:
        return execute_plan(plan, options)
    item_count = len(list(plan.reader))
    if uses_writer:
        is_sarif = output_format is OutputFormat.SARIF
        format_writer = SarifWriter(sys.stdout, item_count) if is_sarif else GitHubWriter(sys.stdout)
        plan = replace(plan, writers=[*plan.writers, format_writer])
    if not item_count:  # no model, key or run directory is needed
        for writer in plan.writers:
            writer.close()
        skipped = ", ".join(f"{reason} ({count:,})" for reason, count in plan.reader.skipped.items())
        return print_message(f"Nothing to check. Skipped: {skipped or 'nothing'}.")
    display = RunDisplay(options, prints_results=not uses_writer)
    progress = display.run_with_summary(plan.execute(display))
    if update_baseline:
        print_message(f"Wrote {baseline}.")
    raise typer.Exit(1 if progress.failed or (progress.findings and not update_baseline) else 0)
