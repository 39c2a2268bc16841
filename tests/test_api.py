"""The library's extension points, streaming, types and isolation from its host process."""

import asyncio
import dataclasses
import inspect
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt import Item, ModelCapabilities, ModelRequest, ModelResponse
from cycleprompt.models.protocols import SamplingOptions
from cycleprompt.pipelines.registry import PIPELINES
from cycleprompt.settings import Settings
from cycleprompt.storage.keys import compute_request_digest
from cycleprompt.testing import FakeModel
from support import ROOT, create_image

CODE = "def solve(x):\n    return x"


class UppercaseModel:
    model_id = "uppercase"
    capabilities = ModelCapabilities(images=False)

    def __init__(self):
        self.call_count = 0

    async def generate(self, request):
        self.call_count += 1
        return ModelResponse(request.prompt.upper())


class WordReader(cycleprompt.Reader):
    def __iter__(self):
        return (Item(word, word) for word in ("one", "two", "skipped"))


class DictWriter(cycleprompt.Writer):
    def __init__(self):
        self.outputs, self.is_closed = {}, False

    def should_skip_item(self, item):
        return item.id == "skipped"

    def write_result(self, result):
        self.outputs[result.id] = result.output

    def close(self):
        self.is_closed = True


class EchoPipeline(cycleprompt.Pipeline):
    name = "echo"

    def estimate_max_calls(self, item=None):
        return {"forward": 1}

    async def process_item(self, item, context):
        return cycleprompt.PipelineOutput(await context.forward(item.text), details={"length": len(item.text)})


def test_model_reader_writer_and_pipeline_from_outside_the_package(monkeypatch):
    monkeypatch.setitem(PIPELINES, "echo", EchoPipeline)
    model = UppercaseModel()
    for cycle in (EchoPipeline, "echo"):
        writer = DictWriter()
        results = cycleprompt.run(cycle, WordReader(), model=model, writers=[writer], out="run")
        assert (writer.outputs, writer.is_closed) == ({"one": "ONE", "two": "TWO"}, True)
    assert model.call_count == 2
    assert cycleprompt.load("run") == results and results[0].details == {"length": 3}


def test_each_role_takes_its_own_object():
    writer, describer = FakeModel(CODE), FakeModel("Returns x.", model_id="describer")
    cycleprompt.code("Return x.", model=writer, backward_model=describer, cycles=1)
    assert (writer.prompt_names, describer.prompt_names) == (["code_write", "code_compare"], ["code_describe"])


def test_model_object_gets_retries_and_budget():
    model = FakeModel([cycleprompt.TransientError("busy"), "Text."])
    with pytest.raises(cycleprompt.RunStoppedError, match="`max_calls` 3") as raised:
        cycleprompt.run(EchoPipeline, ["a", "b", "c"], model=model, max_calls=3, concurrency=1)
    assert [result.output for result in raised.value.results] == ["Text.", "Text."]


def test_text_only_model_is_refused_for_images():
    with pytest.raises(cycleprompt.SetupError, match="reads only text"):
        cycleprompt.caption(create_image(), model=UppercaseModel())


def test_stream_consumes_endless_iterator_lazily():
    numbers, finished_counts = itertools.count(), []
    options = {"concurrency": 2, "progress": lambda progress: finished_counts.append(progress.finished)}
    results = cycleprompt.stream(EchoPipeline, map(str, numbers), model=UppercaseModel(), out="run", **options)
    outputs = [result.output for result in itertools.islice(results, 5)]
    results.close()
    assert len(set(outputs)) == 5 and next(numbers) <= 10
    assert finished_counts[:4] == [0, 1, 2, 3]
    assert set(outputs) <= {result.output for result in cycleprompt.load("run")}


def test_astream_yields_in_order_of_completion():
    async def collect_outputs():
        fast_is_done = asyncio.Event()

        async def respond(request):
            if request.prompt == "slow":
                await fast_is_done.wait()
            return request.prompt

        outputs = []
        async for result in cycleprompt.astream(EchoPipeline, ["slow", "fast"], model=FakeModel(respond)):
            outputs.append(result.output)
            fast_is_done.set()
        return outputs

    assert asyncio.run(collect_outputs()) == ["fast", "slow"]


def test_stream_yields_finished_results_before_raising():
    results = cycleprompt.stream(EchoPipeline, ["a", "b"], model=UppercaseModel(), max_calls=1, concurrency=1)
    assert next(results).output == "A"
    with pytest.raises(cycleprompt.RunStoppedError):
        next(results)


def test_redo_makes_new_calls_and_replaces_results():
    model = FakeModel(["first", "second"])
    outputs = [
        cycleprompt.run(EchoPipeline, "a", model=model, out="run", redo=redo).output
        for redo in (False, False, True, False)
    ]
    assert outputs == ["first", "first", "second", "second"] and len(model.requests) == 2


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_call": 1}, "Did you mean 'max_calls'"),
        ({"cycles": -1}, "`cycles` cannot be -1"),
        ({"cycles": True}, "`cycles` cannot be True"),
        ({"method": "twice"}, "`method` cannot be 'twice'.*'once'"),
        ({"model": object()}, "`model` takes a model's name or a model object"),
    ],
)
def test_errors_name_the_keyword(keywords, message):
    with pytest.raises(cycleprompt.SetupError, match=message):
        cycleprompt.code("Task.", **keywords)


def test_typed_keywords_match_each_group_of_settings():
    for group in Settings.__bases__:
        keywords = vars(inspect.getmodule(group))[group.__name__.replace("Settings", "Keywords")]
        assert set(keywords.__annotations__) == {field.name for field in dataclasses.fields(group)}, group


def test_call_key_is_stable_and_covers_every_request_field():
    def compute_key(**fields):
        return compute_request_digest(
            "source", "openai:a", "", SamplingOptions(), ModelRequest("name", "prompt", **fields)
        )

    assert compute_key() == "a1711263f6b569f0f153033351c5ed77"
    values = {"images": (cycleprompt.EncodedImage(b"image"),), "stop_sequences": ("stop",)}
    names = [field.name for field in dataclasses.fields(ModelRequest)][2:]
    assert len({compute_key(**{name: values.get(name, 7)}) for name in names} | {compute_key()}) == len(names) + 1


def test_public_names_are_importable_and_documented():
    undocumented = [name for name in cycleprompt.__all__ if not inspect.getdoc(getattr(cycleprompt, name))]
    assert undocumented == []


def test_mypy_infers_outputs_and_rejects_misspelt_keyword():
    Path("user.py").write_text(
        "import cycleprompt\n"
        'reveal_type(cycleprompt.caption(b"", words=30).output)\n'
        'reveal_type(cycleprompt.code(["a"])[0].output)\n'
        'cycleprompt.caption(b"", wrods=30)\n'
        "cycleprompt.captoin\n"
    )
    options = [
        "--strict",
        "--config-file",
        ROOT / "pyproject.toml",
        "--cache-dir",
        ROOT / ".mypy_cache",
        "--follow-imports",
        "silent",
    ]
    command = [sys.executable, "-m", "mypy", *options, "user.py"]
    output = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MYPYPATH": str(ROOT / "src")}
    ).stdout
    lines = output.replace("builtins.", "").splitlines()
    assert lines[:2] == ['user.py:2: note: Revealed type is "str"', 'user.py:3: note: Revealed type is "str | None"']
    assert {line.split(":")[1] for line in lines if ": error:" in line} == {"4", "5"}


HOST_STATE_CHECK = """
import csv, logging, os, pathlib
import numpy
from PIL import Image

def get_state():
    logging_state = logging.root.level, logging.root.handlers[:]
    return Image.MAX_IMAGE_PIXELS, csv.field_size_limit(), dict(os.environ), logging_state

before = get_state()
import cycleprompt
from cycleprompt.testing import FakeModel

cycleprompt.caption("red.png", model=FakeModel("A red square."), method="once", out="run")
cycleprompt.code(pathlib.Path("tasks.csv"), model=FakeModel("x = 1"), method="once")
assert get_state() == before
"""


def test_library_changes_nothing_in_host_process_and_prints_nothing():
    create_image()
    Path("tasks.csv").write_text("id,prompt\n1,Set x.\n")
    process = subprocess.run([sys.executable, "-c", HOST_STATE_CHECK], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
