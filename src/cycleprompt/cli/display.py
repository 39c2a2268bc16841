"""Shows a run: results on standard output in input order, and everything else on standard error."""

import json
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Coroutine
from typing import Any, TypeVar

import typer
from PIL import Image
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from cycleprompt.cli.options import CommandOptions
from cycleprompt.cli.summary import format_summary, print_estimates
from cycleprompt.cli.terminal import escape_controls, print_message, replace_keywords
from cycleprompt.errors import CyclePromptError, RunStoppedError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.estimate import estimate_job
from cycleprompt.execution.job import MAIN_JOB, Job
from cycleprompt.execution.progress import JobProgress, RunObserver
from cycleprompt.execution.runner import RunPlan
from cycleprompt.images import EncodedImage
from cycleprompt.pixels import MAX_PIXELS
from cycleprompt.providers.local.provider import tune_process
from cycleprompt.results import Result, StepRecord

T = TypeVar("T")

PROGRESS_INTERVAL = 10  # seconds between progress lines when standard error is not a terminal


def execute_plan(plan: RunPlan, options: CommandOptions, prints_results: bool = True) -> None:
    """Execute or estimate `plan`, and exit with the command's status."""
    if options.dry_run:
        for note in plan.reader.notes:
            print_message(replace_keywords(note))
        print_estimates([plan.job], [estimate_job(plan.job, plan.reader)], options.json)
        return
    display = RunDisplay(options, prints_results)
    progress = display.run_with_summary(plan.execute(display))
    raise typer.Exit(1 if progress.failed or progress.findings else 0)


class RunDisplay(RunObserver):
    def __init__(self, options: CommandOptions, prints_results: bool = True) -> None:
        self._options, self._prints_results, self.needs_steps = options, prints_results, options.steps
        console = Console(stderr=True, soft_wrap=True)
        self._bar = Progress(
            *(TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()),
            console=console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            disable=not console.is_terminal,
            speed_estimate_period=600,
        )
        self._jobs: list[tuple[Job, JobProgress]] = []
        self._announced_roles: set[str] = set()
        self._pending_output: dict[int, str] = {}  # by position, until all earlier items are printed
        self._next_position, self._last_progress_time = 0, time.monotonic()
        self._note_counts: Counter[str] = Counter()

    def run_with_summary(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Wait for the run, and print its summary however it ends."""
        tune_process()
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # the TIFF and GIF decoders apply it
        is_resumable = True
        try:
            self._bar.start()
            outcome, is_resumable = run_blocking(coroutine), False
            return outcome
        except CyclePromptError as error:
            is_resumable = isinstance(error, RunStoppedError) or any(progress.finished for _, progress in self._jobs)
            raise
        finally:
            if not self._bar.disable:
                self._bar.stop()
            for position in sorted(self._pending_output):
                print(self._pending_output[position], end="")
            if self._jobs and (is_resumable or self._jobs[-1][1].finished):
                print_message(replace_keywords(format_summary(self._jobs, self._note_counts)))
            if self._jobs and is_resumable:
                print_message("Stopped early. Run the same command again to resume.")

    def on_job_start(self, job: Job, progress: JobProgress) -> None:
        self._jobs.append((job, progress))
        self._bar_task = self._bar.add_task(
            job.pipeline.name if job.name == MAIN_JOB else job.name, total=progress.total
        )
        for role, endpoint in job.endpoints.items():
            if (line := f"{role}: {endpoint}") not in self._announced_roles:
                self._announced_roles.add(line)
                print_message(line)

    def on_step(self, index: int, step: StepRecord[Any]) -> None:
        if self._prints_results and not self._options.steps and self._jobs[-1][0].pipeline.shows_live_steps:
            print_message(_format_step(index, step))

    async def on_result(self, position: int, result: Result[Any] | None) -> None:
        self._show_progress()
        if result:
            self._print_diagnostics(result)
        if self._prints_results:
            self._pending_output[position] = self._format_result(result) if result else ""
            while self._next_position in self._pending_output:
                print(self._pending_output.pop(self._next_position), end="", flush=True)
                self._next_position += 1

    def _show_progress(self) -> None:
        self._bar.advance(self._bar_task)
        progress = self._jobs[-1][1]
        if (
            self._bar.disable
            and progress.unfinished
            and time.monotonic() - self._last_progress_time > PROGRESS_INTERVAL
        ):
            self._last_progress_time = time.monotonic()
            print_message(f"{progress.finished:,} of {progress.total:,} done")

    def _print_diagnostics(self, result: Result[Any]) -> None:
        if result.note:
            self._note_counts[result.note] += 1
        if result.error:
            print_message(f"{result.id}: {replace_keywords(result.error)}")
        if self._options.steps:
            steps = (_format_step(index, step, index == result.chosen) for index, step in enumerate(result.steps))
            print_message("\n".join([result.id, *steps]))

    def _format_result(self, result: Result[Any]) -> str:
        if self._options.json:
            return json.dumps(result.to_dict(), default=str) + "\n"
        job, progress = self._jobs[-1]
        return "" if result.error else escape_controls(job.pipeline.format_result(result, progress.total == 1))


def _format_step(index: int, step: StepRecord[Any], is_chosen: bool = False) -> str:
    heading = [f"Step {index}"]
    if step.score is not None:
        heading.append(f"score {step.score:.2f}")
    if step.consistent:
        heading.append("consistent")
    if is_chosen:
        heading.append("chosen")
    output = f"An image. {step.reconstruction or ''}" if isinstance(step.output, EncodedImage) else str(step.output)
    hint = "\n" + textwrap.indent(step.hint, "    > ") if step.hint else ""
    return f"  {', '.join(heading)}\n{textwrap.indent(output.rstrip(), '    ')}{hint}"
