"""The user's own data, metric and cycle."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, reject_unknown_names
from cycleprompt.evaluation.benchmarks.base import Benchmark, Dataset, sample_entries
from cycleprompt.evaluation.benchmarks.question_answering import create_image_items
from cycleprompt.evaluation.metrics import METRICS, AnswerMetric
from cycleprompt.evaluation.scorers.metric import Metric, MetricScorer
from cycleprompt.evaluation.user_code import is_object_reference, load_object
from cycleprompt.items import create_text_item, escape_surrogates
from cycleprompt.pipelines.base import Pipeline
from cycleprompt.pipelines.custom.functions import Functions
from cycleprompt.pipelines.registry import CycleDefinition, create_pipeline
from cycleprompt.readers.record import normalize_key
from cycleprompt.readers.records import read_records
from cycleprompt.settings import Settings

SOURCE_COLUMNS = {
    "text": ("source", "input", "prompt", "question", "task", "text"),
    "image": ("source", "image", "file_name"),
}
REFERENCE_COLUMNS = ("reference", "references", "target", "answer", "expected")
ID_COLUMNS = ("id", "task_id")
DEFAULT_METRIC = "exact-match"


def load_dataset(
    path: Path,
    settings: Settings,
    cycle: CycleDefinition | None = None,
    metric: Metric | str = DEFAULT_METRIC,
    field: str | None = None,
    reference_field: str | None = None,
) -> Dataset:
    if cycle is None:
        raise SetupError("The custom benchmark needs `cycle`: a TOML file, FILE.py:NAME, caption or code.")
    definition = _load_cycle(str(cycle)) if is_object_reference(cycle) else cycle
    source_type = create_pipeline(definition, settings).source_type
    source_columns = (normalize_key(field),) if field else SOURCE_COLUMNS[source_type]
    examples = _read_examples(
        path, source_columns, (normalize_key(reference_field),) if reference_field else REFERENCE_COLUMNS
    )
    item_ids = sample_entries(list(examples), settings.limit, settings.seed)
    sources = {item_id: examples[item_id][0] for item_id in item_ids}
    if source_type == "image":
        items = create_image_items(path, sources)
    else:
        items = [create_text_item(item_id, source) for item_id, source in sources.items()]
    scorer = MetricScorer(_resolve_metric(metric), [examples[item_id][1] for item_id in item_ids])
    metric_name = metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)
    return Dataset(items, partial(create_pipeline, definition), scorer, [f"Accuracy is the mean of {metric_name}."])


def _load_cycle(reference: str) -> CycleDefinition:
    cycle = load_object(reference, "cycle")
    if isinstance(cycle, Functions) or (isinstance(cycle, type) and issubclass(cycle, Pipeline)):
        return cycle
    raise SetupError(f"`cycle` must be a Functions object or a Pipeline class, not {type(cycle).__name__}.")


def _read_examples(
    path: Path, source_columns: Sequence[str], reference_columns: Sequence[str]
) -> dict[str, tuple[str, Any]]:
    """Return the source and the reference of each record, by id."""
    examples: dict[str, tuple[str, Any]] = {}
    for number, record in enumerate(read_records(path, source_columns, tabular=True), 1):
        location = f"{path}, {record.location}"
        if record.error or not isinstance(record.value, dict):
            raise SetupError(f"{location}: {record.error or 'not an object'}.")
        source, reference = _get_value(record.value, source_columns), _get_value(record.value, reference_columns)
        if not isinstance(source, str) or not source.strip():
            raise SetupError(f"{location}: no text under {' or '.join(source_columns)}. Name the column with `field`.")
        if reference is None:
            columns = " or ".join(reference_columns)
            raise SetupError(f"{location}: no value under {columns}. Name the column with `reference_field`.")
        given_id = _get_value(record.value, ID_COLUMNS)
        item_id = escape_surrogates(str(number if given_id in (None, "") else given_id).strip())
        if item_id in examples:
            raise SetupError(f"{location}: duplicate id {item_id!r}.")
        examples[item_id] = source, reference
    if not examples:
        raise SetupError(f"{path} holds no records.")
    return examples


def _get_value(row: Mapping[str, Any], columns: Sequence[str]) -> Any:
    return next((row[name] for name in columns if row.get(name) is not None), None)


def _resolve_metric(metric: Metric | str) -> Metric:
    if isinstance(metric, str) and not is_object_reference(metric):
        reject_unknown_names([metric], METRICS, "metric")
        return partial(_apply_answer_metric, METRICS[metric])
    function: Metric = load_object(metric, "metric") if isinstance(metric, str) else metric
    if not callable(function):
        raise SetupError(f"`metric` must be a function of (output, reference), not {type(function).__name__}.")
    return function


def _apply_answer_metric(metric: AnswerMetric, output: Any, reference: Any) -> float:
    references = reference if isinstance(reference, list) else [reference]
    return metric(str(output), [str(value) for value in references])


BENCHMARK = Benchmark(
    load_dataset,
    file_patterns=("*.jsonl", "*.csv"),
    download_hint="Give a JSON Lines or CSV file with the columns source and reference.",
    unit="items",
    options=("cycle", "metric", "field", "reference_field"),
)
