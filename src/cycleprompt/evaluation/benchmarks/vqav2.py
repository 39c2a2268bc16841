"""VQAv2, in its official layout."""

import json
from collections.abc import Iterator
from pathlib import Path

from cycleprompt.evaluation.benchmarks.base import Benchmark
from cycleprompt.evaluation.benchmarks.question_answering import QuestionLoader
from cycleprompt.evaluation.metrics import compute_vqa_accuracy
from cycleprompt.evaluation.scores import Question
from cycleprompt.readers.text import read_text

PUBLISHED = {
    "image": {"accuracy": 0.820},
    "once": {"accuracy": 0.632, "da_p": 0.699, "da_n": 0.509},
    "paper": {"accuracy": 0.652, "da_p": 0.682, "da_n": 0.479},
    "da-baseline": {"da_p": 0.467, "da_n": 0.102},
}


def read_questions(path: Path) -> Iterator[tuple[str, Question]]:
    split = path.name.removesuffix("_questions.json").rpartition("_")[2]
    texts = {entry["question_id"]: entry["question"] for entry in json.loads(read_text(path))["questions"]}
    for entry in json.loads(read_text(path.with_name(f"v2_mscoco_{split}_annotations.json")))["annotations"]:
        if entry["question_id"] in texts:
            references = tuple(reference["answer"] for reference in entry["answers"])
            question = Question(texts[entry["question_id"]], references, entry["answer_type"])
            yield f"{split}/COCO_{split}_{entry['image_id']:012d}.jpg", question


BENCHMARK = Benchmark(
    QuestionLoader(read_questions, compute_vqa_accuracy, "Answers are scored by VQAv2's accuracy.", PUBLISHED),
    file_patterns=("v2_OpenEnded_mscoco_val*_questions.json", "v2_OpenEnded_mscoco_train*_questions.json"),
    download_hint="Download the questions, annotations and images from https://visualqa.org/download.html.",
    unit="questions",
    options=("da_score",),
)
