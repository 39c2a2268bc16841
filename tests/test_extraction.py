"""Turning responses into modules, and merging them into stub files."""

import asyncio
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.pipelines.code.extraction import extract_module
from cycleprompt.pipelines.code.task import parse_task
from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox
from support import evaluate_expression, get_shared_path, parse_json_lines

STUB_FILE = 'import math\n\ndef twice(x):\n    return 2 * x\n\ndef solve(x):\n    """Double it."""\n'
CODE = "def solve(x):\n    return x * 2"
DRAFT = "def solve(x):\n    return x + 2"


def extract_text(text, task=STUB_FILE):
    return extract_module(ModelResponse(text), parse_task(task))


@pytest.mark.parametrize(
    "text",
    [
        CODE,
        *(f"Here:\n```{language}\n{CODE}\n```\nDone." for language in ("", "py", "Python3", "python")),
        f"~~~python\n{CODE}\n~~~",
        f"```python\n{CODE}\n```".replace("\n", "\r\n"),
        f"```python {CODE}\n```",
        f"```{CODE}```",
        f"```python\n{CODE}",
        f"{CODE}\n```\nThat is all.",
        f"Sure, here it is.\n{CODE}\nThat doubles it.",
        f"Use it so:\n```python\nprint(solve(input()))\n```\n```python\n{CODE}\n```\nIt prints:\n```\n4\n```",
        "```python\ndef helper(x):\n    return x + x\n```\nand\n```python\ndef solve(x):\n    return helper(x)\n```",
        "```python\nK = 2\n```\nand\n```python\ndef solve(x):\n    return K * x\n```",
        f"```python\n{CODE}\n\nassert solve(1) == 3\nprint(solve(2))\n```",
        f"{CODE}\nvalues = [1]\nresult = solve(values[3])\nprint(result)\nif __name__ == '__main__':\n    1 / 0",
        f"{CODE}\ndef check(f):\n    assert f(1) == 3\ncheck(solve)",
        f"{CODE}\ndef test_solve():\n    assert solve(1) == 3\ntest_solve()",
        "    return x * 2",
        "return x * 2",
        "```python\n    y = x\n    return y + x\n```",
        "    return helper(x)\n\ndef helper(x):\n    return 2 * x\n\nopen('missing')\ndef unfinished(a, b",
        "def solve(x):\n    return math.floor(twice(x))",
        "def solve(number): return number * 2",
        "def solve(x, factor=2):\n\treturn x * factor",
        "def twice(x, y):\n    return x + y\ndef solve(x):\n    return twice(x, x)",
        "```python\ndef solve(x):\n    fence = '''\n```\ntext\n```\n'''\n    return x * 2\n```",
        "import functools\n@functools.cache\ndef solve(x):\n    return 42 if x > 4000 else solve(x + 1)\n"
        "for start in range(4000, 0, -100):\n    solve(start)",
        "solve = lambda x: x * 2",
        f"```python\n{DRAFT}\n```\nNo, that adds.\n</think>\n\n{CODE}",
        f"```python\n{DRAFT}\n```\nCorrected:\n```python\n{CODE}\n```",
        f"```python\n{DRAFT}\n```\nCorrected:\n{CODE}",
        f"```python\n{CODE}\n```\nUse:\n```python\ndef solve(x): ...\nprint(solve(1))\n```",
        f"```python\n{CODE}\n```<|eot_id|>",
        f"<solution>{CODE}\n</solution>",
        f"{CODE}  # \ud83d",
        "def fill():\n    D.update({21: 42})\nD = {}\nfill()\ndef solve(x):\n    return D[x]",
        "def start():\n    global K\n    K = 2\nstart()\ndef solve(x):\n    return K * x",
        "def solve(x):\n    return D[x]\nD = {}\nfor i in range(30):\n    D[i] = i * 2",
        "from functools import singledispatch\n@singledispatch\ndef solve(x):\n    return 0\n"
        "@solve.register\ndef _(x: int):\n    return 2 * x\n@solve.register\ndef _(x: str):\n    return x",
        "def solve(x):\n    return x\nbase = solve\ndef solve(x):\n    return 2 * base(x)",
        'def solve(x):\n  text = """a\n  b"""\n  return x * 2 + len(text) - 5',
    ],
)
def test_extracted_module_keeps_behaviour_without_demonstrations(text, capsys):
    module = extract_text(text)
    assert not parse_task(STUB_FILE).find_static_error(module)
    assert evaluate_expression(module, "solve(21)") == 42
    assert not capsys.readouterr().out


def test_only_bodies_and_needed_imports_change():
    stub_file = '''#!/usr/bin/env python
"""Shapes."""

import os  # for later

SIDES = {'square':4}


# Rounded down.
def get_side(area: float, *, scale = 1) -> int:
    \'\'\'Return the side.\'\'\'
    # Keep this.
    raise NotImplementedError("later")


class Box:
    def get_volume(self): ...

    def get_name(self):
        return 'box'  # é
'''
    response = """
import math, sys
SIDES = {"square": 5}
class Box:
  def get_volume(self):
    return self._cube(2)
  def _cube(self, side):
    return side ** 3
  def get_name(self):
    return "changed"
def get_side(area, *, scale=1):
  "Other words."
  return math.isqrt(area) * scale  # exact
"""
    expected = (
        stub_file.replace("# for later\n", "# for later\nimport math\n")
        .replace('raise NotImplementedError("later")', "return math.isqrt(area) * scale  # exact")
        .replace(" ...\n", "\n        return self._cube(2)\n\n    def _cube(self, side):\n      return side ** 3\n")
    )
    assert extract_text(response, stub_file) == expected


def test_missing_stub_is_a_static_error():
    task = parse_task('def pack(s):\n    """Pack."""\n\ndef unpack(s):\n    pass\n\ndef hook(): ...\n')
    assert list(task.stubs) == ["pack", "hook"]
    assert "hook" in task.find_static_error(extract_module(ModelResponse("def pack(s):\n    return s"), task))


def test_script_keeps_its_output_but_not_its_example():
    script = "def greet():\n    return 'hi'\n\nprint(greet())\n"
    assert extract_text(script, "Print a greeting.") == script
    assert extract_text(f"{script}\n# Example usage\nprint(greet() * 2)\n", "Print a greeting.") == script


def test_truncated_code_is_unusable_even_if_it_parses():
    with pytest.raises(UnusableResponseError, match="length limit"):
        extract_module(ModelResponse(f"```python\n{CODE}", truncated=True), parse_task(STUB_FILE))


FRAGMENTS = ["```", "~~~", "python", "\n", "\r\n", " ", "    ", CODE, "return x", "Hello.", "{", '"', "}", "(", "\0"]
FRAGMENTS += [";", "# c", "x = 1", "print(x)", "import os", "@twice\n", "\\", "\f", "class A:", "pass", "assert x"]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), st.booleans(), st.sampled_from([STUB_FILE, "Add."])
)
def test_any_response_gives_module_or_hint_or_is_unusable(text, truncated, task_text):
    task = parse_task(task_text)
    try:
        code = extract_module(ModelResponse(text, truncated), task)
    except UnusableResponseError:
        assert truncated or not text.strip()
    else:
        if not task.find_static_error(code):
            assert ("Double it." if task.stubs else "Add.") in task.add_docstring(code)


@pytest.mark.sandbox
def test_extraction_keeps_behaviour_of_every_right_recorded_response():
    """Each response is wrapped in one of several forms, and must still pass its task's hidden tests."""
    forms = ["{}", "Here it is:\n```python\n{}\n```\nDone.", "<think>\nPlan.\n</think>\n```\n{}\n```<|im_end|>"]
    problem_text = gzip.decompress(get_shared_path("code/HumanEval.jsonl.gz").read_bytes()).decode()
    problems = {problem["task_id"]: problem for problem in parse_json_lines(problem_text)}
    tasks = {key: parse_task(problem["prompt"], problem["entry_point"]) for key, problem in problems.items()}
    responses = {}
    for path in sorted(get_shared_path("recorded").glob("*.verdicts.jsonl")):
        samples = parse_json_lines(path.with_name(path.name.replace(".verdicts", "")).read_text())
        for sample, verdict in zip(samples, parse_json_lines(path.read_text()), strict=True):
            if verdict["passed"]:
                responses[sample["task_id"], sample["completion"]] = None
    programs = {}
    for index, (key, completion) in enumerate(responses):
        module = extract_module(ModelResponse(forms[index % len(forms)].format(completion)), tasks[key])
        programs[f"{module}\n{problems[key]['test']}\ncheck({problems[key]['entry_point']})"] = key
    with BubblewrapSandbox() as sandbox:
        results = asyncio.run(gather(sandbox.run(program, 60) for program in programs))
    assert len(programs) > 1000
    assert [(key, result.error) for key, result in zip(programs.values(), results, strict=True) if result.error] == []
