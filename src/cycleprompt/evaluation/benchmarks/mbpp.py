"""The test split of MBPP."""

from dataclasses import replace
from pathlib import Path

from cycleprompt.evaluation.benchmarks.base import Benchmark, Dataset
from cycleprompt.evaluation.benchmarks.code import create_code_dataset
from cycleprompt.evaluation.problems import read_problems
from cycleprompt.files import FilePath
from cycleprompt.settings import Settings

TEST_SPLIT_IDS = frozenset(str(task_id) for task_id in range(11, 511))


def load_dataset(path: Path, settings: Settings, candidates: FilePath | None = None) -> Dataset:
    problems = list(read_problems(path).values())
    test_split = [problem for problem in problems if problem.item.id in TEST_SPLIT_IDS]
    note = f"The test split (task_id 11 to 510) has {len(test_split)} of the file's {len(problems)} tasks."
    if not test_split:
        note = "The file has no task of the test split (task_id 11 to 510), so all of its tasks are eligible."
    return replace(create_code_dataset(test_split or problems, settings, candidates), notes=[note])


BENCHMARK = Benchmark(
    load_dataset,
    file_patterns=("sanitized-mbpp.json", "mbpp.jsonl"),
    download_hint="Download sanitized-mbpp.json from "
    "https://github.com/google-research/google-research/tree/master/mbpp.",
    unit="tasks",
    options=("candidates",),
)
