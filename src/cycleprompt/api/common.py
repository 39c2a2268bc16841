"""What the library's functions share: their common keywords, and execution of a plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cycleprompt.errors import CyclePromptError, ItemError
from cycleprompt.execution.job import Job
from cycleprompt.execution.progress import JobProgress, ResultCollector, RunObserver
from cycleprompt.execution.runner import RunPlan
from cycleprompt.results import Result, Results
from cycleprompt.settings import Settings
from cycleprompt.settings.models import ModelKeywords
from cycleprompt.settings.run import RunKeywords
from cycleprompt.writers.base import Writer

ProgressOption = bool | Callable[[JobProgress], None]


class CommonKeywords(ModelKeywords, RunKeywords, total=False):
    """The keywords of every function that calls a model."""

    progress: ProgressOption
    writers: Sequence[Writer]


def parse_settings(keywords: Mapping[str, Any]) -> Settings:
    """Return the settings among a function's keywords."""
    return Settings.from_keywords(
        {name: value for name, value in keywords.items() if name not in ("progress", "writers")}
    )


def add_writers(plan: RunPlan, keywords: Mapping[str, Any]) -> RunPlan:
    return replace(plan, writers=[*plan.writers, *keywords.get("writers", ())])


async def collect_results(plan: RunPlan, keywords: Mapping[str, Any]) -> Results[Any]:
    """Execute `plan`. If it stops early, the exception's `results` holds the finished ones."""
    with observe_progress(keywords.get("progress", False)) as observer:
        collector = ResultCollector(observer)
        try:
            await add_writers(plan, keywords).execute(collector)
        except CyclePromptError as error:
            error.results = collector.get_results()
            raise
    return collector.get_results()


async def collect_outcome(plan: RunPlan, keywords: Mapping[str, Any], is_single_input: bool) -> Any:
    """Return the results. For a single input, return its result or raise `ItemError`."""
    results = await collect_results(plan, keywords)
    if not is_single_input:
        return results
    if not results:
        raise ItemError("The input was skipped to protect an existing output. Pass `overwrite` to replace it.")
    if results[0].error:
        error = ItemError(results[0].error)
        error.results = results
        raise error
    return results[0]


class _ProgressObserver(RunObserver):
    def __init__(self, report_progress: Callable[[JobProgress], None]) -> None:
        self._report_progress = report_progress

    def on_job_start(self, job: Job, progress: JobProgress) -> None:
        self._progress = progress
        self._report_progress(progress)

    async def on_result(self, position: int, result: Result[Any] | None) -> None:
        self._report_progress(self._progress)


@contextmanager
def observe_progress(option: ProgressOption) -> Iterator[RunObserver]:
    """Yield an observer that calls `option` after each item, or shows a progress bar if it is True."""
    if callable(option):
        yield _ProgressObserver(option)
    elif option:
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
            task = bar.add_task("cycleprompt", total=None)
            yield _ProgressObserver(lambda state: bar.update(task, total=state.total, completed=state.finished))
    else:
        yield RunObserver()
