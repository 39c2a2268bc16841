"""Resuming, stopping and budgets."""

import asyncio
import random
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.storage.store import format_database_uri
from data_sets import write_file
from scripted import build_completion, build_error
from support import COMMAND, create_image, parse_json_lines, run_command, start_command, wait_until, write_task_file

PRICE = "openai:scripted=1000,1000"


def get_outcomes(results):
    return [(result.to_dict(), result.steps) for result in results]


def test_twenty_kills_give_same_results_and_repeat_only_calls_in_flight(server):
    tasks, rng = write_task_file(60), random.Random(0)
    uninterrupted = cycleprompt.code(tasks, method="paper", **server.options)
    server.requests.clear()
    server.delay = 0.005
    arguments = ["code", "--tasks", tasks, "--method", "paper", "--concurrency", "4", "--out", "run", *server.flags]
    for _ in range(20):
        request_count = len(server.requests) + rng.randint(1, 25)
        with start_command(*arguments) as process:
            wait_until(lambda request_count=request_count: len(server.requests) >= request_count)
            process.kill()
    assert run_command(*arguments).returncode == 0
    assert get_outcomes(cycleprompt.load("run")) == get_outcomes(uninterrupted)
    assert 720 <= len(server.requests) <= 720 + 20 * 4


def test_ctrl_c_does_not_wait_for_calls_and_says_how_to_resume(server):
    server.delay = 600
    with start_command("code", "--tasks", write_task_file(5), "--out", "run", *server.flags) as process:
        wait_until(lambda: server.requests)
        with pytest.raises(cycleprompt.SetupError, match="Another process"):
            cycleprompt.code("x", out="run", **server.options)
        process.send_signal(signal.SIGINT)
        messages = process.communicate(timeout=10)[1]
    assert process.returncode == 130 and "same command again" in messages and "Traceback" not in messages
    assert cycleprompt.load("run") == []


@pytest.mark.sandbox
def test_full_disk_gives_clear_error_and_readable_run(server):
    Path("small").mkdir()
    script = '"$@" code --tasks tasks.jsonl --concurrency 2 --out small/run $FLAGS; '
    script += '"$@" export small/run done.jsonl; cp -r small/run .'
    write_task_file(300)
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", Path("small").resolve()]
    flags = ["--setenv", "FLAGS", " ".join(server.flags)]
    process = subprocess.run([*small_disk, *flags, "sh", "-c", script, "sh", *COMMAND], capture_output=True, text=True)
    assert "free some space" in process.stderr and "Traceback" not in process.stderr
    assert parse_json_lines(Path("done.jsonl").read_text())
    assert len(cycleprompt.code(Path("tasks.jsonl"), out="run", limit=20, **server.options)) == 20


def test_only_added_and_changed_inputs_cost_calls(server):
    options = {"method": "once", "out": "run", **server.options}
    create_image("photos/a.png"), create_image("photos/b.png", "blue")
    first = cycleprompt.caption("photos", **options)
    create_image("photos/b.png", "green"), create_image("photos/c.png", "black")
    second = cycleprompt.caption("photos", **options)
    assert len(server.requests) == 4
    assert second[0].output == first[0].output and second[1].output != first[1].output


def test_changed_settings_never_return_stale_results_but_replay_unchanged_calls(server):
    options = {"method": "paper", "out": "run", **server.options}
    cycleprompt.code(["a", "b"], cycles=1, **options)
    assert cycleprompt.code("a", cycles=2, **options).cycles == 2
    assert len(server.requests) == 9
    assert [result.id for result in cycleprompt.load("run")] == ["1"]
    cycleprompt.code("a", cycles=2, temperature=1, **options)
    assert len(server.requests) == 15


def test_failed_item_is_retried_with_new_call(server):
    server.set_responses(code_write=[build_completion("def", "length"), None])
    for status in ("failed", "ok"):
        assert cycleprompt.code(["a"], method="once", out="run", **server.options)[0].status == status


def test_max_calls_holds_with_calls_in_flight_and_the_run_resumes(server):
    server.delay = 0.02
    arguments = ["code", "--tasks", write_task_file(10), "--method", "paper", "--out", "run", *server.flags]
    process = run_command(*arguments, "--max-calls", "25")
    assert (process.returncode, len(server.requests)) == (1, 25) and "10 unfinished" in process.stderr
    assert run_command(*arguments).returncode == 0 and len(server.requests) == 120


def test_max_cost_holds_and_counts_a_timed_out_call_as_spent(server):
    server.responder = lambda request: asyncio.sleep(5) if len(server.requests) == 1 else None
    with pytest.raises(cycleprompt.RunStoppedError, match="max_cost"):
        cycleprompt.code(
            write_task_file(50),
            max_cost=3,
            price=PRICE,
            max_tokens=10,
            timeout=0.5,
            concurrency=1,
            out="run",
            **server.options,
        )
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        costs = [cost for (cost,) in database.execute("SELECT cost FROM calls")]
    assert costs[0] > costs[1] == pytest.approx(0.11) and 1.5 < sum(costs) <= 3


def test_max_cost_reserves_for_calls_in_flight(server):
    server.delay = 0.02
    with pytest.raises(cycleprompt.RunStoppedError):
        cycleprompt.code(write_task_file(50), max_cost=3, price=PRICE, max_tokens=10, **server.options)
    assert 1.5 < 0.11 * len(server.requests) <= 3


def test_max_cost_requires_price(server):
    with pytest.raises(cycleprompt.SetupError, match="`price`"):
        cycleprompt.code("a", max_cost=1, **server.options)


def test_exhausted_quota_stops_run_resumably(server):
    server.responder = lambda request: build_error(429, "insufficient_quota") if len(server.requests) > 30 else None
    options = {"method": "paper", "concurrency": 2, "out": "run", **server.options}
    with pytest.raises(cycleprompt.RunStoppedError, match="credit"):
        cycleprompt.code(write_task_file(5), **options)
    assert len(server.requests) <= 32
    server.responder = None
    assert Counter(result.status for result in cycleprompt.code(write_task_file(5), **options)) == {"ok": 5}
    assert len(server.requests) <= 62


def test_default_run_directory_is_private_and_ignored_and_resumed_items_are_printed(server):
    first, second = (run_command("code", "--tasks", write_task_file(3), "--json", *server.flags) for _ in range(2))
    (directory,) = Path(".cycleprompt").iterdir()
    assert first.stdout == second.stdout and "0 calls" in second.stderr
    assert (directory.stat().st_mode & 0o777, (directory / ".gitignore").read_text()) == (0o700, "*\n")


def test_dry_run_makes_no_call_and_limit_extrapolates_cost(server):
    arguments = ["code", "--tasks", write_task_file(10), "--method", "paper", "--price", PRICE, *server.flags]
    assert "10 items, at most 120 calls, cost about $" in run_command(*arguments, "--dry-run").stdout
    assert not server.requests and not Path(".cycleprompt").exists()
    assert "120 calls, cost $13.20" in run_command(*arguments, "--limit", "2").stderr


def test_later_format_is_refused(server):
    cycleprompt.code("a", out="run", **server.options)
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(cycleprompt.SetupError, match="Upgrade"):
        cycleprompt.load("run")


def test_out_with_only_hidden_files_changes_none_of_them(server):
    write_file("project/.git/HEAD", "ref")
    write_file("project/.gitignore", "build/\n")
    cycleprompt.code("a", out="project", **server.options)
    assert Path("project/.gitignore").read_text() == "build/\n"


def test_stopped_run_without_out_has_finished_results_on_exception(server):
    with pytest.raises(cycleprompt.RunStoppedError) as stopped:
        cycleprompt.code(["a", "b", "c"], method="once", max_calls=2, concurrency=1, **server.options)
    assert [result.id for result in stopped.value.results] == ["1", "2"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("//server/share/a b/run.sqlite", "file:////server/share/a%20b/run.sqlite?mode=ro"),
        ("C:/runs/50%?/run.sqlite", "file:///C:/runs/50%25%3F/run.sqlite?mode=ro"),
    ],
)
def test_database_uri_has_empty_authority(path, expected):
    assert format_database_uri(path, "mode=ro") == expected


def test_tasks_are_read_from_standard_input(server):
    process = run_command("code", "--tasks", "-", "--json", *server.flags, input="One.\n\nTwo.\n")
    assert [line["id"] for line in parse_json_lines(process.stdout)] == ["1", "2"]


def test_model_escape_codes_do_not_reach_terminal(server):
    server.set_responses(caption="A \x1b[2Jcat.")
    process = run_command("caption", create_image(), "--method", "once", *server.flags)
    assert "cat" in process.stdout and "\x1b" not in process.stdout + process.stderr
