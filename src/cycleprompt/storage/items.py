"""The `items` and `results` tables. Results are addressed by content, and each item refers to its latest one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cycleprompt.items import Origin
from cycleprompt.results import Result
from cycleprompt.storage.database import Database
from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.jobs import JobTable, make_absolute
from cycleprompt.storage.records import StoredResult, StoredStep

_SELECT_RESULTS = """SELECT row_id, id, path, record, source_digest, user_output, provenance, decision, result, {steps}
    FROM items LEFT JOIN results USING (result_id)"""
_HAS_OUTPUT = "(result_id IS NOT NULL OR user_output IS NOT NULL)"


class ItemTable:
    def __init__(self, database: Database, jobs: JobTable) -> None:
        self._database, self._jobs = database, jobs

    def link_result(self, job: str, row_id: int, input_digests: Sequence[str], settings_digest: str) -> bool:
        """Point a row at the best stored result for its content. Return whether that result has these settings.

        A result from other settings stays until a newer one replaces it.
        """
        rows = self._database.execute(
            f"""SELECT result_id, settings_digest = ? AS is_current,
                result_id IS (SELECT result_id FROM items WHERE row_id = ?) AS is_linked
            FROM results WHERE job = ? AND input_digest IN ({", ".join("?" * len(input_digests))}) AND status = 'ok'
            ORDER BY is_current DESC, is_linked DESC, result_id DESC LIMIT 1""",
            *(settings_digest, row_id, job, *input_digests),
        )
        result_id, is_current, is_linked = rows.fetchone() or (None, False, True)
        if not is_linked:
            self._database.execute("UPDATE items SET result_id = ? WHERE row_id = ?", result_id, row_id)
        return bool(is_current)

    def save_result(self, job: str, row_id: int, input_digest: str, settings_digest: str, result: Result[Any]) -> None:
        """Store `result` and link the row to it. A failure does not replace the row's successful result."""
        steps = [StoredStep.model_validate(step, from_attributes=True) for step in result.steps]
        content = [self._database.encode_json(value) for value in (StoredResult.from_result(result), steps)]
        key = (job, input_digest, settings_digest, result.status)
        with self._database.transaction():
            sql = "SELECT max(result_id) FROM results WHERE (job, input_digest, settings_digest, status) = (?, ?, ?, ?)"
            (replaced_id,) = self._database.execute(sql, *key).fetchone()
            sql = "REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            cursor = self._database.execute(sql, replaced_id, *key, result.consistent, result.score, *content)
            self._database.execute(
                """UPDATE items SET result_id = ? WHERE row_id = ? AND (? = 'ok' OR NOT EXISTS
                (SELECT 1 FROM results WHERE results.result_id = items.result_id AND status = 'ok'))""",
                *(cursor.lastrowid, row_id, result.status),
            )

    def get_result(self, row_id: int, root: Path | None = None, with_steps: bool = True) -> Result[Any] | None:
        """Return a row's result with the user's edits applied. `root` is the job's, from `JobTable.find_root`."""
        sql = _SELECT_RESULTS.format(steps="steps" if with_steps else "NULL")
        row = self._database.execute(f"{sql} WHERE row_id = ? AND {_HAS_OUTPUT}", row_id).fetchone()
        return self._decode_row(row, root) if row else None

    def get_text(self, row_id: int) -> str | None:
        """Return the pipeline's output for a row, if it is text."""
        sql = "SELECT result FROM items JOIN results USING (result_id) WHERE row_id = ?"
        row = self._database.execute(sql, row_id).fetchone()
        output = json.loads(row[0]).get("output") if row else None
        return output if isinstance(output, str) else None

    def get_source(self, row_id: int, root: Path | None) -> tuple[Path | None, str | None]:
        """Return a row's file, if the whole file is its source, and the source's digest."""
        sql = "SELECT iif(record = '', path, NULL), source_digest FROM items WHERE row_id = ?"
        path, source_digest = self._database.execute(sql, row_id).fetchone() or (None, None)
        return None if path is None else make_absolute(path, root), source_digest

    def iterate_sources(self, job: str) -> Iterator[tuple[bytes, str | None]]:
        """Yield the stored path and the source digest of each present input that has a path."""
        sql = "SELECT path, source_digest FROM items WHERE job = ? AND is_present = 1 AND path IS NOT NULL"
        yield from self._database.execute(sql, job)

    def iterate_results(self, job: str) -> Iterator[Result[Any]]:
        """Yield the results of the present inputs, in input order, with the user's stored edits applied."""
        return (result for _, result, is_finished in self.iterate_rows(job) if is_finished)

    def iterate_rows(self, job: str) -> Iterator[tuple[int, Result[Any], bool]]:
        """Yield each present input's row id, its result, and whether it is finished. If not, the result is empty."""
        root, sql = self._jobs.find_root(job), _SELECT_RESULTS.format(steps="steps")
        for row in self._database.execute(f"{sql} WHERE items.job = ? AND is_present = 1 ORDER BY position", job):
            result = self._decode_row(row, root)
            yield row[0], result, result.output is not None or row[-2] is not None

    def count_unfinished(self, job: str) -> int:
        """Count the present inputs that have no result."""
        sql = f"SELECT count(*) FROM items WHERE job = ? AND is_present = 1 AND NOT {_HAS_OUTPUT}"
        return int(self._database.execute(sql, job).fetchone()[0])

    def _decode_row(self, row: tuple[Any, ...], root: Path | None) -> Result[Any]:
        _, item_id, path, record, source_digest, user_output, provenance, decision, result_json, steps_json = row
        origin = None if path is None else Origin(make_absolute(path, root), record)
        identity: dict[str, Any] = {"id": item_id, "origin": origin, "source_digest": source_digest}
        if result_json is None:
            result: Result[Any] = Result(output=None, **identity)
        else:
            stored_steps = map(StoredStep.model_validate, self._database.decode_json(steps_json or "[]"))
            stored = StoredResult.model_validate(self._database.decode_json(result_json))
            result = stored.to_result(**identity, steps=[step.to_step_record() for step in stored_steps])
        return apply_item_state(result, ItemState(user_output, provenance, decision))


def apply_item_state(result: Result[Any], state: ItemState) -> Result[Any]:
    """Replace the model's output with the user's. The verdict was about the model's text, so it is removed."""
    if state.decision:
        result = replace(result, decision=state.decision)
    if state.user_output is None:
        return result
    result = replace(result, provenance=state.provenance or "user")
    if state.user_output == result.output:
        return result
    details = {name: value for name, value in result.details.items() if name != "claims"}
    if result.status == "failed":
        result = replace(result, status="ok", error=None, stop=None)
    return replace(result, output=state.user_output, consistent=None, score=None, details=details)
