"""FigureQA, in its official layout."""

import json
from collections.abc import Iterator
from pathlib import Path

from cycleprompt.evaluation.benchmarks.base import Benchmark
from cycleprompt.evaluation.benchmarks.question_answering import QuestionLoader
from cycleprompt.evaluation.metrics import compute_yes_no_accuracy
from cycleprompt.evaluation.scores import Question
from cycleprompt.readers.text import read_text

PUBLISHED = {
    "image": {"accuracy": 0.584},
    "once": {"accuracy": 0.477, "da_p": 0.553, "da_n": 0.231},
    "paper": {"accuracy": 0.512, "da_p": 0.557, "da_n": 0.237},
    "da-baseline": {"da_p": 0.637, "da_n": 0.391},
}


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    for entry in json.loads(read_text(path))["qa_pairs"]:
        reference = {0: "no", 1: "yes"}[entry["answer"]]
        yield f"png/{entry['image_index']}.png", Question(entry["question_string"], (reference,))


BENCHMARK = Benchmark(
    QuestionLoader(read_questions, compute_yes_no_accuracy, "Answers are yes or no, so chance is 0.5.", PUBLISHED),
    file_patterns=("qa_pairs.json",),
    download_hint="Download a split from https://www.microsoft.com/en-us/research/project/figureqa-dataset/, "
    "or generate charts with: cycleprompt charts DIRECTORY",
    unit="questions",
    options=("da_score",),
)
