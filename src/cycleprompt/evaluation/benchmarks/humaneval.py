"""HumanEval, and HumanEval+ in the same format."""

from dataclasses import replace
from pathlib import Path

from cycleprompt.evaluation.benchmarks.base import Benchmark, Dataset
from cycleprompt.evaluation.benchmarks.code import create_code_dataset
from cycleprompt.evaluation.problems import read_problems
from cycleprompt.files import FilePath
from cycleprompt.settings import Settings

PUBLISHED = {"once": {"accuracy": 0.805}, "paper": {"accuracy": 0.872}}


def load_dataset(path: Path, settings: Settings, candidates: FilePath | None = None) -> Dataset:
    dataset = create_code_dataset(list(read_problems(path).values()), settings, candidates)
    return dataset if "plus" in path.name.lower() else replace(dataset, published=PUBLISHED)


BENCHMARK = Benchmark(
    load_dataset,
    file_patterns=("HumanEval.jsonl*", "HumanEval*.jsonl*"),
    download_hint="Download HumanEval.jsonl.gz from https://github.com/openai/human-eval, or "
    "HumanEvalPlus-OriginFmt.jsonl.gz from https://github.com/evalplus/humanevalplus_release.",
    unit="tasks",
    options=("candidates",),
)
