"""One evaluation: run each method on a benchmark, score the outputs, and build the table."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from cycleprompt.errors import SetupError, reject_unknown_names
from cycleprompt.evaluation.benchmarks.registry import BENCHMARKS
from cycleprompt.evaluation.rows import BASELINE_METHOD, Row, build_outcomes, find_changes
from cycleprompt.evaluation.scorers.base import ScoringContext
from cycleprompt.evaluation.scores import ItemScores, MethodResults
from cycleprompt.evaluation.table import Table
from cycleprompt.execution.job import Job
from cycleprompt.execution.progress import ResultCollector, RunObserver
from cycleprompt.execution.runner import open_runner
from cycleprompt.files import write_atomically
from cycleprompt.items import Item
from cycleprompt.pipelines.methods import METHODS, get_method
from cycleprompt.readers.base import SequenceReader
from cycleprompt.results import Result
from cycleprompt.settings import Settings
from cycleprompt.storage.store import Store

DEFAULT_METHODS = ("once", "cycle")
DOCUMENT_NAME = "evaluation"
# The baseline is one call, without execution feedback.
BASELINE_OVERRIDES = {"run_examples": False, "generate_tests": False}
INTERVAL_NOTE = "Brackets hold 95% intervals. A failed item counts as wrong."
PUBLISHED_NOTE = '"published" is the figure in the CyclePrompt paper, which used GPT-4 and its own sample.'


class Evaluation:
    """Construction loads the data and validates the settings. `options` are those of the benchmark."""

    def __init__(
        self, name: str, data: Path | None, methods: Iterable[str], settings: Settings, options: Mapping[str, Any]
    ) -> None:
        methods = methods.replace(",", " ").split() if isinstance(methods, str) else list(methods)
        reject_unknown_names([name], BENCHMARKS, "benchmark")
        reject_unknown_names(methods, METHODS, "method")
        self._name, self._benchmark = name, BENCHMARKS[name]
        options = {option: value for option, value in options.items() if value is not None and value is not False}
        if unsupported := [option for option in options if option not in self._benchmark.options]:
            supporting = [other for other, benchmark in BENCHMARKS.items() if unsupported[0] in benchmark.options]
            raise SetupError(f"`{unsupported[0]}` is for {', '.join(supporting)}, not for {name}.")
        self._path = self._benchmark.find_data_file(data)
        self._dataset = self._benchmark.load(self._path, settings, **options)
        self._settings = replace(settings, limit=None)  # the data set has applied it
        self.reader = self._create_reader(self._dataset.items)
        # `METHODS` lists the controls last, after the methods whose call counts they match.
        self.method_jobs = [self._create_job(method) for method in METHODS if method in (*methods, BASELINE_METHOD)]
        pipelines = self._dataset.scorer.create_pipelines(self._settings)
        self._scoring_jobs = {job_name: Job(pipeline, job_name) for job_name, pipeline in pipelines.items()}

    async def run(self, observer: RunObserver) -> Table:
        collector = ResultCollector(observer)
        async with open_runner(self._settings, [*self.method_jobs, *self._scoring_jobs.values()], collector) as runner:

            async def run_job(job: Job, items: Sequence[Item]) -> Sequence[Result[Any]]:
                await runner.run_job(job, self._create_reader(items))
                return collector.get_results()

            results: dict[str, Sequence[Result[Any]]] = {}
            for job in self.method_jobs:
                results[job.name] = await run_job(self._match_call_count(job, results), self._dataset.items)
                if runner.store:  # the stored table no longer describes the stored results
                    runner.store.save_document(DOCUMENT_NAME, None)
            scored = await self._dataset.scorer.score_results(
                ScoringContext(
                    self._dataset.items, results, lambda name, items: run_job(self._scoring_jobs[name], items)
                )
            )
            table = self._build_table(scored.rows)
            if runner.store:
                _save_table(runner.store, table, results, scored.item_scores)
            return table

    def _create_reader(self, items: Sequence[Item]) -> SequenceReader:
        return SequenceReader(items, self._path.absolute().parent)

    def _create_job(self, method: str, **overrides: Any) -> Job:
        if method == BASELINE_METHOD:
            overrides |= BASELINE_OVERRIDES
        settings = replace(self._settings, **{"method": method, **overrides})
        return Job(self._dataset.create_pipeline(settings), method)

    def _match_call_count(self, job: Job, results: MethodResults) -> Job:
        """Give a control as many calls for each item as the cycle used on average, rounded to whole steps."""
        cycle_results = results.get("cycle") or results.get("paper")
        if not (get_method(job.settings).is_control and cycle_results) or job.settings.control_calls:
            return job
        step_count = max(1, round(fmean(result.calls for result in cycle_results) / 2))
        return self._create_job(job.name, control_calls=2 * step_count)

    def _build_table(self, rows: list[Row]) -> Table:
        published = {"cycle": self._dataset.published.get("paper", {}), **self._dataset.published}
        rows = [row | {"published": dict(published.get(row["method"], {}))} for row in rows]
        notes = [INTERVAL_NOTE, *self._dataset.notes]
        if any(row["published"] for row in rows):
            notes.append(PUBLISHED_NOTE)
        jobs = (*self._scoring_jobs.values(), *self.method_jobs)
        roles = {role: str(endpoint) for job in jobs for role, endpoint in job.endpoints.items()}
        return Table(self._name, self._path.name, roles, rows, self._benchmark.unit, notes)


def _save_table(store: Store, table: Table, results: MethodResults, item_scores: Sequence[ItemScores]) -> None:
    details = {
        "cells": table.build_cells(),
        "changes": find_changes(results, item_scores),
        "outcomes": build_outcomes(results, item_scores),
    }
    store.save_document(DOCUMENT_NAME, asdict(table) | details)
    for name, text in (("results.md", table.to_markdown()), ("results.json", json.dumps(asdict(table), indent=1))):
        with write_atomically(store.directory / name) as temporary_path:
            temporary_path.write_text(text + "\n", "utf-8")
