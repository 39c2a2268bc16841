"""The JSON documents that the page displays. The report embeds them, and the server returns them on request."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cycleprompt.errors import CyclePromptError
from cycleprompt.images import EncodedImage
from cycleprompt.items import Origin
from cycleprompt.results import Result
from cycleprompt.storage.database import IMAGE_KEY
from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.items import apply_item_state
from cycleprompt.storage.jobs import JobRecord, make_absolute
from cycleprompt.storage.review_queries import ItemRow, ReviewQueries, SummaryRow
from cycleprompt.storage.store import Store

Document = dict[str, Any]


class ItemNotFoundError(CyclePromptError):
    """No present item has the requested row id."""


class RunView:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.queries = ReviewQueries(store.database)
        self._outcomes: dict[str, Document] = {}
        self._outcomes_version: int | None = None
        self._cached_index: tuple[tuple[str, int], str] | None = None

    def get_run(self) -> Document:
        """Return the run's name and jobs."""
        jobs = [
            {
                "name": job.name,
                "pipeline": job.pipeline,
                "method": job.settings.get("method"),
                "limit": job.settings.get("limit"),
                "roles": job.roles,
                "stop_reason": job.stop_reason,
            }
            for job in self.store.jobs.list_jobs()
        ]
        return {"name": self.store.directory.resolve().name, "jobs": jobs, "is_evaluation": self.is_evaluation}

    @property
    def is_evaluation(self) -> bool:
        return self.queries.has_evaluation()

    def get_index_json(self, job: str) -> str:
        """Return what the page needs to filter and sort every item, as JSON text.

        The text is cached until another connection commits, so do not use this on a view that saves edits.
        """
        key = (job, self.queries.get_data_version())
        if self._cached_index is None or self._cached_index[0] != key:
            self._cached_index = key, self._build_index_json(job)
        return self._cached_index[1]

    def _build_index_json(self, job: str) -> str:
        outcomes = self._get_outcomes(job)
        item_ids = self.queries.iterate_item_ids(job) if outcomes else ()
        passed = {row_id: outcomes[item_id]["passed"] for row_id, item_id in item_ids if item_id in outcomes}
        return f'{{"entries":{self.queries.get_index_json(job)},"passed":{encode_json(passed)}}}'

    def list_summaries(self, job: str, row_ids: Sequence[int] | None = None) -> list[list[Any]]:
        """Return `[row_id, id, searchable text, thumbnail digest]` for each item, or for those in `row_ids`."""
        return [
            [row.row_id, row.id, _get_searchable_text(row), _find_thumbnail_digest(row)]
            for row in self.queries.iterate_summaries(job, row_ids)
        ]

    def get_item(self, row_id: int, pending_edit: ItemState | None = None) -> Document:
        """Return one item, with its steps and the state of its review. `pending_edit` replaces the stored state."""
        row = self.get_row(row_id)
        # Read the revision first: if an edit intervenes, the next one is refused instead of overwriting it.
        state, revision = self.store.edits.get_state(row_id)
        result = self.store.items.get_result(row_id)
        is_finished = result is not None
        result = result or Result(id=row.id, output=None, decision=state.decision)
        if pending_edit and pending_edit.user_output is not None:
            state, is_finished = pending_edit, True
            result = apply_item_state(replace(result, decision=None), pending_edit)
        return {name: value for name, value in vars(result).items() if name != "origin"} | {
            "row_id": row_id,
            "revision": revision,
            "is_finished": is_finished,
            "is_replaced": state.user_output is not None and state.user_output != self.store.items.get_text(row_id),
            "has_origin": row.path is not None,
            "can_undo": self.queries.has_edits(row_id),
            "outcome": self._get_outcomes(row.job).get(row.id),
        }

    def get_row(self, row_id: int) -> ItemRow:
        if (row := self.queries.find_item(row_id)) is None:
            raise ItemNotFoundError("The item is no longer in the data set.")
        return row

    def get_job(self, row_id: int) -> JobRecord:
        name = self.get_row(row_id).job
        for job in self.store.jobs.list_jobs():
            if job.name == name:
                return job
        raise ItemNotFoundError("The item belongs to a scorer.")

    def find_origin(self, row: ItemRow) -> Origin | None:
        if row.path is None:
            return None
        return Origin(make_absolute(row.path, self.store.jobs.find_root(row.job)), row.record)

    def _get_outcomes(self, job: str) -> Document:
        if (data_version := self.queries.get_data_version()) != self._outcomes_version:
            self._outcomes = (self.store.get_document("evaluation") or {}).get("outcomes", {})
            self._outcomes_version = data_version
        return self._outcomes.get(job, {})


def encode_json(value: Any) -> str:
    """Encode `value` as ASCII JSON that a browser can parse: an image becomes its digest, and NaN becomes null."""
    try:
        return json.dumps(value, default=_encode_object, separators=(",", ":"), allow_nan=False)
    except ValueError:
        text = json.dumps(value, default=_encode_object)
        return encode_json(json.loads(text, parse_constant=lambda _: None))


def _encode_object(value: Any) -> Any:
    return {IMAGE_KEY: value.digest} if isinstance(value, EncodedImage) else vars(value)


def _get_searchable_text(row: SummaryRow) -> str:
    if row.user_output is not None:
        return row.user_output
    output, source = row.result.get("output"), row.result.get("source")
    details = row.result.get("details", {})
    finding = [details.get("difference"), details.get("finding")] if row.result.get("consistent") is False else None
    values = [finding, row.result.get("error"), output, source]
    return "\n".join(dict.fromkeys(text for value in values for text in _list_strings(value)))


def _list_strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = None if IMAGE_KEY in value else list(value.values())
    if isinstance(value, list):
        return [text for element in value for text in _list_strings(element)]
    return [] if value is None or value == "" else [str(value)]


def _find_thumbnail_digest(row: SummaryRow) -> str | None:
    values = (row.result.get("source"), row.result.get("output"))
    return next((value[IMAGE_KEY] for value in values if isinstance(value, dict) and IMAGE_KEY in value), None)
