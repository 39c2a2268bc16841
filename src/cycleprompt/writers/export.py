"""Exporting a run's results to a file."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, reject_unknown_names
from cycleprompt.results import Result
from cycleprompt.storage.store import Store
from cycleprompt.writers.file import FileWriter
from cycleprompt.writers.registry import DEFAULT_FORMATS, WRITERS
from cycleprompt.writers.sidecar_sync import iterate_current_results

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """Which results to export."""

    item: str | None = None
    min_score: float | None = None
    accepted: bool = False

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise SetupError(f"`min_score` is {self.min_score}; scores are from 0 to 1.")

    def get_omission_reason(self, result: Result[Any], is_training_data: bool) -> str | None:
        if result.decision == "rejected" and (is_training_data or self.min_score is not None):
            return "rejected"
        if result.output is None and is_training_data:
            return "failed"
        if self.accepted and result.decision != "accepted":
            return "not accepted"
        if self.min_score is None or result.decision == "accepted" or result.provenance == "review":
            return None
        if result.score is None:
            return "without a score" if result.provenance == "model" else None
        return f"with a score under {self.min_score:g}" if result.score < self.min_score else None


@dataclass(frozen=True)
class ExportSummary:
    row_count: int
    omitted: Mapping[str, int]
    usage_hint: str = ""

    def describe_omissions(self) -> str:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in self.omitted.items())
        return f"Left out {sum(self.omitted.values()):,}: {counts}." if counts else ""


def export(
    run: str | os.PathLike[str],
    file: str | os.PathLike[str],
    format: str | None = None,
    *,
    method: str | None = None,
    item: str | None = None,
    overwrite: bool = False,
    min_score: float | None = None,
    accepted: bool = False,
) -> int:
    """Write a run's results to `file` and return its row count. Omitted items are counted in a logged warning.

    Args:
        format: A key of `WRITERS`. By default the file's name decides.
        method: The method to export, if the run is an evaluation.
        item: The id of the only item to export.
        min_score: Omit lower scores, except for text that the user accepted or corrected.
        accepted: Export only the items that were accepted in review.
    """
    summary = write_export(Path(run), Path(file), format, Selection(item, min_score, accepted), method, overwrite)
    if summary.omitted:
        logger.warning("%s: %s", file, summary.describe_omissions())
    return summary.row_count


def write_export(
    run: Path, path: Path, format: str | None, selection: Selection, method: str | None = None, overwrite: bool = False
) -> ExportSummary:
    run, path = run.expanduser(), path.expanduser()
    format = _resolve_format(path, format)
    try:
        with Store.open_for_reading(run) as store:
            job = store.jobs.resolve_name(method)
            writer = WRITERS[format](path, overwrite, store.jobs.get_caption_usage(job).caption_field)
            try:
                omitted = _write_results(store, job, writer, selection)
                summary = ExportSummary(writer.row_count, omitted + writer.omitted, writer.get_usage_hint())
                if not summary.row_count:
                    requirement = f": that requires {writer.requirement}" if writer.requirement and not omitted else ""
                    message = f"The run in {run} has nothing to export as {format}{requirement}."
                    raise SetupError(f"{message} {summary.describe_omissions()}".strip())
            except BaseException as error:
                writer.discard(error)
                raise
            writer.close()
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror or error}.") from error
    return summary


def _resolve_format(path: Path, format: str | None) -> str:
    format = format or DEFAULT_FORMATS.get(path.name) or DEFAULT_FORMATS.get(path.suffix.lower())
    if not format:
        extensions = ", ".join(name for name in DEFAULT_FORMATS if name.startswith("."))
        raise SetupError(f"Cannot infer a format from {path.name}. End it in one of {extensions}, or give `format`.")
    reject_unknown_names([format], WRITERS, "format")
    return format


def _write_results(store: Store, job: str, writer: FileWriter, selection: Selection) -> Counter[str]:
    omitted: Counter[str] = Counter()
    for result in iterate_current_results(store, job):
        if selection.item is not None and (result is None or result.id != selection.item):
            continue
        if result is None:
            omitted["unfinished"] += 1
        elif reason := selection.get_omission_reason(result, writer.is_training_data):
            omitted[reason] += 1
        else:
            writer.write_result(result)
    return omitted
