"""Findings, their verification, and the formats and files that CI uses."""

import json
import shlex
from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.pipelines.check.findings import find_quotation
from cycleprompt.testing import FakeModel
from support import ROOT, parse_json_lines, run_command, write_files

MODULE = '''open("ran", "w")

class Box:
    @staticmethod
    async def fetch():
        """Promise one."""
        def count_calls():
            """Promise two."""
            nonlocal total
            return 22
        total = 0
        return count_calls
'''
HALF = 'def half(x):\n    """Return half of x. Never fails."""\n    return x * 2\n'
CONSISTENT = '{"consistent": true}'


def format_finding(**fields):
    defaults = {"promise": "Return half of x.", "input": "half(4)", "expected": 2, "actual": "16", "consistent": False}
    return json.dumps(defaults | fields)


def create_model(**responses):
    return FakeModel({"check_describe": "It doubles.", "check_compare": format_finding(), **responses})


def test_findings_are_printed_nothing_runs_and_only_changes_cost_calls(server):
    finding = format_finding(promise="Promise two.")
    server.set_responses(check_compare=lambda request: finding if "Promise two" in request.prompt else CONSISTENT)
    Path("box.py").write_text(MODULE)
    process = run_command("check", ".", *server.flags)
    assert process.returncode == 1 and "definitions without a docstring (1)" in process.stderr
    assert process.stdout == (
        "box.py:7: Box.fetch.count_calls does not do what its documentation says\n"
        '    Promise: "Promise two."\n    Input: half(4)\n    Expected: 2\n    Actual: 16\n'
    )
    assert not Path("ran").exists()
    assert not any(
        "Promise" in request.prompt for request in server.requests if request.prompt_name == "check_describe"
    )
    server.requests.clear()
    Path("box.py").write_text(HALF + MODULE)
    assert run_command("check", "box.py", *server.flags).stdout.startswith("box.py:10:")
    assert server.prompt_names == ["check_describe", "check_compare"] and "half" not in server.requests[0].prompt


def test_changed_constant_in_another_file_is_checked_again():
    write_files(
        {"a.py": 'from b import LIMIT\ndef f():\n    """Return 30."""\n    return LIMIT\n', "b.py": "LIMIT = 30\n"}
    )
    model = create_model(check_compare=lambda request: format_finding() if "300" in request.prompt else CONSISTENT)
    assert cycleprompt.check("a.py", model=model, out="run")[0].consistent
    Path("b.py").write_text("LIMIT = 300\n")
    assert cycleprompt.check("a.py", model=model, out="run")[0].details["finding"]["promise"] == "Return 30."


def test_unreadable_verdict_or_file_fails_and_is_retried():
    write_files({"a.py": HALF, "broken.py": "\ndef ("})
    model = create_model(check_compare=["Hmm.", CONSISTENT])
    assert "could not be read" in cycleprompt.check("a.py", model=model, out="run")[0].error
    checked, broken = cycleprompt.check(".", model=model, out="run")
    assert checked.consistent and broken.id == "broken.py:2" and broken.error.startswith("Cannot parse")


def test_promise_is_always_a_quotation():
    documentation = "Return half\nof x. Never fails.\n\nRaises: nothing"
    assert find_quotation("half  of x", documentation) == "half of x"
    assert find_quotation("It never fails", documentation) == "Never fails."


def test_spec_is_compared_with_each_nonempty_file():
    write_files({"script.py": "print(1)\n", "__init__.py": ""})
    model = create_model()
    assert [result.id for result in cycleprompt.check(".", spec="Print two.", model=model)] == ["script.py:1"]
    assert "Print two." in model.requests[1].prompt and "Print two." not in model.requests[0].prompt


def test_hook_passes_with_nothing_to_check_and_user_arguments():
    Path("empty.py").write_text("x = 1\n")
    assert run_command("check", "empty.py").returncode == 2
    entry = (ROOT / ".pre-commit-hooks.yaml").read_text().partition("entry: ")[2].partition("\n")[0]
    process = run_command(*shlex.split(entry, comments=True)[1:], "--format", "sarif", "empty.py")
    assert process.returncode == 0 and json.loads(process.stdout)["runs"][0]["results"] == []


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("fields", "body", "verification", "actual"),
    [
        ({}, "return x * RATE", "confirmed", "8"),
        ({}, "return x / RATE", "refuted", "2.0"),
        ({}, "return x[0]", "confirmed", "raises TypeError: 'int' object is not subscriptable"),
        ({"expected": "raises LookupError"}, "return {}[x]", "refuted", "raises KeyError: 4"),
        ({"expected": "raises ValueError"}, "return x", "confirmed", "4"),
        ({"input": "a = [1]\nhalf(a)\na", "expected": "[]"}, "x.append(1)", "confirmed", "[1, 1]"),
        ({}, "while True: x = f'{x}i'", "confirmed", "does not finish"),
        ({"expected": "[2]"}, "yield x // 2", "refuted", "[2]"),
        ({"input": "half(missing)"}, "return x", "not runnable", "16"),
        ({"input": "half(1, 2)"}, "return x", "not runnable", "16"),
        ({"input": "print(half(4))"}, "return x // 2", "refuted", "prints '2\\n'"),
        ({"input": "assert half(4) == 2", "expected": "True"}, "return x // 2", "not runnable", "16"),
        ({"input": "half(4).missing"}, "return x // 2", "not runnable", "16"),
        ({"input": "1 + 2"}, "return x", "not runnable", "16"),
        ({"expected": "about two"}, "return x", "not runnable", "16"),
        ({}, "open(__file__, 'w')", "not runnable", "16"),
        ({}, "return x\nimport not_installed", "not runnable", "16"),
    ],
)
def test_verification_runs_input_in_project(fields, body, verification, actual):
    module = f"from .rates import RATE\n{HALF}".replace("return x * 2", body)
    write_files({"app/__init__.py": "", "app/rates.py": "RATE = 2\n", "app/a.py": module})
    (result,) = cycleprompt.check("app", verify=True, model=create_model(check_compare=format_finding(**fields)))
    finding = result.details["finding"] or result.details["refuted"][0]
    assert (finding["verification"], finding["actual"]) == (verification, actual)
    assert result.consistent is (verification == "refuted") and Path("app/a.py").read_text() == module


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["json.py", "my-script.py", "n.IPYNB"])
def test_verification_loads_notebooks_and_files_that_cannot_be_imported_by_name(name):
    cells = [{"cell_type": "code", "source": source} for source in ("open('missing.csv')", HALF)]
    Path(name).write_text(json.dumps({"cells": cells}) if name.endswith("IPYNB") else HALF)
    assert cycleprompt.check(name, verify=True, model=create_model())[0].details["finding"]["actual"] == "8"


@pytest.mark.sandbox
def test_rebuilt_function_reveals_missed_fault():
    Path("a.py").write_text(HALF)
    rebuilt = "```python\ndef half(x):\n    return x // 2\n```\n```python\nhalf(0)\nhalf(4)\n```"
    model = create_model(check_compare=CONSISTENT, check_rebuild=rebuilt, check_differences=format_finding())
    assert cycleprompt.check("a.py", rebuild=True, model=model)[0].details["finding"]["verification"] == "confirmed"
    *_, rebuild, differences = (request.prompt for request in model.requests)
    assert "x * 2" not in rebuild and "half(4): the original gives 8" in differences and "half(0)" not in differences


def test_baseline_survives_moved_lines_but_not_changed_code(server):
    server.set_responses(check_compare=format_finding())
    write_files({"a.py": HALF, "b.py": HALF})
    arguments = ["--baseline", "known.json", *server.flags]
    assert "--update-baseline" in run_command("check", ".", *arguments).stderr
    for name in ("a.py", "b.py"):
        assert run_command("check", name, "--update-baseline", *arguments).returncode == 0
    Path("a.py").write_text("# Moved.\n\n" + HALF.replace("x * 2", "x*2  # reformatted"))
    process = run_command("check", ".", *arguments)
    assert (process.returncode, process.stdout) == (0, "") and "in the baseline (2)" in process.stderr
    Path("b.py").write_text(HALF.replace("2", "3"))
    process = run_command("check", ".", "--format", "json", *arguments)
    assert [line["id"] for line in parse_json_lines(process.stdout)] == ["b.py:1"] and process.returncode == 1


def test_github_annotations_escape_text(server):
    server.set_responses(check_compare=format_finding(actual="100%\n::error::injected"))
    write_files({"a,b.py": HALF, "broken.py": "\ndef ("})
    finding, failure = sorted(run_command("check", ".", "--format", "github", *server.flags).stdout.splitlines())
    assert finding.startswith("::error file=a%2Cb.py,line=1,") and finding.endswith("100%25%0A::error::injected")
    assert failure.startswith("::error file=broken.py,line=2,title=Not checked::Cannot parse")


def test_sarif_locates_findings_relative_to_repository(server):
    server.set_responses(check_compare=format_finding())
    write_files({".git/HEAD": "", "src/my file.py": f"\n{HALF}", "src/broken.py": "def ("})
    process = run_command("check", ".", "--format", "sarif", *server.flags, cwd="src")
    (run,) = json.loads(process.stdout)["runs"]
    (result,) = run["results"]
    location = {"artifactLocation": {"uri": "src/my%20file.py"}, "region": {"startLine": 2}}
    assert result["locations"] == [{"physicalLocation": location}] and "Input: half(4)" in result["message"]["text"]
    assert result["ruleId"] == run["tool"]["driver"]["rules"][0]["id"]
    assert not run["invocations"][0]["executionSuccessful"] and process.returncode == 1
