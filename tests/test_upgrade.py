"""Runs that release 0.1.0 stored, in tests/fixtures/format_1."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from openai.types import Batch

import cycleprompt
from cycleprompt.storage import store
from cycleprompt.storage.migrations import registry
from cycleprompt.testing import FakeModel
from scripted_batches import BatchServer
from support import ROOT, create_image, parse_json_lines

STORED_ROOT = "/data/project"
STORED_URL = "http://127.0.0.1:18471/v1"
# With no calls allowed, a rerun succeeds only if it needs none.
STORED_OPTIONS = {"model": "openai:scripted", "base_url": STORED_URL, "max_calls": 0}


def restore_run(name, **replacements):
    """Create runs/NAME in the working directory, beside the inputs from which it was made."""
    shutil.copytree(ROOT / "tests/fixtures/format_1", ".", dirs_exist_ok=True)
    sql, root = Path(f"runs/{name}/run.sql").read_text(), str(Path.cwd())
    for old, new in {
        STORED_ROOT: root,
        STORED_ROOT.encode().hex().upper(): root.encode().hex(),
        **replacements,
    }.items():
        sql = sql.replace(old, new)
    with closing(sqlite3.connect(f"runs/{name}/run.sqlite")) as connection:
        connection.executescript(sql)
    return Path("runs", name)


def query_run(run, sql):
    with closing(sqlite3.connect(run / "run.sqlite")) as connection, connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize(("name", "job"), [("captions", "main"), ("code", "main"), ("evaluation", "cycle")])
def test_stored_run_opens_whole_exports_and_reports_without_being_changed(name, job):
    run = restore_run(name)
    rows = query_run(run, f"SELECT result, steps FROM items WHERE job = '{job}' ORDER BY position")
    original_bytes, results = (run / "run.sqlite").read_bytes(), cycleprompt.load(run, job)
    assert len(results) == len(rows) >= 2
    for result, (stored, steps) in zip(results, ([*map(json.loads, row)] for row in rows), strict=True):
        for field in ("id", "status", "output", "consistent", "score", "stop", "cycles", "chosen", "seconds"):
            assert getattr(result, field) == stored[field]
        assert vars(result.usage) == stored["usage"] and [vars(step) for step in result.steps] == steps
        assert result.to_dict().get("path") == stored["details"].get("path")
    cycleprompt.export(run, "out.jsonl", method=job)
    assert [row["output"] for row in parse_json_lines(Path("out.jsonl").read_text())] == [
        result.output for result in results
    ]
    assert results[0].id in cycleprompt.write_report(run).read_text()
    assert (run / "run.sqlite").read_bytes() == original_bytes


def test_finished_captions_make_no_call_after_upgrade_and_move():
    run = restore_run("captions")
    expected = [result.output for result in cycleprompt.load(run)]
    Path("photos").rename("moved")
    for _ in range(2):
        results = cycleprompt.caption("moved", out=run, cycles=2, sidecar=True, **STORED_OPTIONS)
        assert [result.output for result in results] == expected
    assert [(result.origin.path.exists(), result.provenance) for result in cycleprompt.load(run)] == [
        (True, "model")
    ] * 3
    assert query_run(run, "SELECT count(*) FROM calls") == [(18,)]


def test_image_that_changed_since_format_1_is_processed_again():
    run = restore_run("captions")
    create_image("photos/b.png", "yellow")
    with pytest.raises(cycleprompt.RunStoppedError, match="max_calls"):
        cycleprompt.caption("photos", out=run, cycles=2, **STORED_OPTIONS)
    assert [result.id for result in cycleprompt.load(run)] == ["photos/a.png", "photos/sub/c.png"]


def test_finished_code_makes_no_call():
    run = restore_run("code")
    expected = cycleprompt.load(run)
    assert cycleprompt.code(Path("tasks.jsonl"), out=run, cycles=2, **STORED_OPTIONS) == expected


@pytest.mark.sandbox
def test_finished_evaluation_makes_no_call():
    run = restore_run("evaluation")
    expected = json.loads((run / "results.json").read_text())["rows"]
    rows = cycleprompt.evaluate("humaneval", "HumanEval.jsonl", out=run, cycles=1, **STORED_OPTIONS)
    assert [(row["method"], row["accuracy"], row["calls"]) for row in rows] == [
        (row["method"], row["accuracy"], row["calls"]) for row in expected
    ]


def test_unfinished_item_replays_format_1_call():
    run = restore_run("code")
    first_outputs = [result.steps[0].output for result in cycleprompt.load(run)]
    query_run(run, "DELETE FROM items")
    [(prompt,)] = query_run(run, "SELECT prompt FROM calls WHERE step = 'code_write' AND item = 't0' LIMIT 1")
    Path("prompts").mkdir()
    Path("prompts/code_write.j2").write_text(prompt.replace("Add 0 to a number.", "{{ task }}"))
    results = cycleprompt.code(Path("tasks.jsonl"), out=run, method="once", prompts="prompts", **STORED_OPTIONS)
    assert [result.steps[0].output for result in results] == first_outputs


def test_pending_batch_is_collected_and_recorded():
    with closing(BatchServer()) as server:
        run = restore_run("batch", **{STORED_URL: server.url})
        service = json.loads(Path("batch_service.json").read_text())
        batch = server.batches["batch-0"] = Batch(**service["batch"])
        server.files[batch.input_file_id] = service["input"].encode()
        server.responder = lambda request: "x = 1"
        with pytest.raises(cycleprompt.SetupError, match="pending batch"):
            cycleprompt.code(Path("tasks.jsonl"), out=run, method="once", **server.options)
        results = cycleprompt.code(Path("tasks.jsonl"), out=run, method="once", batch=True, **server.options)
    stored_keys = {line["custom_id"] for line in parse_json_lines(service["input"])}
    recorded = dict(query_run(run, "SELECT key, json_extract(response, '$.text') FROM calls"))
    assert [recorded[key] for key in stored_keys] == ["x = 1"] * 2
    assert [result.status for result in results] == ["ok"] * 2 and query_run(run, "SELECT * FROM batches") == []


def test_oldest_stored_run_opens():
    Path("run").mkdir()
    with closing(sqlite3.connect("run/run.sqlite")) as connection:
        connection.executescript((ROOT / "tests/fixtures/format_1.sql").read_text() + "PRAGMA user_version = 1;")
        [(stored,)] = connection.execute("SELECT result FROM items")
    assert [result.output for result in cycleprompt.load("run")] == [json.loads(stored)["output"]]


def test_failed_migration_leaves_format_1_intact(monkeypatch):
    run, migrate_format_1 = restore_run("code"), registry.MIGRATIONS[1]

    def fail_after_migration(connection):
        migrate_format_1(connection)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch, pytest.raises(cycleprompt.SetupError, match="disk is full"):
        patch.setitem(registry.MIGRATIONS, 1, fail_after_migration)
        store.Store.open_for_writing(run)
    assert query_run(run, "PRAGMA user_version") == [(1,)] and len(cycleprompt.load(run)) == 2


def test_finished_item_survives_change_of_built_in_prompt_and_default_model(monkeypatch):
    model = FakeModel("x = 1")

    async def create_model(*arguments):
        return model

    monkeypatch.setattr("cycleprompt.execution.resources.create_model", create_model)
    cycleprompt.code("Set x.", method="once", out="run")
    monkeypatch.setattr("cycleprompt.pipelines.base.DEFAULT_TEXT_MODEL", "local:newer")
    monkeypatch.setattr("cycleprompt.prompts.templates.read_templates", lambda _: {"code_write": "Newer: {{ task }}"})
    cycleprompt.code("Set x.", method="once", out="run")
    assert len(model.requests) == 1
    cycleprompt.code("Set x.", method="once", out="run", redo=True)
    assert model.requests[1].prompt == "Newer: Set x."
