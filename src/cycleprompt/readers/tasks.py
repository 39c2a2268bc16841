"""Task files and sample files."""

import json
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from cycleprompt.errors import SetupError
from cycleprompt.items import Item, create_text_item, escape_surrogates
from cycleprompt.readers.base import Reader
from cycleprompt.readers.record import Record, find_column, normalize_key
from cycleprompt.readers.records import read_records

TEXT_COLUMNS = ("prompt", "task", "text", "description", "question", "instruction", "spec", "source")
ID_COLUMNS = ("task_id", "id")
SAMPLE_COLUMNS = ("solution", "completion", "output")  # in order of precedence, as in EvalPlus


class TaskFileReader(Reader):
    """Validates the whole file before any call. It keeps each task's text and `entry_point`, never its tests."""

    def __init__(self, path: Path, field: str | None = None) -> None:
        if path.suffix.lower() in (".py", ".pyi"):
            raise SetupError(
                f"{path} is Python source, not a task file. To use the whole file as one task, give it with --spec, "
                "or pass its text."
            )
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the reader)
        weakref.finalize(self, self._spool.close)
        columns = (normalize_key(field),) if field else TEXT_COLUMNS
        locations: dict[str, str] = {}
        errors = []
        used_columns: Counter[str] = Counter()
        for number, record in enumerate(read_records(path, columns, tabular=bool(field)), 1):
            item = _create_task(record, str(number), columns)
            if item.error:
                item = replace(item, error=f"{path}, {record.location}: {item.error}")
                errors.append(item.error)
            elif column := find_column(record.names, columns):
                used_columns[column] += 1
            if item.id in locations:
                raise SetupError(
                    f"{path}, {record.location}: the id {item.id!r} is also on {locations[item.id]}. Change one."
                )
            locations[item.id] = record.location
            self._spool.write(json.dumps([item.id, item.source, item.attributes, item.error]).encode() + b"\n")
        if len(errors) == len(locations):
            raise SetupError(errors[0] if errors else f"{path} holds no tasks.")
        self._count = len(locations)
        self.notes = [f"Reading the column {column!r} of {path}." for column in used_columns]

    def __iter__(self) -> Iterator[Item]:
        offset = 0
        for _ in range(self._count):
            self._spool.seek(offset)  # another iterator may have moved it
            line = self._spool.readline()
            offset += len(line)
            item_id, text, attributes, error = json.loads(line)
            yield Item(item_id, text, attributes=attributes, error=error)


class CandidateReader(Reader):
    """Adds each task's samples as its `existing_outputs`. A single task takes a single task's samples by any id."""

    def __init__(self, tasks: Reader, path: Path) -> None:
        self._tasks: Reader | list[Item] = tasks if tasks.is_repeatable else list(tasks)
        self.notes = tasks.notes
        self._samples = defaultdict(list)
        for task_id, code in read_samples(path):
            self._samples[task_id].append(code)
        first_tasks = list(islice(self._tasks, 2))
        if len(first_tasks) == len(self._samples) == 1:
            self._samples[first_tasks[0].id] = next(iter(self._samples.values()))
        if not any(item.id in self._samples for item in self._tasks):
            raise SetupError(f"No task_id in {path} (such as {next(iter(self._samples))!r}) is the id of a task.")

    def __iter__(self) -> Iterator[Item]:
        return (replace(item, existing_outputs=tuple(self._samples.get(item.id, ()))) for item in self._tasks)


def read_samples(path: Path) -> list[tuple[str, str]]:
    """Return each sample's task id and code, in file order."""
    return [(task_id, code) for task_id, _, code in read_samples_with_columns(path)]


def read_samples_with_columns(path: Path) -> list[tuple[str, str, str]]:
    """Return each sample's task id, the column that held its code, and the code."""
    samples = []
    for record in read_records(path, SAMPLE_COLUMNS, tabular=True, keep_indent=True):
        row = record.value if isinstance(record.value, dict) else {}
        column = next((name for name in SAMPLE_COLUMNS if isinstance(row.get(name), str)), None)
        if column is None or not _get_id(row):
            raise SetupError(f"{path}, {record.location}: {record.error or 'a sample needs task_id and completion'}.")
        samples.append((_get_id(row), column, escape_surrogates(row[column])))
    if not samples:
        raise SetupError(f"{path} holds no samples.")
    return samples


def _create_task(record: Record, default_id: str, columns: Sequence[str]) -> Item:
    row = record.value
    if record.error:
        return Item(record.location, error=f"{record.error}.")
    if isinstance(row, str):
        return create_text_item(default_id, row)
    if not isinstance(row, dict):
        return Item(record.location, error="neither a string nor an object.")
    item_id = _get_id(row) or (record.location if find_column(row, ID_COLUMNS) else default_id)
    text = next((row[name] for name in columns if name in row), None)
    if not isinstance(text, str):
        error = f"no text under {' or '.join(columns)}. It has: {', '.join(row)}. Name one with `field`."
        return Item(item_id, error=error)
    attributes = {"entry_point": str(row["entry_point"]).strip()} if row.get("entry_point") else {}
    return create_text_item(item_id, text, **attributes)


def _get_id(row: Mapping[str, object]) -> str:
    return next((escape_surrogates(str(row[name]).strip()) for name in ID_COLUMNS if row.get(name) is not None), "")
