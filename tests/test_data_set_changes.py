"""A run follows its data set through moves, renames, additions and deletions."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.cli.run_directory import get_default_run_directory
from cycleprompt.execution import source_budget
from cycleprompt.readers.registry import create_image_reader
from cycleprompt.testing import FakeModel
from data_sets import caption_images, format_caption, load_outputs, write_file, write_images, write_parquet
from support import run_command, write_task_file


def caption_without_out(*names, **options):
    paths = [Path(name) for name in names]
    directory = get_default_run_directory("caption", paths, create_image_reader(paths))
    return caption_images(paths, out=directory, **options)


def test_command_pays_only_for_new_image_after_glob_grows(server):
    paths = write_images("photos/a.png", "photos/b.png")
    run_command("caption", paths[0], "--method", "once", *server.flags)
    process = run_command("caption", *paths, "--method", "once", *server.flags)
    assert (process.returncode, len(server.requests), len(os.listdir(".cycleprompt"))) == (0, 2, 1)


def test_default_run_is_found_from_other_working_directories(monkeypatch):
    write_images("photos/a.png", "photos/sub/b.png")
    monkeypatch.chdir("photos")
    assert caption_without_out("sub") == [1]
    assert caption_without_out(".") == [0]
    monkeypatch.chdir("sub")
    assert caption_without_out(".") == []
    monkeypatch.chdir("../..")
    assert caption_without_out("photos") == []


def test_default_run_is_found_after_directory_moves_and_files_are_renamed():
    write_images("photos/a.png", "photos/b.png")
    caption_without_out("photos")
    os.rename("photos", "moved")
    write_images("moved/c.png", first_seed=2)
    assert caption_without_out("moved") == [2]
    os.mkdir("other")
    for path in Path("moved").iterdir():
        path.rename(f"other/new-{path.name}")
    assert caption_without_out("other") == []


def test_unrelated_data_sets_get_separate_default_runs():
    write_images("one/a.png", "one/b.png")
    write_images("two/a.png")
    assert [caption_without_out(name) for name in ("one/a.png", "one/b.png", "two")] == [[0], [1], [0]]
    assert len(os.listdir(".cycleprompt")) == 3


def test_renamed_project_keeps_results_and_sidecar_ownership(monkeypatch, tmp_path):
    write_images(*(f"project/photos/{index}.png" for index in range(4)))
    caption_images("project/photos", out="project/run", sidecar=True)
    os.rename("project", "renamed")
    monkeypatch.chdir("renamed")
    assert cycleprompt.export("run", "before.parquet") == 4
    write_images("photos/4.png", first_seed=4)
    assert caption_images(sidecar=True) == [4]
    assert cycleprompt.export("run", "photos/metadata.jsonl") == 5
    assert caption_images(sidecar=True, version=1) == [0, 1, 2, 3, 4]


def test_deleted_renamed_and_respelled_images_are_exported_once():
    write_images("photos/a.png", "photos/b.png", "photos/c.png")
    caption_images()
    os.remove("photos/a.png")
    os.rename("photos/b.png", "photos/z.png")
    assert caption_images(Path("photos").resolve()) == []
    assert load_outputs() == [("c.png", format_caption(2), "model"), ("z.png", format_caption(1), "model")]


def test_naming_one_image_retains_others_and_exclude_removes_them():
    write_images("photos/a.png", "photos/b.png")
    caption_images()
    caption_images("photos/b.png", version=1)
    assert sorted(output for _, output, _ in load_outputs()) == [format_caption(0), format_caption(1, 1)]
    caption_images(exclude=["a.png"])
    assert load_outputs() == [("b.png", format_caption(1), "model")]


def test_reordered_parquet_rows_cost_no_call():
    caption_images(write_parquet("d.parquet", [0, 1, 2]))
    assert caption_images(write_parquet("d.parquet", [2, 3])) == [3]
    assert [output for _, output, _ in load_outputs()] == [format_caption(2), format_caption(3)]


def test_edited_task_file_leaves_no_stale_result(server):
    cycleprompt.code(write_task_file(3), method="once", out="run", **server.options)
    tasks = write_file("tasks.jsonl", '{"id": "x", "prompt": "Add 2 to a number."}\n{"id": "t0", "prompt": "New."}')
    cycleprompt.code(tasks, method="once", out="run", **server.options)
    assert [(result.id, result.source) for result in cycleprompt.load("run")] == [
        ("x", "Add 2 to a number."),
        ("t0", "New."),
    ]
    assert len(server.requests) == 4


def test_result_stays_until_newer_one_replaces_it():
    write_images("photos/a.png", "photos/b.png", "photos/c.png")
    caption_images()
    with pytest.raises(cycleprompt.SetupError):
        caption_images(model=FakeModel(cycleprompt.SetupError("401"), model_id="mistyped"))
    caption_images(model=FakeModel(cycleprompt.ItemError("400"), model_id="failing"))
    caption_images(version=1, limit=1)
    assert [output for _, output, _ in load_outputs()] == [format_caption(0, 1), format_caption(1), format_caption(2)]


@pytest.mark.parametrize("options", [{"limit": 1}, {"max_calls": 0, "concurrency": 1}])
def test_renamed_images_keep_results_through_incomplete_run(options):
    write_images("photos/old/a.png", "photos/old/b.png", "photos/old/c.png")
    caption_images()
    os.rename("photos/old", "photos/new")
    with suppress(cycleprompt.RunStoppedError):
        caption_images(version=1, **options)
    assert [output for _, output, _ in load_outputs()][1:] == [format_caption(1), format_caption(2)]


def test_large_files_lower_concurrency(monkeypatch):
    paths = write_images(*(f"photos/{index}.png" for index in range(6)))
    monkeypatch.setattr(source_budget, "MAX_SOURCE_BYTES", 2 * max(path.stat().st_size for path in paths))
    active, active_counts = [], []

    async def respond(request):
        active.append(request)
        active_counts.append(len(active))
        await asyncio.sleep(0.1)
        active.pop()
        return "A red square."

    caption_images(model=FakeModel(respond))
    assert len(active_counts) == 6 and max(active_counts) <= 2


def test_other_pipeline_is_refused_and_changes_nothing(server):
    write_images("photos/a.png")
    caption_images()
    write_file("m.py", 'def f():\n    """Return 1."""\n    return 1\n')
    with pytest.raises(cycleprompt.SetupError, match="holds a caption run"):
        cycleprompt.check("m.py", out="run", **server.options)
    assert load_outputs() == [("a.png", format_caption(0), "model")]


@pytest.mark.parametrize("out", ["run", None])
def test_identical_images_in_flight_share_calls(server, out):
    server.delay = 0.05
    (path,) = write_images("photos/0.png")
    for index in range(1, 6):
        shutil.copy(path, f"photos/{index}.png")
    results = cycleprompt.caption("photos", method="once", out=out, **server.options)
    assert (len({result.id for result in results}), len(server.requests)) == (6, 1)
