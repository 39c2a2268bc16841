"""Converts format 1 to format 2."""

import json
import os
import sqlite3
from pathlib import Path
from typing import Any

from cycleprompt.storage.jobs import make_relative
from cycleprompt.storage.keys import compute_settings_digest

_TABLES = ("jobs", "items", "calls", "sidecars", "replaced", "queue", "waves", "documents")
_PIPELINE_NAMES = {"run": "custom", "score": "scorer"}
_RESULT_AFFECTING_SETTINGS = """model base_url backward_model backward_base_url discriminator_model
    discriminator_base_url image_model image_base_url reader reader_base_url method cycles control_calls temperature
    max_tokens seed backward words instruction prefix token_limit tokenizer drift run_examples"""
_DEFAULTS = {"method": "cycle", "cycles": 4, "instruction": "", "prefix": "", "drift": False, "run_examples": False}
_RESPONSE_FIELDS = {"cut": "truncated", "picture": "image"}
_CALL_FIELDS = {"step": "prompt_name", "image": "images", "worst": "max_cost"}


def migrate_format_1(connection: sqlite3.Connection) -> None:
    connection.execute("DROP INDEX calls_by_key")
    for table in _TABLES:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    # The migration that introduces format 3 must first freeze a copy of this schema here.
    for statement in (Path(__file__).parent.parent / "schema.sql").read_text().split(";\n"):
        connection.execute(statement)
    connection.create_function("convert_response", 1, lambda text: text and _rename_fields(text, _RESPONSE_FIELDS))
    connection.create_function("convert_call", 1, lambda text: _rename_fields(text, _CALL_FIELDS))
    for statement in (
        """INSERT INTO calls SELECT key, job, item, role, model, step, prompt, image, convert_response(reply), error,
        input_tokens, output_tokens, cost, seconds, share, at FROM old_calls ORDER BY rowid""",
        "INSERT INTO queued_calls SELECT key, model, wave, convert_call(ticket), body FROM old_queue ORDER BY rowid",
        "INSERT INTO batches SELECT * FROM old_waves",
        "INSERT INTO replaced SELECT * FROM old_replaced",
        "INSERT INTO documents SELECT * FROM old_documents",
    ):
        connection.execute(statement)
    for job in connection.execute("SELECT * FROM old_jobs ORDER BY rowid").fetchall():
        _migrate_job(connection, *job)
    _migrate_sidecars(connection)
    for table in _TABLES:
        connection.execute(f"DROP TABLE old_{table}")


def _rename_fields(text: str, new_names: dict[str, str]) -> str:
    return json.dumps({new_names.get(name, name): value for name, value in json.loads(text).items()})


def _migrate_job(
    connection: sqlite3.Connection, name: str, kind: str, digest: str, settings_json: str, roles: str
) -> None:
    pipeline, root = _PIPELINE_NAMES.get(kind, kind), _find_root(connection, name)
    connection.execute(
        """INSERT INTO jobs (name, pipeline, is_scorer, settings, roles, root, format_1_digest)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        (name, pipeline, kind == "score", settings_json, roles, root and os.fsencode(root), digest),
    )
    settings_digest = _convert_settings_digest(pipeline, json.loads(settings_json)) or digest
    rows = connection.execute(
        "SELECT id, position, job_digest, fingerprint, result, steps FROM old_items WHERE job = ? ORDER BY rowid",
        [name],
    )
    for item_id, position, job_digest, fingerprint, result_json, steps in rows:
        result, is_current = json.loads(result_json), job_digest == digest
        del result["id"]
        absolute_path = result["details"].pop("path", None)
        path = absolute_path and make_relative(Path(absolute_path), root)
        key = (name, fingerprint, settings_digest if is_current else job_digest)
        content = (result["status"], result["consistent"], result["score"], json.dumps(result), steps)
        result_id = connection.execute(
            "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", key + content
        ).lastrowid
        if is_current:
            # An image that was once named by another path has two rows, of which the later one counts.
            connection.execute("DELETE FROM items WHERE job = ? AND path = ?", (name, path))
            connection.execute(
                """INSERT INTO items (job, id, position, is_present, is_listed, path, result_id)
                VALUES (?, ?, ?, 1, 1, ?, ?)""",
                (name, item_id, position, path, result_id),
            )


def _migrate_sidecars(connection: sqlite3.Connection) -> None:
    """Only the main job of a caption run wrote sidecars."""
    job, root = connection.execute("SELECT name, root FROM jobs").fetchone() or (None, None)
    for sidecar, image, digest in connection.execute("SELECT * FROM old_sidecars ORDER BY rowid").fetchall():
        sidecar_path, image_path = Path(os.fsdecode(sidecar)), Path(os.fsdecode(image))
        stored_path = make_relative(image_path, root and Path(os.fsdecode(root)))
        connection.execute(
            "INSERT INTO sidecars VALUES ((SELECT row_id FROM items WHERE job = ? AND path = ?), NULL, ?, ?, 'model')",
            (job, stored_path, os.fsencode(sidecar_path.name), digest),
        )
        prefix = image_path.name if sidecar_path.name.startswith(f"{image_path.name}.") else image_path.stem
        connection.execute("UPDATE jobs SET sidecar_suffix = ?", [sidecar_path.name.removeprefix(prefix)])


def _find_root(connection: sqlite3.Connection, job: str) -> Path | None:
    rows = connection.execute("SELECT result FROM old_items WHERE job = ?", [job])
    paths = (json.loads(result)["details"].get("path") for (result,) in rows)
    directories = {os.path.dirname(path) for path in paths if path}
    is_on_one_drive = len({Path(directory).drive for directory in directories}) == 1
    return Path(os.path.commonpath(list(directories))) if is_on_one_drive else None


def _convert_settings_digest(pipeline: str, settings: dict[str, Any]) -> str | None:
    """Format 1 did not store the user's own prompts, so such a job runs again, on its recorded calls."""
    if pipeline == "custom" or settings["prompts"]:
        return None
    values = {name: settings[name] for name in _RESULT_AFFECTING_SETTINGS.split()}
    return compute_settings_digest(
        pipeline, {name: value for name, value in values.items() if value != _DEFAULTS.get(name)}
    )
