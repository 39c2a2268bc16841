"""Applies migrations in order. To change the format, add one here and store a run of the old format in the tests."""

import sqlite3
from collections.abc import Callable

from cycleprompt.storage.migrations.format_1 import migrate_format_1

# Each function converts the format that is its key to the next one.
MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: migrate_format_1}
FORMAT = max(MIGRATIONS) + 1


def migrate(connection: sqlite3.Connection) -> None:
    """Convert a database to `FORMAT`. Each migration is one transaction, so an interrupted one changes nothing."""
    for version in range(connection.execute("PRAGMA user_version").fetchone()[0], FORMAT):
        connection.execute("BEGIN IMMEDIATE")
        try:
            MIGRATIONS[version](connection)
            connection.execute(f"PRAGMA user_version = {version + 1}")
            connection.execute("COMMIT")
        finally:
            connection.rollback()
