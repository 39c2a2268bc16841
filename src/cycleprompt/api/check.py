"""Checking code against its documentation."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from cycleprompt.api.common import CommonKeywords, collect_results, parse_settings
from cycleprompt.errors import NothingToCheckError, SetupError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.files import FilePath
from cycleprompt.pipelines.check.pipeline import CheckPipeline
from cycleprompt.readers.python.baseline import read_baseline
from cycleprompt.readers.python.reader import PythonReader
from cycleprompt.results import Results
from cycleprompt.settings import Settings
from cycleprompt.settings.code import CheckKeywords, SandboxKeywords
from cycleprompt.writers.baseline import BaselineWriter


class CheckOptions(CommonKeywords, CheckKeywords, SandboxKeywords, total=False):
    """The settings of `check`."""


def plan_check(
    paths: Iterable[FilePath],
    settings: Settings,
    *,
    spec: str | None = None,
    exclude: Iterable[str] = (),
    diff: str | None = None,
    baseline: FilePath | None = None,
    update_baseline: bool = False,
    allow_empty: bool = False,
) -> RunPlan:
    if update_baseline and not baseline:
        raise SetupError("`update_baseline` needs `baseline`, the file to write.")
    if spec is not None and not spec.strip():
        raise SetupError("`spec` is empty.")
    pipeline = CheckPipeline(settings)
    known_findings = read_baseline(Path(baseline)) if baseline and not update_baseline else []
    writers = [BaselineWriter(Path(baseline))] if baseline and update_baseline else []
    reader = PythonReader(
        (Path(path).expanduser() for path in paths),
        spec=spec,
        exclude=list(exclude),
        diff=diff,
        known_fingerprints={entry["fingerprint"] for entry in known_findings},
        context_tokens=settings.context_tokens,
        mount_project=pipeline.verifies,
    )
    if not (len(reader) or allow_empty or reader.has_suppressed_definitions):
        skipped = ", ".join(f"{reason} ({count:,})" for reason, count in reader.skipped.items())
        raise NothingToCheckError(
            f"Nothing to check. Python files: {len(reader.files):,}. Skipped: {skipped or 'nothing'}. "
            "Set `allow_empty` to accept that."
        )
    return RunPlan(Job(pipeline), reader, writers)


async def acheck(
    paths: FilePath | Iterable[FilePath],
    *,
    spec: str | None = None,
    exclude: str | Iterable[str] = (),
    diff: str | None = None,
    baseline: FilePath | None = None,
    update_baseline: bool = False,
    **keywords: Unpack[CheckOptions],
) -> Results[str]:
    """The async form of `check`."""
    plan = plan_check(
        [paths] if isinstance(paths, str | os.PathLike) else paths,
        parse_settings(keywords),
        spec=spec,
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        diff=diff,
        baseline=baseline,
        update_baseline=update_baseline,
    )
    return await collect_results(plan, keywords)


def check(
    paths: FilePath | Iterable[FilePath],
    *,
    spec: str | None = None,
    exclude: str | Iterable[str] = (),
    diff: str | None = None,
    baseline: FilePath | None = None,
    update_baseline: bool = False,
    **keywords: Unpack[CheckOptions],
) -> Results[str]:
    """Compare each documented function, method and class with its docstring.

    A result with `consistent` False has its finding in `details["finding"]`.

    Args:
        spec: A description to compare each whole file with, in place of docstrings.
        exclude: Patterns, in `.gitignore` syntax, of files to skip.
        diff: A git revision. Only definitions whose code or context has changed since then are checked.
        baseline: A file of known findings, whose definitions are skipped until they change.
        update_baseline: Check those definitions too, and record the findings in `baseline`.
    """
    return run_blocking(
        acheck(
            paths, spec=spec, exclude=exclude, diff=diff, baseline=baseline, update_baseline=update_baseline, **keywords
        )
    )
