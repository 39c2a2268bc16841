"""The user's text and decisions. They belong to an item's content, and follow it when its file is renamed."""

import time
from dataclasses import astuple, dataclass

from cycleprompt.errors import CyclePromptError
from cycleprompt.results import Decision, Provenance
from cycleprompt.storage.database import Database


class EditConflictError(CyclePromptError):
    """The item was edited after the caller read it."""


@dataclass(frozen=True)
class ItemState:
    """What the user has said about an item. `user_output` replaces the model's output."""

    user_output: str | None = None
    provenance: Provenance | None = None
    decision: Decision | None = None


class EditTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recipient_rows: set[int] = set()

    def get_state(self, row_id: int) -> tuple[ItemState, int]:
        """Return an item's state and its revision."""
        sql = "SELECT user_output, provenance, decision, revision FROM items WHERE row_id = ?"
        *state, revision = self._database.execute(sql, row_id).fetchone()
        return ItemState(*state), revision

    def save_state(self, row_id: int, state: ItemState, expected_revision: int | None = None) -> int:
        """Save `state`, keep the previous one for `undo_edit`, and return the new revision."""
        with self._database.transaction():
            previous_state = self._check_revision(row_id, expected_revision)
            sql = "INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?)"
            self._database.execute(sql, row_id, *astuple(previous_state), time.time())
            return self._write_state(row_id, state)

    def undo_edit(self, row_id: int, expected_revision: int | None = None) -> int:
        """Restore the state before the item's latest edit, if it has one, and return the new revision."""
        with self._database.transaction():
            state = self._check_revision(row_id, expected_revision)
            sql = "SELECT edit_id, user_output, provenance, decision FROM edits WHERE row_id = ? ORDER BY 1 DESC"
            if row := self._database.execute(sql, row_id).fetchone():
                self._database.execute("DELETE FROM edits WHERE edit_id = ?", row[0])
                state = ItemState(*row[1:])
            return self._write_state(row_id, state)

    def bind_source(self, job: str, row_id: int, source_digest: str | None) -> None:
        """Record a row's present content. If that has changed, its result and edits stay with the old content."""
        sql = "SELECT source_digest, revision FROM items WHERE row_id = ?"
        old_digest, revision = self._database.execute(sql, row_id).fetchone()
        if old_digest == source_digest:
            return
        with self._database.transaction():
            if old_digest is not None and revision:
                sql = """INSERT INTO items (job, id, position, is_present, is_listed, source_digest)
                    VALUES (?, '', 0, 0, 0, ?)"""
                self._move_edits(row_id, self._database.execute(sql, job, old_digest).lastrowid or 0)
            sql = "UPDATE items SET source_digest = ?, result_id = NULL WHERE row_id = ?"
            self._database.execute(sql, source_digest, row_id)
            self.follow_renames(job, source_digest)
            if old_digest and revision:
                self.follow_renames(job, old_digest)

    def follow_renames(self, job: str, source_digest: str | None = None) -> None:
        """Move edits from content that has left the data set to a listed row with the same content.

        A retained file outside the data set's root is superseded by its copy inside. `source_digest` limits the search.
        """
        condition, values = ("AND old.source_digest = ?", [source_digest]) if source_digest else ("", [])
        pairs = self._database.execute(
            f"""SELECT old.row_id, min(new.row_id)
            FROM items AS old INDEXED BY unlisted_items CROSS JOIN items AS new USING (job, source_digest)
            WHERE job = ? {condition} AND old.is_listed = 0 AND new.is_listed AND new.revision = 0
                AND iif(old.is_present, substr(old.path, 1, 3) = CAST('../' AS BLOB), old.revision > 0)
            GROUP BY old.row_id""",
            *(job, *values),
        ).fetchall()
        for new_row_id, old_row_id in {new: old for old, new in pairs}.items():
            with self._database.transaction():
                self._move_edits(old_row_id, new_row_id)
                self._database.execute("UPDATE sidecars SET row_id = NULL WHERE row_id = ?", old_row_id)
                self._database.execute("DELETE FROM items WHERE row_id = ?", old_row_id)
            self._recipient_rows.add(new_row_id)

    def pop_recipient_rows(self) -> set[int]:
        """Return the rows to which this connection has moved edits since the last call."""
        rows, self._recipient_rows = self._recipient_rows, set()
        return rows

    def _move_edits(self, old_row_id: int, new_row_id: int) -> None:
        state, revision = self.get_state(old_row_id)
        sql = "UPDATE items SET user_output = ?, provenance = ?, decision = ?, revision = ? WHERE row_id = ?"
        self._database.execute(sql, *astuple(state), revision, new_row_id)
        self._database.execute(sql, *astuple(ItemState()), 0, old_row_id)
        self._database.execute("UPDATE edits SET row_id = ? WHERE row_id = ?", new_row_id, old_row_id)

    def _check_revision(self, row_id: int, expected_revision: int | None) -> ItemState:
        state, revision = self.get_state(row_id)
        if expected_revision not in (None, revision):
            raise EditConflictError(f"The item is at revision {revision}, and the edit is for {expected_revision}.")
        return state

    def _write_state(self, row_id: int, state: ItemState) -> int:
        sql = "UPDATE items SET user_output = ?, provenance = ?, decision = ?, revision = revision + 1 WHERE row_id = ?"
        self._database.execute(sql, *astuple(state), row_id)
        return self.get_state(row_id)[1]
