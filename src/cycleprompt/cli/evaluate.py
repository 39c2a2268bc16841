"""The `eval`, `grade` and `charts` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.cli.terminal import escape_controls, print_message
from cycleprompt.errors import SetupError
from cycleprompt.settings.captions import CaptionSettings, TilingSettings
from cycleprompt.settings.code import CodeSettings, SandboxSettings
from cycleprompt.settings.loop import LoopSettings
from cycleprompt.settings.models import ImageModelSettings, ReaderSettings


@add_setting_flags(
    LoopSettings, CaptionSettings, TilingSettings, ImageModelSettings, CodeSettings, SandboxSettings, ReaderSettings
)
def evaluate_methods(
    options: CommandOptions,
    benchmark: Annotated[str, Argument(metavar="humaneval|mbpp|vqav2|figureqa|chartqa|custom")],
    data: Annotated[Path | None, Option(metavar="PATH", help="Your copy of the benchmark.")] = None,
    methods: Annotated[
        str, Option("--methods", "--method", help="Of once, cycle, paper, self-refine and best-of.")
    ] = "once,cycle",
    da_score: Annotated[bool, Option("--da-score", help="Add DA-Score, with BLIP-VQA.")] = False,
    candidates: Annotated[Path | None, Option(metavar="SAMPLES", help="Start from these solutions.")] = None,
    cycle: Annotated[str | None, Option(help="For custom: a TOML file, FILE.py:NAME, caption or code.")] = None,
    metric: Annotated[
        str | None,
        Option(help="For custom: exact-match (default), word-f1, relaxed-accuracy, vqa-accuracy or FILE.py:NAME."),
    ] = None,
    field: Annotated[str | None, Option(metavar="NAME", help="For custom: the column of sources.")] = None,
    reference_field: Annotated[str | None, Option(metavar="NAME", help="For custom: the column of references.")] = None,
) -> None:
    """Compare methods on a benchmark."""
    from cycleprompt.cli.display import RunDisplay
    from cycleprompt.cli.summary import print_estimates
    from cycleprompt.evaluation.comparison import Evaluation
    from cycleprompt.execution.estimate import estimate_job

    settings = options.resolve_settings("eval", [benchmark, data, cycle] if cycle else [benchmark, data])
    benchmark_options = {
        "da_score": da_score,
        "candidates": candidates,
        "cycle": cycle,
        "metric": metric,
        "field": field,
        "reference_field": reference_field,
    }
    evaluation = Evaluation(benchmark, data, methods, settings, benchmark_options)
    if options.dry_run:
        print_message("The estimate excludes the calls that score the outputs.")
        return print_estimates(
            evaluation.method_jobs,
            [estimate_job(job, evaluation.reader) for job in evaluation.method_jobs],
            options.json,
        )
    display = RunDisplay(options, prints_results=False)
    table = display.run_with_summary(evaluation.run(display))
    print("\n".join(map(json.dumps, table.rows)) if options.json else escape_controls(table.to_markdown()))
    print_message(f"The table is also in {settings.out}, as results.md and results.json.")
    raise typer.Exit(1 if any(row["failed"] for row in table.rows) else 0)


def grade_samples_file(
    samples: Annotated[Path, Argument(metavar="SAMPLES")],
    problems: Annotated[Path, Option(metavar="FILE", help="HumanEval, HumanEval+ or MBPP.")],
    verdicts: Annotated[
        Path | None, Option(metavar="FILE", help="Write each sample's verdict to this new file.")
    ] = None,
    timeout: Annotated[float | None, Option(min=0.01, help="Seconds for each sample (3; 20 for HumanEval+).")] = None,
    workers: Annotated[int | None, Option(min=1, help="Sandboxes at once (default: one a core).")] = None,
    unsafe_no_sandbox: Annotated[bool, Option("--unsafe-no-sandbox", help="Only inside a container.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, with every verdict.")] = False,
) -> None:
    """Run the benchmark's tests on a file of samples, in the sandbox."""
    from cycleprompt.evaluation.grading import grade_samples
    from cycleprompt.execution.blocking import run_blocking

    if verdicts and (verdicts.exists() or not verdicts.parent.is_dir()):
        raise SetupError(f"--verdicts {verdicts}: give a new name, in a directory that exists.")
    grades = run_blocking(grade_samples(samples, problems, timeout, workers, unsafe_no_sandbox))
    if verdicts:
        verdicts.write_text("".join(json.dumps(verdict) + "\n" for verdict in grades["verdicts"]))
    if grades["tasks_without_samples"]:
        print_message(f"{grades['tasks_without_samples']:,} tasks have no sample, and are left out of pass@k.")
    if as_json:
        return print(json.dumps(grades))
    for number, verdict in enumerate(grades["verdicts"], 1):
        if not verdict["passed"]:
            print(escape_controls(f"sample {number}, {verdict['task_id']}: {' '.join(verdict['result'].split())}"))
    rates = ", ".join(f"pass@{k} {rate:.3f}" for k, rate in grades["pass@k"].items())
    print(f"{grades['passed']:,} of {grades['total']:,} passed. {rates}")


def write_charts(
    directory: Annotated[Path, Argument(metavar="DIRECTORY")],
    count: Annotated[int, Option(min=1, help="The number of charts.")] = 100,
    seed: Annotated[int, Option(help="The same seed gives the same charts.")] = 0,
) -> None:
    """Generate charts and questions in FigureQA's format."""
    from cycleprompt.evaluation.chart_generator import generate_charts

    question_count = generate_charts(directory, count, seed)
    print_message(f"Wrote {count:,} charts and {question_count:,} questions to {directory}.")
