"""Examples, generated assertions, the user's tests, and writing in place."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cycleprompt
from cycleprompt.pipelines.code.assertions import parse_assertions
from cycleprompt.pipelines.code.examples import Call, StatedExample, find_stated_examples
from cycleprompt.testing import FakeModel
from responses import format_verdict
from support import evaluate_expression, run_command, write_files, write_json_lines

STUB = 'def solve(x):\n    """Double x."""\n'
RIGHT, WRONG = "def solve(x):\n    return x * 2", "def solve(x):\n    return x + 2"


def create_model(**responses):
    return FakeModel({"code_describe": "It doubles.", "code_compare": format_verdict(True, 10), **responses})


def write_samples(name, completions):
    return write_json_lines(name, ({"task_id": "t", "completion": completion} for completion in completions))


@pytest.mark.parametrize(
    "text", [">>> f([1], 'a')\n    2", "f([1], 'a') == 2", "f([1], 'a') ➞ 2", "Input: a = [1], b = 'a'\nOutput: 2"]
)
def test_stated_example_is_parsed(text):
    assert find_stated_examples(text, {"f": ["x", "y"]}) == [StatedExample(Call("f", ([1], "a")), 2)]


@given(st.lists(st.integers() | st.booleans() | st.text("ab )("), max_size=4), st.integers())
def test_stated_example_round_trips(argument, expected):
    call = Call("f", (argument,), {"key": expected})
    assert find_stated_examples(f"{call.to_source()} -> {expected}", {"f": ["x", "key"]}) == [
        StatedExample(call, expected)
    ]


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("signature", "examples", "body", "count"),
    [
        ("def f(x)", ">>> f(2)\n2\n2", "print(x); print(x)", 1),
        ("def f(x, *, by=1)", ">>> f(2, by=3)\n6", "return x * by", 1),
        ("def f(x, *, by=1)", "f(2, by=3) == 6", "return x * by", 1),
        ("async def f(x)", ">>> import asyncio\n>>> asyncio.run(f(2))\n4", "return x * 2", 2),
        ("async def f(x)", ">>> await f(2)\n4", "return x * 2", 1),
        ("def f(x)", ">>> list(f(2))\n[0, 1]", "yield from range(x)", 1),
        ("def f(x)", "f(2) -> [0, 1]", "yield from range(x)", 1),
        ("def f(x)", ">>> a = [2, 1]\n>>> f(a)\n>>> a\n[1, 2]", "x.sort()", 3),
        ("def f(x)", "f([2, 1]) -> [1, 2]", "x.sort()", 1),
        ("def f(x)", ">>> f(range(2 + 2))\n6", "return sum(x)", 1),
        ("def f(x)", ">>> f(range(3)) == 3", "return sum(x)", 1),
        ("def f(x)", '>>> f(1)\n"1"\nNote: it is text.', "return str(x)", 1),
        ("def f(x)", ">>> f(0)\nTraceback (most recent call last):\nValueError: no", "raise ValueError('no')", 1),
    ],
)
def test_examples_choose_right_candidate_and_are_counted(signature, examples, body, count):
    stub = f'{signature}:\n    """Do it.\n\n' + "".join(f"    {line}\n" for line in examples.split("\n")) + '    """\n'
    samples = write_samples("samples.jsonl", ["    return 999", "    return 999", f"    {body}"])
    result = cycleprompt.code(stub, candidates=samples, cycles=0, run_examples=True)
    assert body in result.output
    assert result.details["evidence"] == {"examples": {"passed": count, "total": count, "skipped": 0, "failures": []}}


def test_assertions_keep_setup_and_drop_unrelated_or_unfinished_text():
    response = (
        "Some tests.\nassert f(1) == 2, 'one'\nvalues = [2, 1]\nf(values)\nassert values == [1, 2]\nassert g(1)\n"
        "def f(x):\n    return 0\nassert f([\n  1,\n]) == 3\nassert f(4) == ["
    )
    assert parse_assertions(response, {"f"}) == [
        "assert f(1) == 2",
        "values = [2, 1]\nf(values)\nassert values == [1, 2]",
        "assert f([1]) == 3",
    ]


@pytest.mark.sandbox
def test_recorded_assertions_choose_without_model_despite_wrong_ones():
    bodies = [
        "return x + 2",
        "return x + 2",
        "import os; os._exit(0)",
        "while True: pass",
        "return x + x",
        "return 2 * x",
    ]
    samples = write_samples("samples.jsonl", [f"    {body}" for body in bodies])
    tests = write_samples("tests.jsonl", ["assert solve(1) == 2\nassert solve(3) == 6", "assert solve(5) == 7\nass"])
    result = cycleprompt.code(STUB, candidates=samples, candidate_tests=tests, cycles=0)
    assert (evaluate_expression(result.output, "solve(5)"), result.calls) == (10, 0)
    assert result.details["evidence"]["generated_tests"]["agreeing"] == 2


@pytest.mark.sandbox
def test_trusted_failure_becomes_hint_and_test_writer_sees_no_solution():
    tests = [
        "```python\nassert solve(5) == 10\n```",
        "assert solve(5) == 10",
        "assert solve(5) == 10\nassert solve(1) == 9",
    ]
    model = create_model(code_write=[WRONG, WRONG, RIGHT], code_tests=tests)
    result = cycleprompt.code("Double a number.", model=model, generate_tests=True, samples=2)
    assert result.consistent and evaluate_expression(result.output, "solve(5)") == 10
    assert model.prompt_names == ["code_write"] * 2 + ["code_tests"] * 3 + [
        "code_write",
        "code_describe",
        "code_compare",
    ]
    assert all("def solve(x):" in request.prompt and "x + 2" not in request.prompt for request in model.requests[1:5])
    assert "assert solve(5) == 10 (got: 7)" in model.requests[5].prompt and "== 9" not in model.requests[5].prompt
    counts = result.details["evidence"]["generated_tests"]
    assert (counts["passed"], counts["total"], counts["skipped"]) == (1, 1, 1)


PROJECT = {
    "pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--no-such-option'\n",
    "src/shop/__init__.py": "from .prices import solve\n",
    "src/shop/rates.py": "RATE = 2\n",
    "src/shop/prices.py": 'from .rates import RATE\n\n\ndef solve(x):\n    """Apply the rate."""\n',
    "tests/test_prices.py": "import shop\n\ndef test_rate(tmp_path):\n    assert shop.solve(5) == 10\n",
}


@pytest.mark.sandbox
def test_user_tests_run_against_project_and_solution_is_written(server):
    write_files(PROJECT)
    server.set_responses(code_write=[WRONG, "def solve(x):\n    return x * RATE"], code_compare=format_verdict(True, 9))
    arguments = ["--spec", "src/shop/prices.py", "--tests", "tests/test_prices.py", "--write", *server.flags]
    process = run_command("code", *arguments)
    assert (process.returncode, process.stdout) == (0, "") and "Passes 1 of 1 of your tests." in process.stderr
    assert "test_rate fails: assert 7 == 10" in server.requests[1].prompt
    assert Path("src/shop/prices.py").read_text() == PROJECT["src/shop/prices.py"] + "    return x * RATE\n"
    process = run_command("code", *arguments)
    assert process.returncode == 2 and "no stub" in process.stderr


@pytest.mark.sandbox
def test_solution_that_fails_user_tests_is_not_written():
    write_files(
        {"stub.py": STUB, "test_it.py": "from solution import solve\ndef test_it():\n    assert solve(5) == 10"}
    )
    with pytest.raises(cycleprompt.ItemError, match=r"not written.*7 == 10"):
        cycleprompt.code(spec="stub.py", tests="test_it.py", write=True, model=create_model(code_write=WRONG))
    assert Path("stub.py").read_text() == STUB


@pytest.mark.parametrize("head", [b"\xef\xbb\xbf# caf\xc3\xa9\r\n", b"# coding: latin-1\r\n# caf\xe9\n"])
def test_write_keeps_encoding_line_endings_permissions_and_link(head):
    Path("real.py").write_bytes(head + b"def solve(x):\r\n\t...\r\nLAST = 1")
    Path("real.py").chmod(0o750)
    Path("link.py").symlink_to("real.py")
    cycleprompt.code(spec="link.py", write=True, model=create_model(code_write=RIGHT))
    assert Path("real.py").read_bytes() == head + b"def solve(x):\r\n\treturn x * 2\r\nLAST = 1"
    assert Path("real.py").stat().st_mode & 0o777 == 0o750 and Path("link.py").is_symlink()
    assert sorted(os.listdir()) == ["link.py", "real.py"]


def test_write_keeps_edit_made_during_run():
    def edit_and_respond(request):
        Path("stub.py").write_text("edited = True\n")
        return RIGHT

    Path("stub.py").write_text(STUB)
    with pytest.raises(cycleprompt.ItemError, match="changed during the run"):
        cycleprompt.code(spec="stub.py", write=True, model=create_model(code_write=edit_and_respond))
    assert Path("stub.py").read_text() == "edited = True\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": "Add.", "write": True}, "needs `spec`"),
        ({"tasks": ["Add.", "Subtract."], "tests": "broken.py"}, "one task"),
        ({"tasks": "Add.", "tests": "broken.py"}, "not valid Python"),
        ({"spec": "broken.py", "write": True}, "valid Python"),
        ({"tasks": "Add.", "generate_tests": True, "method": "best-of"}, "best-of"),
    ],
)
def test_invalid_arguments_are_refused_before_any_call(arguments, message):
    Path("broken.py").write_text("def (")
    with pytest.raises(cycleprompt.SetupError, match=message):
        cycleprompt.code(model=FakeModel(), **arguments)


@pytest.mark.real
def test_default_model_that_cannot_be_downloaded_names_an_alternative(tmp_path):
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    process = run_command("code", "Add two numbers.", env=environment)
    assert process.returncode == 2 and "--model to local:HuggingFaceTB/SmolLM2-1.7B-Instruct" in process.stderr
