"""The Batch API."""

import itertools
import logging
from contextlib import closing

import pytest

import cycleprompt
from cycleprompt.providers import openai_batch
from scripted import build_error
from scripted_batches import BatchServer
from scripted_providers import pose_as_provider
from support import run_command, start_command, wait_until, write_task_file

KEYWORDS = {"method": "paper", "cycles": 2, "price": "scripted=1000,1000"}


@pytest.fixture
def server():
    with closing(BatchServer()) as running_server:
        yield running_server


def run_batched(server, item_count=5, **keywords):
    return cycleprompt.code(write_task_file(item_count), batch=True, out="run", **KEYWORDS | server.options | keywords)


def test_batches_give_the_same_results_at_half_the_price(server):
    direct_results, results = cycleprompt.code(write_task_file(5), **KEYWORDS, **server.options), run_batched(server)
    assert [result.steps for result in results] == [result.steps for result in direct_results]
    assert results[0].usage.cost == pytest.approx(direct_results[0].usage.cost / 2)
    assert (len(server.batches), len(server.requests)) == (6, 60)


def test_batch_is_split_at_the_line_limit(server, monkeypatch):
    monkeypatch.setattr(openai_batch, "MAX_BATCH_LINES", 2)
    assert len(run_batched(server)) == 5 and len(server.batches) == 18


def test_batch_over_the_token_limit_is_split_and_sent_in_turn(server):
    server.max_queued_lines = 3
    results = run_batched(server, 10, method="once", max_calls=10)
    assert [result.calls for result in results] == [1] * 10 and len(server.requests) == 10
    assert [batch.status for batch in server.batches.values()] == ["failed"] * 2 + ["completed"] * 4


def test_single_call_over_the_token_limit_stops_the_run(server):
    server.max_queued_lines = 0
    with pytest.raises(cycleprompt.RunStoppedError, match="failed: Full"):
        run_batched(server, 2)


def test_failed_and_expired_lines_are_sent_again(server):
    line_numbers = itertools.count()
    server.should_expire = lambda line: next(line_numbers) == 2
    server.responder = lambda request: build_error(500) if len(server.requests) == 1 else None
    assert [result.calls for result in run_batched(server)] == [6] * 5 and len(server.requests) == 31


@pytest.mark.parametrize("status", [400, 500])
def test_line_that_always_fails_fails_its_item_alone(server, status):
    server.set_responses(code_compare_paper=lambda request: build_error(status) if "Add 0" in request.prompt else None)
    assert [result.status for result in run_batched(server)] == ["failed", *["ok"] * 4]


def test_rejected_field_is_left_out_of_the_next_batch(server):
    server.responder = lambda request: build_error(400, message="Unknown: seed") if "seed" in request.body else None
    assert {result.status for result in run_batched(server, method="once", seed=1)} == {"ok"}
    assert len(server.batches) == 2


def test_lost_response_to_create_does_not_send_the_batch_twice(server):
    server.on_create = lambda request: request.transport.abort() if len(server.batches) == 1 else None
    run_batched(server)
    assert len(server.batches) == 6


def kill_after_first_batch(server, arguments, is_id_known):
    server.is_paused = True
    with start_command(*arguments, "--batch") as process:
        if is_id_known:
            next(line for line in process.stderr if line.startswith("Sent a batch"))
        else:
            server.on_create = lambda request: process.kill()
            wait_until(lambda: server.batches)
        process.kill()
    server.is_paused, server.on_create = False, lambda request: None


@pytest.mark.parametrize("is_id_known", [True, False])
def test_crash_does_not_pay_for_a_batch_twice(server, is_id_known):
    arguments = ["code", "--tasks", write_task_file(5), "--method", "paper", "--cycles", "2", "--out", "run"]
    kill_after_first_batch(server, [*arguments, *server.flags], is_id_known)
    with pytest.raises(cycleprompt.SetupError, match="pending batch"):
        cycleprompt.code(write_task_file(5), out="run", **KEYWORDS, **server.options)
    completed = run_command(*arguments, *server.flags, "--batch")
    assert completed.returncode == 0 and "up to 6 batches" in completed.stderr
    assert (len(server.batches), len(server.requests)) == (6, 30)


def test_calls_are_queued_again_when_the_output_file_was_deleted(server, caplog):
    arguments = ["code", "--tasks", write_task_file(5), "--method", "once", "--out", "run", *server.flags]
    kill_after_first_batch(server, arguments, is_id_known=True)
    server.batches["batch-0"].status, server.batches["batch-0"].output_file_id = "completed", "file-deleted"
    assert [result.status for result in run_batched(server, method="once")] == ["ok"] * 5
    assert "deleted the output of batch batch-0" in caplog.text


def test_call_limit_holds_and_the_run_resumes(server):
    with pytest.raises(cycleprompt.RunStoppedError, match="max_calls"):
        run_batched(server, max_calls=7)
    assert len(server.requests) == 7
    assert len(run_batched(server)) == 5 and len(server.requests) == 30


@pytest.mark.parametrize(("max_cost", "is_split"), [(0.3, False), (0.1, True)])
def test_cost_cap_splits_a_batch_only_with_notice(server, monkeypatch, caplog, max_cost, is_split):
    keywords = pose_as_provider(server, monkeypatch, "openai:gpt-4o") | {"base_url": None}
    with caplog.at_level(logging.INFO, "cycleprompt"):
        assert len(run_batched(server, 20, method="once", max_cost=max_cost, **keywords)) == 20
    assert (len(server.batches) > 1, "need at least 3 batches" in caplog.text) == (is_split, is_split)
