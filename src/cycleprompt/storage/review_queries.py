"""The queries behind the report and the review server. Those that open a page read no JSON column in full."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cycleprompt.storage.database import Database

_SELECT_INDEX = """SELECT json_group_array(json_array(row_id, status, score, decision, is_replaced)) FROM (
    SELECT row_id, CAST(score * 1e6 + 0.5 AS INTEGER) AS score, decision,
        CASE WHEN status = 'failed' THEN 'failed' WHEN consistent THEN 'consistent'
            WHEN NOT consistent THEN 'inconsistent' WHEN score IS NOT NULL THEN 'scored'
            WHEN status IS NULL AND user_output IS NULL THEN 'unfinished' ELSE 'unscored' END AS status,
        CASE WHEN user_output IS NULL THEN 0 WHEN status IS NULL THEN 1
            ELSE user_output IS NOT (SELECT json_extract(result, '$.output') FROM results AS stored
                WHERE stored.result_id = items.result_id AND json_valid(result)) END AS is_replaced
    FROM items LEFT JOIN results INDEXED BY results_summary USING (result_id)
    WHERE items.job = ? AND is_present = 1 ORDER BY position)"""
_FROM_PRESENT_ITEMS = "FROM items LEFT JOIN results USING (result_id) WHERE items.job = ? AND is_present = 1"


class ItemRow(NamedTuple):
    job: str
    id: str
    path: bytes | None
    record: str
    source_digest: str | None


class SummaryRow(NamedTuple):
    """`result` is the stored result, with images left as references. It is empty for an unfinished item."""

    row_id: int
    id: str
    user_output: str | None
    result: dict[str, Any]


class ReviewQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_index_json(self, job: str) -> str:
        """Return `[row_id, status, score, decision, is_replaced]` for each present item, in input order.

        `status` and `score` describe the model's output, and `is_replaced` says that other text has replaced it.
        `score` is in millionths, because SQLite formats an integer much faster than a float.
        """
        return str(self._database.execute(_SELECT_INDEX, job).fetchone()[0])

    def iterate_summaries(self, job: str, row_ids: Sequence[int] | None = None) -> Iterator[SummaryRow]:
        """Yield the present items of `job`, or those of them in `row_ids`."""
        columns = "SELECT row_id, id, user_output, result"
        if row_ids is None:
            rows = self._database.execute(f"{columns} {_FROM_PRESENT_ITEMS}", job)
        else:
            sql = f"""{columns} FROM items NOT INDEXED LEFT JOIN results USING (result_id)
                WHERE row_id IN (SELECT value FROM json_each(?)) AND items.job = ? AND is_present = 1"""
            rows = self._database.execute(sql, json.dumps(row_ids), job)
        for row_id, item_id, user_output, result_json in rows:
            yield SummaryRow(row_id, item_id, user_output, json.loads(result_json or "{}"))

    def iterate_stored_results(self, job: str) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Yield the stored result and steps of each finished item, without the user's edits."""
        sql = f"SELECT result, steps {_FROM_PRESENT_ITEMS} AND result IS NOT NULL"
        for result_json, steps_json in self._database.execute(sql, job):
            yield json.loads(result_json), json.loads(steps_json)

    def find_item(self, row_id: int) -> ItemRow | None:
        sql = "SELECT job, id, path, record, source_digest FROM items WHERE row_id = ? AND is_present = 1"
        row = self._database.execute(sql, row_id).fetchone()
        return ItemRow(*row) if row else None

    def find_row_id(self, job: str, item_id: str) -> int | None:
        sql = "SELECT row_id FROM items INDEXED BY items_by_id WHERE job = ? AND id = ? AND is_present = 1"
        row = self._database.execute(sql, job, item_id).fetchone()
        return row[0] if row else None

    def iterate_item_ids(self, job: str) -> Iterator[tuple[int, str]]:
        yield from self._database.execute("SELECT row_id, id FROM items WHERE job = ? AND is_present = 1", job)

    def has_edits(self, row_id: int) -> bool:
        return bool(self._database.execute("SELECT 1 FROM edits WHERE row_id = ?", row_id).fetchone())

    def has_evaluation(self) -> bool:
        """Whether the run is an evaluation. Its document exists, as JSON null, from the start of the run."""
        return bool(self._database.execute("SELECT 1 FROM documents WHERE name = 'evaluation'").fetchone())

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self._database.execute("PRAGMA data_version").fetchone()[0])
