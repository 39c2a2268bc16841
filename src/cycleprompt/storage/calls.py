"""The `calls` and `computations` tables, from which an unfinished item resumes."""

import json
import time
from collections.abc import Sequence
from typing import Any

from cycleprompt.models.protocols import ModelResponse
from cycleprompt.results import Usage
from cycleprompt.storage.database import Database
from cycleprompt.storage.records import CallMetadata, StoredResponse

RecordedCall = tuple[ModelResponse, Usage]
_DEFAULT_RESPONSE = dict(StoredResponse())


class CallTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._min_row_id = 0

    def ignore_existing_calls(self) -> None:
        """Replay only the calls that are recorded from now on."""
        self._min_row_id = self._database.execute("SELECT coalesce(max(rowid), 0) + 1 FROM calls").fetchone()[0]

    def find_response(self, call: CallMetadata) -> RecordedCall | None:
        row = self._database.execute(
            """SELECT response, input_tokens, output_tokens, cost, shared_seconds FROM calls INDEXED BY calls_by_key
            WHERE key IN (?, ?) AND rowid >= ? ORDER BY rowid DESC LIMIT 1""",
            *(call.key, call.format_1_key, self._min_row_id),
        ).fetchone()
        if row is None:
            return None
        return StoredResponse.model_validate(self._database.decode_json(row[0])).to_response(), Usage(1, *row[1:])

    def save_call(self, call: CallMetadata, outcome: ModelResponse | str, usage: Usage, seconds: float) -> None:
        """Record a response, or an error message. An error has no key, so it counts in usage and is not replayed."""
        if isinstance(outcome, ModelResponse) and outcome.error:
            outcome = outcome.error
        if isinstance(outcome, ModelResponse):
            stored = StoredResponse.model_validate(outcome, from_attributes=True)
            fields = {name: value for name, value in stored if value != _DEFAULT_RESPONSE[name]}
            key, response, error = call.key, self._database.encode_json(fields), None
        else:
            key, response, error = None, None, outcome
        self._database.execute(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(key, call.job, call.item, call.role, call.model, call.prompt_name, call.prompt, call.images),
            *(response, error, usage.input_tokens, usage.output_tokens, usage.cost),
            *(round(seconds, 4), usage.seconds, time.time()),
        )

    def list_items_with_errors(self, end_time: float) -> set[str]:
        """Return the ids of the items that had a failed call before `end_time`, in seconds since the epoch."""
        sql = "SELECT DISTINCT item FROM calls WHERE error IS NOT NULL AND at < ?"
        return {item for (item,) in self._database.execute(sql, end_time)}

    def invalidate_calls(self, keys: Sequence[str]) -> None:
        """Keep these calls on record, but never replay them."""
        sql = "UPDATE calls SET key = NULL WHERE key IN (SELECT value FROM json_each(?))"
        self._database.execute(sql, json.dumps(keys))

    def sum_usage_by_role(self) -> dict[str, Usage]:
        rows = self._database.execute(
            """SELECT role, count(*), sum(input_tokens), sum(output_tokens),
                iif(count(cost) = count(*), sum(cost), NULL)
            FROM calls WHERE role != 'sandbox' GROUP BY role ORDER BY min(rowid)"""  # format 1 stored programs as calls
        )
        return {role: Usage(*usage) for role, *usage in rows}

    def find_computation(self, key: str) -> Any:
        row = self._database.execute("SELECT value FROM computations WHERE key = ?", key).fetchone()
        return json.loads(row[0]) if row else None

    def save_computation(self, key: str, value: Any) -> None:
        self._database.execute("REPLACE INTO computations VALUES (?, ?)", key, json.dumps(value))
