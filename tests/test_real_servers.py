"""The commands through a real llama-server and a real Ollama."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt import Item
from cycleprompt.readers.base import SequenceReader
from real_servers import are_servers_installed, start_llama_server, start_ollama
from support import STUB, create_image, get_sample_image_path

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not are_servers_installed(), reason="needs llama.cpp and Ollama: run scripts/setup-servers"),
]
MODULE = 'def add(a, b):\n    """Return the sum of a and b."""\n    return a + b\n'


@pytest.fixture(scope="module")
def ollama_host():
    with start_ollama() as host:
        yield host


@pytest.fixture
def ollama(ollama_host, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama_host)


def list_recorded_responses(run):
    with closing(sqlite3.connect(Path(run, "run.sqlite"))) as connection:
        rows = connection.execute("SELECT prompt_name, response FROM calls WHERE error IS NULL ORDER BY rowid")
        return [(prompt_name, json.loads(response)) for prompt_name, response in rows]


def assert_caption_and_score_work(keywords):
    image = get_sample_image_path("chelsea.png")
    result = cycleprompt.caption(image, words=25, cycles=1, out="captions", **keywords)
    assert "cat" in result.output.lower() and result.details["claims"], result
    captions = ["A cat is looking at the camera.", "A red bus is parked on a street."]
    items = [Item(caption, image, existing_outputs=(caption,)) for caption in captions]
    true_result, false_result = cycleprompt.score(SequenceReader(items), **keywords)
    assert true_result.score > false_result.score


def assert_code_and_check_work(keywords):
    result = cycleprompt.code(STUB, cycles=1, **keywords)
    assert "def solve(x)" in result.output and result.cycles == 1 and result.usage.output_tokens, result
    Path("module.py").write_text(MODULE)
    (checked,) = cycleprompt.check("module.py", **keywords)
    assert checked.status == "ok" and checked.consistent is not None, checked


def test_llama_server_captions_and_scores_from_its_cache():
    with start_llama_server("--model", "vision.gguf", "--mmproj", "projector.gguf") as keywords:
        assert_caption_and_score_work(keywords)
    _, *later_responses = (response for _, response in list_recorded_responses("captions"))
    assert later_responses and all(response["cached_tokens"] >= 64 for response in later_responses)


def test_llama_server_writes_and_checks_code_and_refuses_images():
    with start_llama_server("--model", "text.gguf", "--ctx-size", 2048) as keywords:
        assert_code_and_check_work(keywords)
        with pytest.raises(cycleprompt.SetupError, match="--mmproj"):
            cycleprompt.caption(create_image(), **keywords)
        with pytest.raises(cycleprompt.ItemError, match="--ctx-size"):
            cycleprompt.code("word " * 3000, **keywords)


def test_ollama_captions_and_scores(ollama):
    assert_caption_and_score_work({"model": "ollama:vision"})


def test_ollama_writes_and_checks_code(ollama):
    assert_code_and_check_work({"model": "ollama:text"})


def test_ollama_setup_errors_are_reported(ollama):
    with pytest.raises(cycleprompt.SetupError, match="reads only text"):
        cycleprompt.caption(create_image(), model="ollama:text")
    with pytest.raises(cycleprompt.SetupError, match=r"It has: text:latest.*ollama pull test"):
        cycleprompt.code("a", model="ollama:test")
    with pytest.raises(cycleprompt.ItemError, match="OLLAMA_CONTEXT_LENGTH"):
        cycleprompt.code("word " * 1200, model="ollama:text", method="once", max_tokens=1)
