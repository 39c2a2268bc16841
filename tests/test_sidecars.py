"""Sidecars, and the precedence of the user's text."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.storage.edits import ItemState
from data_sets import (
    caption_images,
    create_image_bytes,
    format_caption,
    load_outputs,
    save_review,
    write_file,
    write_images,
    write_parquet,
)
from support import COMMAND


def read_sidecars(directory="photos"):
    return {path.name: path.read_text().strip() for path in Path(directory).glob("*.txt")}


def list_replaced_contents():
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        return [content for (content,) in database.execute("SELECT content FROM replaced")]


def test_images_with_same_stem_get_separate_sidecars():
    write_images("photos/a.jpg", "photos/a.png", "photos/b.png")
    caption_images(sidecar=True)
    write_images("photos/b.jpg", first_seed=3)
    caption_images(sidecar=True)
    names = ("a.jpg.txt", "a.png.txt", "b.txt", "b.jpg.txt")
    assert read_sidecars() == {name: format_caption(seed) for seed, name in enumerate(names)}


def test_extensions_that_differ_in_case_get_separate_sidecars():
    write_images("photos/a.PNG", "photos/a.png")
    caption_images(sidecar=True)
    assert read_sidecars() == {"a.PNG.txt": format_caption(0), "a.png.txt": format_caption(1)}


def test_user_sidecars_cost_no_call_and_are_loaded_with_provenance():
    write_images("photos/a.png", "photos/b.png", "photos/c.png")
    write_file("photos/a.txt", "Mine.")
    assert caption_images(sidecar=True) == [1, 2]
    write_file("photos/b.txt", "Edited.\r\n")
    expected = [("a.png", "Mine.", "user"), ("b.png", "Edited.", "user")]
    assert load_outputs()[:2] == expected  # before any rerun
    assert caption_images(sidecar=True, version=1) == [2]
    assert load_outputs() == [*expected, ("c.png", format_caption(2, 1), "model")]
    assert Path("photos/b.txt").read_bytes() == b"Edited.\r\n"


def test_rerun_without_sidecar_option_imports_edits_and_writes_nothing():
    write_images("photos/a.png", "photos/b.png")
    caption_images(sidecar=True)
    write_file("photos/a.txt", "Edited.")
    assert caption_images(version=1) == [1]
    assert read_sidecars() == {"a.txt": "Edited.", "b.txt": format_caption(1)}
    assert [output for _, output, _ in load_outputs()] == ["Edited.", format_caption(1, 1)]


def test_run_without_sidecars_ignores_them():
    write_images("photos/a.png")
    write_file("photos/a.txt", "Mine.")
    assert caption_images() == [0]
    assert load_outputs() == [("a.png", format_caption(0), "model")]


@pytest.mark.parametrize("content", ["", " \n", "\ufeff"])
def test_empty_sidecar_is_captioned(content):
    write_images("photos/a.png")
    write_file("photos/a.txt", content)
    caption_images(sidecar=True)
    assert read_sidecars() == {"a.txt": format_caption(0)}


def test_deleting_edited_sidecar_restores_model_caption():
    write_images("photos/a.png")
    write_file("photos/a.txt", "Mine.")
    caption_images(sidecar=True)
    os.remove("photos/a.txt")
    assert caption_images(sidecar=True) == [0]
    assert load_outputs() == [("a.png", read_sidecars()["a.txt"], "model")]


def test_copying_another_caption_counts_as_edit():
    write_images("photos/a.png", "photos/b.png")
    caption_images(sidecar=True)
    shutil.copy("photos/a.txt", "photos/b.txt")
    caption_images(sidecar=True)
    assert load_outputs()[1] == ("b.png", format_caption(0), "user")


def test_changed_image_is_captioned_again_unless_sidecar_is_users():
    write_images("photos/a.png", "photos/b.png")
    write_file("photos/b.txt", "Mine.")
    caption_images(sidecar=True)
    write_images("photos/a.png", "photos/b.png", first_seed=5)
    assert caption_images(sidecar=True) == [5]
    assert read_sidecars() == {"a.txt": format_caption(5), "b.txt": "Mine."}
    assert load_outputs()[1] == ("b.png", "Mine.", "user")


def test_edit_follows_image_renamed_without_its_sidecar():
    write_images("photos/a.png")
    caption_images(sidecar=True)
    write_file("photos/a.txt", "Edited.")
    os.rename("photos/a.png", "photos/z.png")
    assert caption_images(sidecar=True) == []
    assert (load_outputs(), read_sidecars()["z.txt"]) == ([("z.png", "Edited.", "user")], "Edited.")


def test_overwrite_replaces_file_edits_but_not_review_edits():
    write_images("photos/a.png", "photos/b.png")
    write_file("photos/a.caption", "Mine.")
    caption_images(sidecar="caption")
    save_review("b.png", ItemState("Reviewed.", "review", "accepted"))
    assert caption_images(sidecar="caption", overwrite=True) == [0]
    assert load_outputs() == [("a.png", format_caption(0), "model"), ("b.png", "Reviewed.", "review")]
    assert Path("photos/a.caption").read_text() == format_caption(0) + "\n"
    assert list_replaced_contents() == [b"Mine."]


def test_undecodable_sidecar_fails_its_item_without_call_or_change():
    write_images("photos/a.png", "photos/b.png")
    path = write_file("photos/a.txt", "Un café.".encode("cp1252"))
    assert caption_images(sidecar=True) == [1]
    assert "a.txt is not UTF-8" in cycleprompt.load("run")[0].error
    assert path.read_text("cp1252") == "Un café."
    assert caption_images(sidecar=True, overwrite=True) == [0]
    assert (path.read_text().strip(), list_replaced_contents()) == (format_caption(0), ["Un café.".encode("cp1252")])


def test_rejection_removes_sidecar_until_undone():
    write_images("photos/a.png")
    caption_images(sidecar=True)
    save_review("a.png", ItemState(decision="rejected"))
    caption_images(sidecar=True)
    assert read_sidecars() == {}
    save_review("a.png", None)
    assert read_sidecars() == {"a.txt": format_caption(0)}


def test_accepted_caption_survives_new_settings():
    write_images("photos/a.png")
    caption_images(sidecar=True)
    save_review("a.png", ItemState(format_caption(0), "model", "accepted"))
    assert caption_images(sidecar=True, version=1) == []
    assert read_sidecars() == {"a.txt": format_caption(0)}


def test_review_edits_follow_swapped_images():
    write_images("photos/a.png", "photos/b.png")
    caption_images(sidecar=True, concurrency=1)
    save_review("a.png", ItemState("First.", "review", "accepted"))
    save_review("b.png", ItemState("Second.", "review", "accepted"))
    write_file("photos/a.png", create_image_bytes(1))
    write_file("photos/b.png", create_image_bytes(0))
    assert caption_images(sidecar=True, concurrency=1) == []
    assert read_sidecars() == {"a.txt": "Second.", "b.txt": "First."}


def test_sidecar_option_is_refused_for_parquet():
    with pytest.raises(cycleprompt.SetupError, match="needs image files"):
        caption_images(write_parquet("d.parquet", [0]), sidecar=True)


@pytest.mark.sandbox
def test_read_only_directory_is_refused_before_first_call(server):
    write_images("photos/a.png", "photos/sub/b.png")
    mount = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", *[os.path.abspath("photos/sub")] * 2]
    arguments = [*mount, *COMMAND, "caption", "photos", "--sidecar", *server.flags]
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert (process.returncode, server.requests) == (2, []) and "Cannot write sidecars in" in process.stderr
