"""ChartQA, in its official layout or as records with `image`, `question` and `answer`."""

from collections.abc import Iterator
from pathlib import Path

from cycleprompt.errors import SetupError
from cycleprompt.evaluation.benchmarks.base import Benchmark
from cycleprompt.evaluation.benchmarks.question_answering import QuestionLoader
from cycleprompt.evaluation.metrics import compute_relaxed_accuracy
from cycleprompt.evaluation.scores import Question
from cycleprompt.readers.records import read_records

NOTE = "Answers are scored by relaxed accuracy: a number within 5% of the reference, or else the same text."


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    for record in read_records(path, ("question", "query")):
        if record.error:
            raise SetupError(f"{path}, {record.location}: {record.error}.")
        row = record.value
        if "imgname" in row:
            yield f"png/{row['imgname']}", Question(row["query"], (str(row["label"]),))
        else:
            yield str(row["image"]), Question(row["question"], (str(row["answer"]),))


BENCHMARK = Benchmark(
    QuestionLoader(read_questions, compute_relaxed_accuracy, NOTE),
    file_patterns=("test_human.json", "val_human.json", "questions.jsonl"),
    download_hint="Download a split from https://github.com/vis-nlp/ChartQA.",
    unit="questions",
    options=("da_score",),
)
