"""Small data sets in the benchmarks' formats."""

import json
from pathlib import Path

from support import STUB, create_image, write_json_lines

USER_CODE = """
import cycleprompt

CYCLE = cycleprompt.Functions(
    lambda model, source, hints: source.upper() if hints else source,
    lambda model, output: output,
    lambda model, source, reconstruction, output: cycleprompt.Verdict(output.isupper(), hint="Use capitals."),
)


def is_identical(output, reference):
    return output == reference
"""


def write_humaneval_file():
    test = "def check(candidate):\n    assert candidate(4321) == 8642  # hidden\n"
    row = {"prompt": STUB, "entry_point": "solve", "test": test, "canonical_solution": "    return x << 1  # hidden"}
    return write_json_lines(
        "HumanEval.jsonl", [row | {"task_id": "a"}, row | {"task_id": "b", "prompt": STUB.replace("Double", "Twice")}]
    )


def write_vqa_directory():
    create_image("vqa/val2014/COCO_val2014_000000000007.jpg")
    questions = [{"question_id": n, "image_id": 7, "question": f"Hidden question {n}?"} for n in (1, 2)]
    annotations = [
        {"question_id": n, "image_id": 7, "answer_type": category, "answers": [{"answer": answer}] * 10}
        for n, category, answer in ((1, "yes/no", "yes"), (2, "other", "hidden answer"))
    ]
    Path("vqa/v2_OpenEnded_mscoco_val2014_questions.json").write_text(json.dumps({"questions": questions}))
    Path("vqa/v2_mscoco_val2014_annotations.json").write_text(json.dumps({"annotations": annotations}))
    return "vqa"


def write_chartqa_directory():
    create_image("chartqa/png/1.png")
    rows = [{"imgname": "1.png", "query": f"Hidden question {label}?", "label": label} for label in ("100", "120")]
    Path("chartqa/test_human.json").write_text(json.dumps(rows))
    return "chartqa"


def write_custom_files():
    Path("experiment.py").write_text(USER_CODE)
    rows = [{"source": "one", "reference": "ONE"}, {"source": "two", "reference": "hidden"}]
    return write_json_lines("pairs.jsonl", rows)
