"""`grade`, on samples of our own and on published ones."""

import gzip
import json
from pathlib import Path

import pytest

import cycleprompt
from benchmark_files import write_humaneval_file
from cycleprompt.evaluation.problems import read_problems
from support import get_shared_path, parse_json_lines, run_command, write_json_lines

pytestmark = pytest.mark.sandbox


def test_grade_reports_pass_at_k_and_each_verdict():
    bodies = ["return x * 2", "return 0", "import os; os._exit(0)", "return 0", "return x * 2"]
    samples = write_json_lines("samples.jsonl", ({"task_id": "a", "completion": f"    {body}"} for body in bodies))
    grades = json.loads(run_command("grade", samples, "--problems", write_humaneval_file(), "--json").stdout)
    assert (grades["passed"], grades["total"], grades["pass@k"]) == (2, 5, {"1": 0.4, "5": 1})
    assert [verdict["passed"] for verdict in grades["verdicts"]] == [True, False, False, False, True]


def test_solution_is_a_whole_program():
    correct = "def solve(x):\n    return x + x\n"
    samples = [
        {"solution": '"""A module."""\nfrom __future__ import annotations\ndef solve(x: Undefined):\n    return 2 * x'},
        {"solution": correct + "if __name__ == '__main__':\n    solve(input())\n"},
        {"completion": "Some prose.", "solution": correct},
        {"solution": "def solve(x):\n    return x\n"},
    ]
    path = write_json_lines("samples.jsonl", (sample | {"task_id": "a"} for sample in samples))
    verdicts = cycleprompt.grade(path, write_humaneval_file())["verdicts"]
    assert [verdict["passed"] for verdict in verdicts] == [True, True, True, False]


def test_unquoted_csv_completion_keeps_its_indent():
    Path("samples.csv").write_text("task_id,completion\na,    return x * 2\n")
    assert cycleprompt.grade("samples.csv", write_humaneval_file())["passed"] == 1


@pytest.mark.parametrize(("name", "count"), [("HumanEval.jsonl.gz", 164), ("HumanEvalPlus-OriginFmt.jsonl.gz", 12)])
def test_canonical_solutions_pass(name, count):
    path = get_shared_path(f"code/{name}")
    rows = parse_json_lines(gzip.decompress(path.read_bytes()).decode())[:count]
    samples = ({"task_id": row["task_id"], "completion": row["canonical_solution"]} for row in rows)
    assert cycleprompt.grade(write_json_lines("samples.jsonl", samples), path)["passed"] == count


def test_mbpp_task_has_the_reference_signature_and_its_solution_passes():
    path = get_shared_path("code/sanitized-mbpp.json")
    assert read_problems(path)["2"].item.text.startswith("def similar_elements(test_tup1, test_tup2):")
    samples = (
        {"task_id": f"Mbpp/{row['task_id']}", "solution": row["code"]} for row in json.loads(path.read_text())[:60]
    )
    assert cycleprompt.grade(write_json_lines("samples.jsonl", samples), path, seconds=20)["passed"] == 60


@pytest.mark.parametrize("name", ["gpt35", "gpt4", "gpt4-1106", "reflexion-gpt4", "gpt4-0314-ten"])
def test_grade_agrees_with_openai_harness(name):
    expected = parse_json_lines(get_shared_path(f"recorded/{name}.verdicts.jsonl").read_text())
    actual = cycleprompt.grade(get_shared_path(f"recorded/{name}.jsonl"), get_shared_path("code/HumanEval.jsonl.gz"))
    pairs = zip(actual["verdicts"], expected, strict=True)
    differing = [verdict for verdict, reference in pairs if verdict["passed"] != reference["passed"]]
    assert [verdict for verdict in differing if verdict["result"] != "timed out"] == []  # a slow machine times out more
