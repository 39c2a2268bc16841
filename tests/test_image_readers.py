"""Directories of images, their existing captions, Parquet files and WebDataset shards."""

import os
import tempfile
import unicodedata
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.items import Origin
from cycleprompt.readers.registry import create_image_reader, read_image_bytes
from data_sets import create_image_bytes, create_shard_members, write_file, write_images, write_parquet, write_shard


def list_ids(sources, **options):
    return [item.id for item in create_image_reader(sources, **options)]


def list_captions(sources, **options):
    return [item.existing_outputs for item in create_image_reader(sources, **options)]


def test_system_directories_and_masks_are_counted_unless_named():
    skipped = ["p/@eaDir/a.png", "p/$RECYCLE.BIN/b.png", "p/#recycle/c.png", "p/a-masklabel.png", "p/._a.png"]
    write_images("p/a.jpg", "p/lone-masklabel.png", *skipped)
    reader = create_image_reader("p")
    assert [item.id for item in reader] == ["p/a.jpg", "p/lone-masklabel.png"]
    assert reader.skipped == {"hidden or system directories": 3, "masks": 1, "hidden files": 1}
    assert list_ids(["p/@eaDir", "p/a-masklabel.png"]) == ["p/@eaDir/a.png", "p/a-masklabel.png"]


def test_links_out_of_named_directory_are_counted_and_not_followed():
    write_images("p/a.png", "private/b.png")
    for name, target in {"p/up": "..", "p/b.png": "../private/b.png", "p/c.png": "a.png"}.items():
        os.symlink(target, name)
    reader = create_image_reader("p")
    assert ([item.id for item in reader], reader.skipped) == (["p/a.png", "p/c.png"], {"links not followed": 2})
    assert list_ids("p/b.png") == ["p/b.png"]


@pytest.mark.parametrize("pattern", ["raw", "raw/", "raw/*", "p/raw/*", "./p/raw", "**/b.png", "b.*"])
def test_exclude_matches_name_or_relative_path(pattern):
    write_images("p/a.png", "p/raw/b.png")
    reader = create_image_reader("p", exclude=[pattern])
    assert ([item.id for item in reader], reader.skipped) == (["p/a.png"], {"excluded paths": 1})


def test_exclude_applies_to_named_files_but_not_to_ancestors_of_named_directory():
    write_images("raw/p/a.png", "raw/p/b.png")
    assert list_ids(["raw/p/a.png", "raw/p/b.png"], exclude="b.png") == ["raw/p/a.png"]
    assert list_ids("raw/p", exclude="raw") == ["raw/p/a.png", "raw/p/b.png"]


def test_captions_file_precedes_sidecar_which_precedes_metadata():
    write_images("p/a.png", "p/b.png", "p/sub/c.png", "p/d.png")
    write_file("p/metadata.csv", "file_name,text,tag\na.png,M1,x\nb.png,M2,y\nsub/c.png,M3,z\n")
    write_file("p/a.txt", "Sidecar.\r\n".encode("utf-16"))
    write_file("p/b.png.caption", "Other.")
    write_file("p/sub/c.txt", "")
    write_file("c.jsonl", '{"file_name": "b.png", "text": "File."}')
    assert list_captions("p", captions="c.jsonl") == [("Sidecar.",), ("File.",), (), ("M3",)]
    assert list_captions("p", field="tag") == [("x",), ("y",), (), ("z",)]
    assert [item.context for item in create_image_reader("p/sub", context_field="TAG")] == ["z"]


@pytest.mark.parametrize("name", ["sub/é.png", "sub\\é.png", "p/sub/é.png", "é.png", "sub/e\u0301.png"])
def test_captions_file_matches_common_spellings_of_path(name):
    write_images(unicodedata.normalize("NFC", "p/sub/é.png"))
    write_file("c.csv", f"file_name,caption\n{name},One.\n{name},Two.\n")
    assert list_captions("p", captions="c.csv") == [("One.", "Two.")]


def test_unknown_image_in_captions_file_fails_alone_with_line_number():
    write_images("p/a.png", "p/b.png")
    write_file("c.csv", "file_name,text\na.png,One.\nb.png,Not an input.\nmissing.png,Two.\n")
    found, unknown = create_image_reader("p/a.png", captions="c.csv")
    assert (found.error, unknown.error) == ("", "c.csv, line 4: there is no image named 'missing.png'.")


def test_stale_metadata_row_is_note():
    write_images("p/a.png")
    write_file("p/metadata.csv", "file_name,text\na.png,One.\nmissing.png,Two.\n")
    reader = create_image_reader("p")
    assert [item.error for item in reader] == [""]
    assert "metadata.csv, line 3: there is no image named 'missing.png'" in reader.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"captions": "c.csv"}, "c.csv has no column named text or caption. It has: file_name, label"),
        ({"captions": "c.csv", "field": "alt"}, "c.csv has no column named 'alt' for `field`"),
        ({"context_field": "alt"}, "no metadata.jsonl"),
    ],
)
def test_missing_caption_column_is_refused(options, message):
    write_images("p/a.png")
    write_file("c.csv", "file_name,label\na.png,One.\n")
    with pytest.raises(SetupError, match=message):
        create_image_reader("p", **options)


def test_generator_of_images_is_consumed_lazily():
    sources = iter([create_image_bytes(0), create_image_bytes(1)])
    assert next(iter(create_image_reader(sources))).source == create_image_bytes(0)
    assert list(sources) == [create_image_bytes(1)]


def test_parquet_row_without_image_fails_alone():
    write_parquet("d.parquet", [0, None, 2], caption=["Zero.", "One.", None], tag=["x", "y", "z"])
    first, second, third = create_image_reader("d.parquet", context_field="tag")
    assert (first.id, first.existing_outputs, first.context) == ("d.parquet#0", ("Zero.",), "x")
    assert second.error == "d.parquet, row 1: the column 'image' has no image."
    assert (third.source, third.existing_outputs) == (create_image_bytes(2), ())


def test_parquet_file_without_column_fails_alone_or_is_refused():
    write_parquet("a.parquet", [0], alt=["Zero."])
    write_parquet("b.parquet", [1])
    assert [item.error for item in create_image_reader(".", field="alt")] == [
        "",
        "b.parquet has no column named 'alt' for `field`. It has: image.",
    ]
    pyarrow.parquet.write_table(pyarrow.table({"url": ["x"]}), "c.parquet")
    with pytest.raises(SetupError, match=r"c\.parquet has no column of image bytes"):
        create_image_reader("c.parquet")


def test_damaged_row_group_fails_only_its_rows():
    path = write_parquet("d.parquet", range(6), row_group_size=2)
    offset = pyarrow.parquet.read_metadata(path).row_group(1).column(0).data_page_offset
    data = path.read_bytes()
    path.write_bytes(data[:offset] + b"\xff" * 12 + data[offset + 12 :])
    errors = [item.error for item in create_image_reader(path)]
    assert [index for index, error in enumerate(errors) if error] == [2, 3]
    assert errors[3].startswith("d.parquet, row 3: its row group is damaged")


def test_parquet_path_cell_is_read_only_under_its_directory():
    write_images("p/a.png", "private.png")
    image_type = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
    cells = pyarrow.array([{"path": "a.png"}, {"path": "../private.png"}], image_type)
    pyarrow.parquet.write_table(pyarrow.table({"photo": cells}), "p/d.parquet")
    inside, outside = create_image_reader("p/d.parquet")
    assert inside.source == create_image_bytes(0) and "is not a file under" in outside.error


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz"])
def test_shard_gives_captions_from_member_or_json_key(name):
    write_shard(name, dict(sorted(create_shard_members(2).items(), key=lambda member: member[0][::-1])))
    assert sorted(list_captions(name)) == [("Caption 0.",), ("Caption 1.",)]
    assert sorted(list_captions(name, field="alt")) == [("Alt 0.",), ("Alt 1.",)]


def test_sample_without_image_fails_alone():
    write_shard("s.tar", {"x.txt": "Orphan.", **create_shard_members(1)})
    assert [item.error for item in create_image_reader("s.tar")] == [
        "s.tar, sample x: no member is an image. It has: txt.",
        "",
    ]


@given(st.integers(1, 4 * 3 * 1024), st.sampled_from(["s.tar", "s.tar.gz"]))
def test_truncated_shard_is_reported_and_yields_only_whole_samples(size, name):
    with tempfile.TemporaryDirectory() as directory:
        path = write_shard(Path(directory, name), create_shard_members(4))
        data = path.read_bytes()
        path.write_bytes(data[: size if name == "s.tar" else size % (len(data) - 60)])
        try:
            *samples, failure = create_image_reader(path)
        except SetupError as error:
            assert name in str(error) and (name != "s.tar" or size < 2 * 3 * 1024)
            return
    assert name in failure.error and "truncated" in failure.error
    assert [(item.source, item.existing_outputs) for item in samples] == [
        (create_image_bytes(index), (f"Caption {index}.",)) for index in range(len(samples))
    ]
    assert name != "s.tar" or len(samples) >= size // (3 * 1024) - 1


@given(st.binary(max_size=600), st.sampled_from(["d.parquet", "s.tar", "s.tgz"]))
def test_arbitrary_container_bytes_give_errors_only(content, name):
    with tempfile.TemporaryDirectory() as directory:
        try:
            errors = [item.error for item in create_image_reader(write_file(Path(directory, name), content))]
        except SetupError as error:
            errors = [str(error)]
    assert errors and all(name in error or "No images" in error for error in errors)


def test_original_bytes_are_read_by_origin_in_any_order():
    write_parquet("d.parquet", range(150), row_group_size=100)
    write_shard("s.tar", create_shard_members(3))
    reader = create_image_reader([*write_images("a.png"), "d.parquet", "s.tar"])
    items = list(reader)
    assert [(item.id, item.origin) for item in reader.list_items()] == [(item.id, item.origin) for item in items]
    assert all(read_image_bytes(item.origin) == item.load().source for item in reversed(items))
    with pytest.raises(ItemError, match="row 150"):
        read_image_bytes(Origin(Path("d.parquet").absolute(), "150"))
