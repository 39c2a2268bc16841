"""The commands that read a run directory."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cycleprompt.cli.terminal import format_count, print_message

Run = Annotated[Path, Argument(metavar="RUN")]


def report(run: Run) -> None:
    """Write RUN/report.html, a page that opens from disk."""
    from cycleprompt.review.report import write_report

    print(write_report(run))


def export(
    run: Run,
    file: Annotated[Path, Argument(metavar="FILE")],
    format: Annotated[
        str | None,
        Option(help="jsonl, csv, metadata, parquet, webdataset, humaneval, pairs, table or strip (default: by name)."),
    ] = None,
    method: Annotated[str | None, Option(help="Which method of an evaluation.")] = None,
    item: Annotated[str | None, Option(help="Only the item with this id.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.")] = False,
    min_score: Annotated[
        float | None, Option(metavar="X", help="Leave out scores under X (0 to 1), unless accepted or corrected.")
    ] = None,
    accepted: Annotated[bool, Option("--accepted", help="Only the items that were accepted in review.")] = False,
) -> None:
    """Write a run's results to a file."""
    from cycleprompt.writers.export import Selection, write_export

    summary = write_export(run, file, format, Selection(item, min_score, accepted), method, overwrite)
    print_message(f"Wrote {file} ({format_count(summary.row_count, 'row')}). {summary.describe_omissions()}".strip())
    if summary.usage_hint:
        print_message(f"To load it: {summary.usage_hint}")
