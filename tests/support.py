import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "cycleprompt"]
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
TEXT = "HuggingFaceTB/SmolLM2-135M-Instruct"
STUB = 'def solve(x):\n    """Double the secret number.\n\n    >>> solve(2)\n    4\n    """\n'


def get_shared_path(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the public data in ../shared/data/{name}")
    return path


def run_command(*arguments, **options):
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in process.stderr, process.stderr
    return process


def start_command(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and its children would inherit that.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_json_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(name)


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_task_file(count):
    return write_json_lines(
        "tasks.jsonl", ({"task_id": f"t{n}", "prompt": f"Add {n} to a number."} for n in range(count))
    )


def create_image(name="red.png", colour="red"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), colour).save(name)
    return Path(name)


def get_sample_image_path(name):
    import skimage.data

    return Path(skimage.data.data_dir) / name


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def evaluate_expression(module, expression):
    """The value of an expression after a module that a test wrote itself."""
    names = {}
    exec(module, names)
    return eval(expression, names)
