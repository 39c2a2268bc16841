"""The summary of a run, and the estimate of a dry run."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Sequence

from cycleprompt.cli.terminal import format_cost, format_count, format_duration, print_message
from cycleprompt.execution.estimate import Estimate
from cycleprompt.execution.job import MAIN_JOB, Job
from cycleprompt.execution.progress import JobProgress
from cycleprompt.results import Usage

MAX_NOTES = 3


def format_summary(jobs: Sequence[tuple[Job, JobProgress]], note_counts: Counter[str]) -> str:
    lines = [line for job, progress in jobs for line in _format_job(job, progress)]
    for note, count in note_counts.most_common(MAX_NOTES):
        lines.append(f"{format_count(count, 'item')} kept the best output so far: {note}.")
    job, progress = jobs[-1]
    for role, usage in progress.usage.items():
        tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        lines.append(f"  {role}: {format_count(usage.calls, 'call')}, {tokens}, cost {format_cost(usage.cost)}")
    total, seconds = sum(progress.usage.values(), Usage()), time.monotonic() - jobs[0][1].start_time
    lines.append(f"{format_count(total.calls, 'call')} in {format_duration(seconds)}, cost {format_cost(total.cost)}.")
    lines += _format_projection(job, progress, total, seconds)
    return "\n".join([*lines, f"To review the run: cycleprompt review {shlex.quote(str(job.settings.out))}"])


def _format_job(job: Job, progress: JobProgress) -> list[str]:
    counts = {
        "done": progress.succeeded,
        "of them earlier": max(progress.resumed - progress.kept, 0),
        "failed": progress.failed,
        "skipped": progress.skipped,
        "unfinished": progress.unfinished,
    }
    outcomes = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    if job.name != MAIN_JOB:
        return [f"{job.name}: {outcomes}."]
    lines = [f"{format_count(progress.finished + progress.unfinished, 'item')}: {outcomes}."]
    if progress.kept:
        lines.append(f"Kept your own text for {format_count(progress.kept, 'item')} (--overwrite replaces sidecars).")
    if skipped := ", ".join(f"{reason} ({count:,})" for reason, count in progress.skipped_inputs.items() if count):
        lines.append(f"Skipped: {skipped}.")
    if progress.findings:
        return [*lines, f"{format_count(progress.findings, 'finding')}."]
    if stops := ", ".join(f"{stop} {count:,}" for stop, count in progress.stop_counts.most_common()):
        lines[0] += f" Stops: {stops}."
    if progress.inconsistent:
        lines.append(f"{format_count(progress.inconsistent, 'result')} never became consistent.")
    return lines


def _format_projection(job: Job, progress: JobProgress, total: Usage, seconds: float) -> list[str]:
    """Extrapolate a trial with `limit` to all inputs."""
    processed_count = progress.succeeded - progress.resumed
    if (
        progress.input_count is None
        or progress.input_count == progress.total
        or processed_count <= 0
        or not total.calls
    ):
        return []
    scale = progress.input_count / processed_count
    line = (
        f"At this rate all {progress.input_count:,} would take about {format_duration(seconds * scale)}, "
        f"{total.calls * scale:,.0f} calls, cost {format_cost(total.cost and total.cost * scale)}."
    )
    if processed_count < job.settings.concurrency:
        line += " A trial below --concurrency overstates the time."
    return [line]


def print_estimates(jobs: Sequence[Job], estimates: Sequence[Estimate], as_json: bool) -> None:
    for line in dict.fromkeys(f"{role}: {endpoint}" for job in jobs for role, endpoint in job.endpoints.items()):
        print_message(line)
    for job, estimate in zip(jobs, estimates, strict=True):
        method = job.settings.method
        if as_json:
            counts = {"items": estimate.item_count, "most_calls": estimate.max_calls}
            print(json.dumps({"method": method, **counts, "cost": estimate.cost}))
            continue
        cost = (
            "unknown (give --price)"
            if estimate.cost is None
            else f"about {format_cost(estimate.cost)} if every cycle runs"
        )
        print(
            f"{method}: {format_count(estimate.item_count, 'item')}, at most {estimate.max_calls:,} calls, cost {cost}."
        )
