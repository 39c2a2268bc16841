"""The `queued_calls` and `batches` tables. A batch's `token` identifies it before the service has assigned an id."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from cycleprompt.storage.database import Database
from cycleprompt.storage.records import CallMetadata


@dataclass(frozen=True)
class PendingBatch:
    token: str
    endpoint: str
    batch_id: str | None


class BatchTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def enqueue_call(self, endpoint: str, call: CallMetadata, line: str) -> None:
        sql = "INSERT OR IGNORE INTO queued_calls VALUES (?, ?, NULL, ?, ?)"
        self._database.execute(sql, call.key, endpoint, json.dumps(vars(call)), line)

    def clear_queue(self) -> None:
        self._database.execute("DELETE FROM queued_calls")

    def list_unsent_calls(self, endpoint: str) -> list[tuple[CallMetadata, int]]:
        """Return each call that is in no batch, with the size of its line in bytes."""
        sql = "SELECT call, length(body) + 1 FROM queued_calls WHERE token IS NULL AND endpoint = ? ORDER BY rowid"
        return [(CallMetadata(**json.loads(call)), size) for call, size in self._database.execute(sql, endpoint)]

    def create_batch(self, token: str, endpoint: str, keys: Sequence[str]) -> None:
        with self._database.transaction():
            self._database.execute("INSERT INTO batches VALUES (?, ?, NULL)", token, endpoint)
            sql = "UPDATE queued_calls SET token = ? WHERE key IN (SELECT value FROM json_each(?))"
            self._database.execute(sql, token, json.dumps(keys))

    def save_batch_id(self, token: str, batch_id: str) -> None:
        self._database.execute("UPDATE batches SET batch_id = ? WHERE token = ?", batch_id, token)

    def list_batches(self) -> list[PendingBatch]:
        return [PendingBatch(*row) for row in self._database.execute("SELECT token, endpoint, batch_id FROM batches")]

    def list_lines(self, token: str) -> list[str]:
        return [line for (line,) in self._database.execute("SELECT body FROM queued_calls WHERE token = ?", token)]

    def list_calls(self, token: str) -> list[CallMetadata]:
        rows = self._database.execute("SELECT call FROM queued_calls WHERE token = ?", token)
        return [CallMetadata(**json.loads(call)) for (call,) in rows]

    def delete_batch(self, token: str) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM queued_calls WHERE token = ?", token)
            self._database.execute("DELETE FROM batches WHERE token = ?", token)
