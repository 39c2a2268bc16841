"""Task files and sample files."""

import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cycleprompt.errors import SetupError
from cycleprompt.readers.registry import create_text_reader
from cycleprompt.readers.tasks import read_samples
from data_sets import write_file

EXPECTED = [("a", "Add, then café."), ("b", "Sort.")]
ROWS = [{"task_id": task_id, "prompt": text} for task_id, text in EXPECTED]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def read_tasks(name, content, field=None):
    return list(create_text_reader(write_file(name, content), field=field))


def get_pairs(items):
    return [(item.id, item.source) for item in items]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", LINES),
        ("t.JSONL.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("t.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("t.json", json.dumps({"tasks": ROWS}, indent=1)),
        ("t.csv", 'task_id,prompt\na,"Add, then café."\nb,Sort.'),
        ("t.csv", 'task_id, prompt\na, "Add, then café."\nb, Sort.'),
        ("t.csv", "\ufeffMy tasks;\r\n;\r\n Task ID ;PROMPT\r\na;Add, then café.\r\n;\r\nb;Sort.\r\n"),
        ("t.csv", "Task\nid;prompt\na;Add, then café.\nb;Sort.\n"),
        ("t.tsv", "id\ttext\na\tAdd, then café.\nb\tSort.\n"),
        ("t.txt", "id\ttext\r\na\tAdd, then café.\r\nb\tSort.\r\n".encode("utf-16")),
    ],
    ids=range(10),
)
def test_common_encodings_and_layouts_give_same_tasks(name, content):
    assert get_pairs(read_tasks(name, content)) == EXPECTED


@pytest.mark.parametrize(("header", "prefix"), [("id\tprompt", "{}\t"), ("prompt", "")])
def test_row_that_contains_column_name_is_not_header(header, prefix):
    texts = ["Invert a map.", "Print the title, text, and date.", "Given a set, sort it, quickly.", "Given x, y, add."]
    rows = [prefix.format(index) + text for index, text in enumerate(texts)]
    reader = create_text_reader(write_file("t.tsv", "\n".join([header, *rows])))
    assert [item.source for item in reader] == texts
    assert reader.notes == ["Reading the column 'prompt' of t.tsv."]


def test_workbook_is_read_from_sheet_with_expected_column():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [["Sprint 3"], [], ["ID", "Prompt"], *EXPECTED, [7, "Count."]]:
        sheet.append(row)
    workbook.save("t.xlsx")
    assert get_pairs(create_text_reader(Path("t.xlsx"))) == [*EXPECTED, ("7", "Count.")]


def test_parquet_task_file_is_read():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), "t.parquet")
    assert get_pairs(create_text_reader(Path("t.parquet"))) == EXPECTED


def test_field_selects_column():
    assert read_tasks("t.csv", "prompt,Wish\nno,yes", "wish")[0].source == "yes"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", LINES + LINES, "line 3: the id 'a' is also on line 1"),
        ("t.csv", "a,b\n1,2", "`field`"),
        ("t.tsv", "1\tSort.\n2\tPrint a name, description, and price.\n3\tAdd.\n", "`field`"),
        ("t.csv", "prompt\ncafé".encode("cp1252"), "UTF-8"),
        ("t.csv", 'prompt\n"open\nnext', "line 2"),
        ("t.txt", "", "no tasks"),
        ("t.txt", "x" * 200_001, "limit"),
        ("t.py", "def f():\n    pass\n", "--spec"),
        ("t.xlsx", "not a workbook", "Excel workbook"),
        ("t.xls", "old", "xlsx"),
    ],
    ids=range(10),
)
def test_invalid_file_error_names_cause(name, content, message):
    with pytest.raises(SetupError, match=message):
        read_tasks(name, content)


def test_invalid_row_fails_alone_with_line_number():
    errors = [item.error for item in read_tasks("t.jsonl", LINES + "{broken\n")]
    assert errors[:2] == ["", ""] and "t.jsonl, line 3" in errors[2]


def test_unquoted_completion_keeps_indent():
    path = write_file("s.csv", 'task_id,completion\na,    return 1\nb,"    x = 1\n    return x"\n')
    assert read_samples(path) == [("a", "    return 1"), ("b", "    x = 1\n    return x")]


def test_candidates_become_existing_outputs():
    path = write_file("s.csv", "task_id,completion\nb,one\nb,two\n")
    items = create_text_reader(dict(EXPECTED), candidates=path)
    assert [item.existing_outputs for item in items] == [(), ("one", "two")]


def test_generator_is_consumed_lazily():
    texts = iter(["One.", "Two."])
    assert next(iter(create_text_reader(texts))).source == "One."
    assert list(texts) == ["Two."]


@given(st.lists(st.text('ab,;\t"\n é').map(lambda text: f"x{text}x"), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_table_round_trips(texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "prompt"), *enumerate(texts)])
    with tempfile.TemporaryDirectory() as directory:
        assert [item.source for item in read_tasks(f"{directory}/t.csv", table.getvalue())] == texts


@given(
    st.binary(max_size=30) | st.text('{}[]",:\nprompt1').map(str.encode),
    st.sampled_from(["json", "csv", "txt", "gz", "xlsx", "parquet"]),
)
def test_any_bytes_give_tasks_or_setup_error(content, extension):
    with tempfile.TemporaryDirectory() as directory:
        try:
            items = read_tasks(f"{directory}/t.{extension}", content)
        except SetupError as error:
            assert f"t.{extension}" in str(error)
        else:
            assert items and all(item.source or f"t.{extension}" in item.error for item in items)
