"""Export formats, loaded by the packages that users train with."""

import csv
import json
import os
import re
from pathlib import Path

import pyarrow.parquet
import pytest

import cycleprompt
from cycleprompt.storage.edits import ItemState
from cycleprompt.testing import FakeModel
from cycleprompt.writers import parquet as parquet_writer
from cycleprompt.writers import webdataset as webdataset_writer
from cycleprompt.writers.export import Selection, write_export
from data_sets import (
    caption_images,
    create_image_bytes,
    create_shard_members,
    format_caption,
    save_review,
    write_file,
    write_images,
    write_parquet,
    write_shard,
)
from responses import format_verdict
from support import STUB, evaluate_expression, parse_json_lines, run_command


@pytest.fixture
def load_export(monkeypatch, tmp_path):
    """Return a function that exports the run, and loads the file with the call that the command prints."""
    import datasets
    import webdataset

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def export_and_load(name):
        summary = write_export(Path("run"), Path(name), None, Selection(), overwrite=True)
        return eval(summary.usage_hint, {"datasets": datasets, "webdataset": webdataset})

    return export_and_load


def test_parquet_export_keeps_bytes_columns_and_features(load_export):
    import datasets

    features = datasets.Features(
        photo=datasets.Image(),
        caption=datasets.Value("string"),
        label=datasets.ClassLabel(names=["cat", "dog"]),
        boxes=datasets.List(datasets.List(datasets.Value("float32"))),
    )
    rows = [
        {"photo": {"bytes": create_image_bytes(seed, "JPEG"), "path": None}, "caption": f"Old {seed}."}
        | {"label": seed % 2, "boxes": [[seed, 0.5]]}
        for seed in range(70)
    ]
    datasets.Dataset.from_list(rows, features=features).to_parquet("in.parquet")
    caption_images("in.parquet")
    loaded = load_export("out.parquet")
    assert {name: loaded.features[name] for name in features} == features
    assert loaded[69]["photo"].size == (21, 17)
    added = {"caption_score": None, "caption_provenance": "model"}
    assert loaded.cast_column("photo", datasets.Image(decode=False)).to_list() == [
        row | {"caption": format_caption(seed), "original_caption": row["caption"]} | added
        for seed, row in enumerate(rows)
    ]


def test_parquet_export_unifies_columns_of_mixed_inputs(load_export, monkeypatch):
    monkeypatch.setattr(parquet_writer, "MAX_GROUP_ROWS", 1)
    write_images("photos/a.png", "photos/b.png", first_seed=5)
    write_file("photos/metadata.jsonl", '{"file_name": "b.png", "Size": 3}')
    caption_images(
        ["photos", write_parquet("in.parquet", [7], tag=["x"]), write_shard("s.tar", create_shard_members(1))]
    )
    loaded = load_export("out.parquet")
    assert [(row["text"], row["Size"], row["tag"], row["txt"]) for row in loaded] == [
        (format_caption(5), None, None, None),
        (format_caption(6), 3, None, None),
        (format_caption(7), None, "x", None),
        (format_caption(0), None, None, "Caption 0.\n"),
    ]
    assert not [name for name in os.listdir() if name.endswith((".parquet", ".previous")) and name.startswith(".")]


def test_webdataset_export_keeps_members_across_shards(load_export, monkeypatch):
    import webdataset

    monkeypatch.setattr(webdataset_writer, "MAX_SHARD_SAMPLES", 2)
    members = create_shard_members(5) | {"s4.mask.png": create_image_bytes(9)}
    caption_images(write_shard("in.tar", members))
    assert [sample["png"].width for sample in load_export("out-%03d.tar")] == [16, 17, 18, 19, 20]
    exported = {
        f"{sample['__key__']}.{name}": data
        for sample in webdataset.WebDataset("out-{000..002}.tar", shardshuffle=False)
        for name, data in sample.items()
    }
    for name, value in members.items():
        data = exported[name.replace(".txt", ".original.txt")]
        assert value in (data, data.decode(errors="replace")) or value == json.loads(data)
    assert exported["s3.txt"].decode() == format_caption(3)


def test_webdataset_export_gives_unique_keys_to_files_and_rows(load_export):
    write_images("photos/v1.2.png", "photos/sub/v1.2.png")
    caption_images(["photos", write_parquet("in.parquet", [2], label=[7])])
    samples = list(load_export("out.tar"))
    assert [sample["txt"] for sample in samples] == [format_caption(seed) for seed in range(3)]
    assert (samples[2]["json"], samples[2]["cycleprompt.json"]["provenance"]) == ({"label": 7}, "model")


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_metadata_loads_whole_despite_split_names(load_export, name):
    write_images("photos[1]/eye-test.png", "photos[1]/test/b.png", "photos[1]/train/c.png")
    write_file("photos[1]/test/b.txt", '=1, "quoted"\nline')
    write_file("photos[1]/train/metadata.jsonl", '{"file_name": "c.png", "text": "Old."}')
    write_images("photos[1]/excluded.png")
    caption_images("photos[1]", sidecar=True, exclude="excluded.png")
    rows = load_export(f"photos[1]/{name}")
    expected = [(16, format_caption(0)), (17, '=1, "quoted"\nline'), (18, format_caption(2))]
    assert sorted((row["image"].width, row["text"]) for row in rows) == expected


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_overwritten_metadata_keeps_other_columns(load_export, name):
    write_images("photos/a.png", "photos/b.png")
    content = (
        '{"file_name": "b.png", "text": "Old.", "Tag": "x"}' if "json" in name else "file_name,text,Tag\nb.png,Old.,x"
    )
    write_file(f"photos/{name}", content)
    caption_images()
    rows = load_export(f"photos/{name}")
    assert [(row["text"], row["Tag"] or None) for row in rows] == [(format_caption(0), None), (format_caption(1), "x")]


def test_changed_container_is_never_paired_with_old_captions():
    caption_images(write_parquet("in.parquet", [0, 1, 2]))
    write_parquet("in.parquet", [0, 2])
    summary = write_export(Path("run"), Path("out.parquet"), None, Selection())
    assert (summary.row_count, sum(summary.omitted.values())) == (1, 2)
    with pytest.raises(cycleprompt.SetupError, match="is an input"):
        cycleprompt.export("run", "in.parquet", overwrite=True)
    assert pyarrow.parquet.read_metadata("in.parquet").num_rows == 2


def test_command_counts_every_omitted_item():
    write_images(*(f"photos/{name}.png" for name in "abcde"))
    write_file("photos/c.png", "not an image")
    caption_images(limit=4)
    save_review("a.png", ItemState(decision="rejected"))
    save_review("b.png", ItemState("Mine.", "review", "accepted"))
    messages = run_command("export", "run", "photos/metadata.jsonl").stderr
    assert "(2 rows). Left out 3: 1 rejected, 1 failed, 1 unfinished." in messages and "load_dataset" in messages
    assert (
        "(1 row). Left out 4: 3 not accepted, 1 unfinished."
        in run_command("export", "run", "a.csv", "--accepted").stderr
    )
    cycleprompt.export("run", "all.jsonl")
    rows = parse_json_lines(Path("all.jsonl").read_text())
    assert [(row["provenance"], row["decision"]) for row in rows[:2]] == [("model", "rejected"), ("review", "accepted")]


def test_min_score_omits_low_scores_unless_accepted(server, caplog):
    server.set_responses(code_compare=[format_verdict(False, 2), format_verdict(False, 3), format_verdict(True, 9)])
    cycleprompt.code(["a", "b", "c"], cycles=1, concurrency=1, out="run", **server.options)
    save_review("2", ItemState(decision="accepted"))
    cycleprompt.export("run", "out.jsonl", min_score=0.5)
    assert [row["id"] for row in parse_json_lines(Path("out.jsonl").read_text())] == ["2", "3"]
    assert "Left out 1: 1 with a score under 0.5." in caplog.text
    with pytest.raises(cycleprompt.SetupError, match="from 0 to 1"):
        cycleprompt.export("run", "other.jsonl", min_score=7)


def test_csv_escapes_formulas_and_failed_export_changes_no_file():
    write_images("photos/a.png")
    (result,) = cycleprompt.caption("photos", model=FakeModel('=HYPERLINK("x"), a cat.'), method="once", out="run")
    cycleprompt.export("run", "out.csv")
    content = Path("out.csv").read_text("utf-8-sig")
    assert next(csv.DictReader(content.splitlines()))["output"] == "'" + result.output
    with pytest.raises(cycleprompt.SetupError, match=re.escape("`overwrite`")):
        cycleprompt.export("run", "out.csv")
    with pytest.raises(cycleprompt.SetupError, match="nothing to export"):
        cycleprompt.export("run", "out.csv", "pairs", overwrite=True)
    assert Path("out.csv").read_text("utf-8-sig") == content and not list(Path().glob(".*.csv"))


def test_code_exports_as_samples_and_preference_pairs(server):
    server.set_responses(
        code_write=["return x + 1", "return x * 2"], code_compare=[format_verdict(False, 2), format_verdict(True, 9)]
    )
    cycleprompt.code({"HumanEval/0": STUB}, out="run", **server.options)
    cycleprompt.export("run", "samples.jsonl", "humaneval")
    cycleprompt.export("run", "pairs.jsonl", "pairs")
    (sample,), (pair,) = (parse_json_lines(Path(name).read_text()) for name in ("samples.jsonl", "pairs.jsonl"))
    assert (sample["task_id"], evaluate_expression(STUB + sample["completion"], "solve(5)")) == ("HumanEval/0", 10)
    assert pair["prompt"] == STUB and "x * 2" in pair["chosen"] and "x + 1" in pair["rejected"]


def test_correction_is_preferred_in_pairs():
    write_images("photos/a.png")
    caption_images()
    save_review("a.png", ItemState("Mine.", "review", "accepted"))
    cycleprompt.export("run", "pairs.jsonl", "pairs")
    (pair,) = parse_json_lines(Path("pairs.jsonl").read_text())
    assert (pair["chosen"], pair["rejected"]) == ("Mine.", format_caption(0))
