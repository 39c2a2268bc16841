"""The real small models, in this process and behind `transformers serve`."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import cycleprompt
from support import STUB, TEXT, VISION, get_sample_image_path, wait_until

pytestmark = pytest.mark.real


@contextmanager
def serve_model(name):
    from huggingface_hub import snapshot_download

    directory = Path(
        shutil.copytree(
            snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"]), "model"
        )
    )
    if (settings := directory / "preprocessor_config.json").exists():
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_image_splitting": False}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        directory.resolve(),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    log = Path("server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "--dtype", "float32", "--log-level", "info"], stdout=output, stderr=output
        ) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or "Uvicorn running" in log.read_text(), 180)
            assert process.poll() is None, log.read_text()
            yield {"model": f"openai:{directory.resolve()}", "base_url": f"http://127.0.0.1:{port}/v1"}
        finally:
            process.kill()


def test_the_code_cycle_writes_a_module():
    result = cycleprompt.code(STUB, model=f"local:{TEXT}", cycles=1)
    assert "def solve(x)" in result.output and (result.cycles, result.calls) == (1, 3)
    assert result.consistent or result.steps[0].hint.startswith("Expected: ")  # either way, the verdict was read


def test_both_cycles_run_through_a_real_server():
    with serve_model(VISION) as options:
        result = cycleprompt.caption(
            get_sample_image_path("chelsea.png"),
            max_tokens=40,
            discriminator_model=f"local:{VISION}",
            cycles=1,
            **options,
        )
        assert "cat" in result.output.lower() and result.cycles == 1
    shutil.rmtree("model")
    with serve_model(TEXT) as options:
        result = cycleprompt.code("Write add(a, b), which returns a + b.", cycles=1, max_tokens=100, **options)
        assert "def add" in result.output and result.calls >= 2 and result.usage.output_tokens


def test_figureqa_is_evaluated_with_the_real_reader_and_blip():
    from cycleprompt.evaluation.chart_generator import generate_charts

    generate_charts(Path("charts"), 1, 0)
    rows = {
        row["method"]: row
        for row in cycleprompt.evaluate("figureqa", "charts", methods=["once"], da_score=True, words=15)
    }
    assert list(rows) == ["no-caption", "once", "image", "da-baseline"]
    assert all(
        0 < rows[name]["da_p"] < 1 and rows[name]["da_n"] < rows[name]["da_p"] for name in ("once", "da-baseline")
    )
