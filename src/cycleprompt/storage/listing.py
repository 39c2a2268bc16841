"""Keeps the `items` table equal to the data set as inputs are added, removed, renamed and moved.

A row is *listed* if the latest command's reader yielded it, and *present* if it is part of the data set. An earlier
file that the reader retains is present without being listed.
"""

import os
from collections.abc import Callable
from pathlib import Path

from cycleprompt.items import Item
from cycleprompt.storage.database import Database
from cycleprompt.storage.jobs import JobTable, make_absolute, make_relative


class InputListing:
    def __init__(self, database: Database, jobs: JobTable) -> None:
        self._database, self._jobs = database, jobs
        self._roots: dict[str, Path | None] = {}

    def begin(self, job: str, root: Path | None) -> None:
        """Start a new listing, with paths relative to `root`."""
        old_root = self._jobs.find_root(job)
        self._roots[job] = root = Path(os.path.abspath(root)) if root else old_root
        self._database.execute("UPDATE items SET is_listed = 0 WHERE job = ?", job)
        # If `old_root` is gone the data set has moved, and its relative paths still hold.
        if root != old_root and (old_root is None or old_root.exists()):
            rows = self._database.execute("SELECT row_id, path FROM items WHERE job = ? AND path IS NOT NULL", job)
            for row_id, path in rows.fetchall():
                new_path = make_relative(make_absolute(path, old_root), root)
                self._database.execute("UPDATE items SET path = ? WHERE row_id = ?", new_path, row_id)
        if root:
            self._jobs.save_root(job, root)

    def add_item(self, job: str, item: Item, position: int) -> int:
        """List `item`, and return its row id."""
        row_id = self.find_row(job, item)
        if row_id is None:
            sql = """INSERT INTO items (job, id, position, is_present, is_listed, path, record)
                VALUES (?, ?, ?, 1, 1, ?, ?)"""
            return self._database.execute(sql, job, item.id, position, *self._get_location(job, item)).lastrowid or 0
        sql = "UPDATE items SET id = ?, position = ?, is_present = 1, is_listed = 1 WHERE row_id = ?"
        self._database.execute(sql, item.id, position, row_id)
        if isinstance(item.source, str) and item.source:  # an edited text loses its result even if no run reaches it
            sql = "UPDATE items SET result_id = NULL WHERE row_id = ? AND source_digest != ?"
            self._database.execute(sql, row_id, item.source_digest)
        return row_id

    def find_row(self, job: str, item: Item) -> int | None:
        """Find an item's row by its origin, or by its id if it has none."""
        if item.origin:
            sql = "SELECT row_id FROM items INDEXED BY items_by_path WHERE job = ? AND path = ? AND record = ?"
            row = self._database.execute(sql, job, *self._get_location(job, item)).fetchone()
        else:
            sql = "SELECT row_id FROM items INDEXED BY items_by_id WHERE job = ? AND id = ? AND path IS NULL"
            row = self._database.execute(sql, job, item.id).fetchone()
        return row[0] if row else None

    def finish(self, job: str, listed_count: int, retains_file: Callable[[Path], bool]) -> int:
        """Remove the unlisted rows from the data set and count them. Retained files stay, after the listed ones."""
        removed_count = 0
        sql = "SELECT row_id, path FROM items WHERE job = ? AND is_present = 1 AND NOT is_listed ORDER BY position"
        for position, (row_id, path) in enumerate(self._database.execute(sql, job).fetchall(), listed_count):
            is_retained = path is not None and retains_file(make_absolute(path, self._roots[job]))
            sql = "UPDATE items SET is_present = ?, position = ? WHERE row_id = ?"
            self._database.execute(sql, is_retained, position, row_id)
            if not is_retained:
                removed_count += 1
        return removed_count

    def _get_location(self, job: str, item: Item) -> tuple[bytes | None, str]:
        if item.origin is None:
            return None, ""
        return make_relative(item.origin.path, self._roots[job]), item.origin.record
