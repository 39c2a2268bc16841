"""The files that the examples in the docs name, and the responses that let them succeed."""

from pathlib import Path

from benchmark_files import write_chartqa_directory, write_custom_files, write_humaneval_file, write_vqa_directory
from data_sets import write_parquet
from responses import format_verdict
from support import STUB, create_image, write_json_lines, write_task_file


def create_example_inputs():
    create_image("photos/cat.jpg")
    write_parquet("train.parquet", [0], caption=["A red square."])
    write_task_file(2)
    write_humaneval_file()
    write_vqa_directory()
    write_chartqa_directory()
    write_custom_files()
    write_json_lines("samples.jsonl", ({"task_id": name, "completion": "    return x * 2"} for name in "ab"))
    write_json_lines("assertions.jsonl", ({"task_id": name, "completion": "assert solve(2) == 4"} for name in "ab"))
    Path("test_stub.py").write_text("from stub import solve\n\ndef test_solve():\n    assert solve(2) == 4\n")
    Path("src").mkdir()
    for name, text in {"stub.py": STUB, "src/a.py": STUB + "    return x * 2", "spec.txt": "Double it."}.items():
        Path(name).write_text(text)


def set_example_responses(server):
    server.set_responses(check_compare=format_verdict(True))
