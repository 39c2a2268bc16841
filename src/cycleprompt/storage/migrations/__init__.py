"""Migrations between run formats."""

from cycleprompt.storage.migrations.registry import FORMAT, migrate

__all__ = ["FORMAT", "migrate"]
