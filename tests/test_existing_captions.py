"""Runs that score or improve the captions in the user's files."""

import json
import os
from pathlib import Path

import pyarrow.parquet

import cycleprompt
from cycleprompt.storage.edits import ItemState
from cycleprompt.testing import FakeModel
from data_sets import caption_images, load_outputs, save_review, write_file, write_images, write_parquet
from responses.caption import get_claims

FALSE_CAPTION, TRUE_CAPTION = "A blue circle.", "A red square."


def check_claims(request):
    scores = [0 if "blue" in claim else 100 for claim in get_claims(request)]
    return json.dumps({"scores": scores, "corrections": [], "missing": [] if all(scores) else [TRUE_CAPTION]})


def run_function(function, sources="photos", **options):
    """Return the number of calls."""
    model = FakeModel({"claims_check": check_claims}, default=TRUE_CAPTION)
    function(sources, model=model, out="run", **options)
    return len(model.requests)


def improve_captions(sources="photos", **options):
    return run_function(cycleprompt.caption, sources, improve=True, **options)


def write_data_set():
    write_images("photos/a.png")
    return write_file("photos/a.txt", FALSE_CAPTION)


def test_improve_replaces_sidecar_only_with_overwrite_and_pays_once(caplog):
    sidecar = write_data_set()
    assert improve_captions(sidecar=True) > 0
    assert sidecar.read_text() == FALSE_CAPTION and "`overwrite`" in caplog.text
    assert load_outputs() == [("a.png", TRUE_CAPTION, "model")]
    for _ in range(2):
        assert improve_captions(sidecar=True, overwrite=True) == 0
        assert sidecar.read_text().strip() == TRUE_CAPTION
    os.rename("photos", "moved")
    assert improve_captions("moved", sidecar=True, overwrite=True) == 0


def test_edit_of_improved_caption_survives_same_command():
    sidecar = write_data_set()
    improve_captions(sidecar=True, overwrite=True)
    sidecar.write_text("A blue tint.")
    assert improve_captions(sidecar=True, overwrite=True) == 0
    assert (sidecar.read_text(), load_outputs()) == ("A blue tint.", [("a.png", "A blue tint.", "user")])


def test_improve_takes_caption_that_earlier_command_skipped():
    write_data_set()
    assert caption_images(sidecar=True) == []
    assert improve_captions(sidecar=True, overwrite=True) > 0
    assert Path("photos/a.txt").read_text().strip() == TRUE_CAPTION


def test_exported_metadata_is_not_improved_again():
    write_images("photos/a.png", "photos/b.png")
    write_file("photos/metadata.jsonl", json.dumps({"file_name": "a.png", "text": FALSE_CAPTION}))
    improve_captions()
    cycleprompt.export("run", "photos/metadata.jsonl", overwrite=True)
    assert improve_captions() == 0


def test_review_of_improved_caption_reaches_sidecar_and_undo_restores_original():
    sidecar = write_data_set()
    improve_captions()
    save_review("a.png", ItemState(TRUE_CAPTION, "model", "accepted"))
    assert sidecar.read_text().strip() == TRUE_CAPTION
    save_review("a.png", None)
    assert sidecar.read_text().strip() == FALSE_CAPTION
    assert improve_captions() == 0


def test_score_follows_edits_on_disk_and_in_review():
    sidecar = write_data_set()
    run_function(cycleprompt.score)
    (result,) = cycleprompt.load("run")
    assert (result.score, result.provenance, sidecar.read_text()) == (0, "user", FALSE_CAPTION)
    save_review("a.png", ItemState("A red shape.", "review", "accepted"))
    assert sidecar.read_text().strip() == "A red shape."
    sidecar.write_text(TRUE_CAPTION)
    assert [(result.output, result.score) for result in cycleprompt.load("run")] == [(TRUE_CAPTION, None)]
    assert run_function(cycleprompt.score) == 1
    assert [(result.output, result.score) for result in cycleprompt.load("run")] == [(TRUE_CAPTION, 1)]


def test_review_creates_no_sidecar_for_caption_from_table():
    write_images("photos/a.png")
    run_function(cycleprompt.score, captions=write_file("c.csv", f"file_name,text\na.png,{FALSE_CAPTION}"))
    save_review("a.png", ItemState(TRUE_CAPTION, "review", "accepted"))
    assert os.listdir("photos") == ["a.png"]
    assert run_function(cycleprompt.score, captions="c.csv") == 1
    assert cycleprompt.load("run")[0].score == 1


def test_scored_parquet_exports_filtered_by_score_under_named_column():
    path = write_parquet("d.parquet", [0, 1], alt=[FALSE_CAPTION, TRUE_CAPTION], text=["x", "y"])
    run_function(cycleprompt.score, path, field="alt")
    cycleprompt.export("run", "good.parquet", min_score=0.5)
    (row,) = pyarrow.parquet.read_table("good.parquet").to_pylist()
    assert (row["alt"], row["text"], row["caption_score"], row["caption_provenance"]) == (TRUE_CAPTION, "y", 1, "user")
