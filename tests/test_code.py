import asyncio
import itertools
from pathlib import Path

import pytest

import cycleprompt
from responses import format_verdict
from scripted import build_completion
from support import STUB, evaluate_expression, parse_json_lines, run_command, write_json_lines

RIGHT, WRONG = "def solve(x):\n    return x * 2", "def solve(x):\n    return x + 1"


def test_paper_method_makes_twelve_calls_and_hides_task_from_backward_model(server):
    numbers = itertools.count()
    server.set_responses(
        code_write=lambda request: f'def solve(x):\n    """Double the secret number."""\n    return {next(numbers)}'
    )
    result = cycleprompt.code(STUB, method="paper", **server.options)
    assert server.prompt_names == ["code_write", "code_describe", "code_compare_paper"] * 4
    assert not any("secret" in request.prompt for request in server.requests if request.prompt_name == "code_describe")
    assert all(step.hint in server.requests[9].prompt for step in result.steps[:3])
    assert (result.calls, result.cycles, result.stop, result.consistent) == (12, 4, "limit", False)
    assert evaluate_expression(result.output, "solve(0)") == 3
    assert "Double the secret number" in evaluate_expression(result.output, "solve.__doc__")


def test_earlier_solution_stays_unless_new_one_scores_higher(server):
    server.set_responses(code_write=[RIGHT, WRONG], code_compare=[format_verdict(False, 7), format_verdict(False, 7)])
    result = cycleprompt.code(STUB, **server.options)
    assert (result.stop, evaluate_expression(result.output, "solve(5)")) == ("no-gain", 10)
    assert "solve" not in server.requests[1].prompt


def test_static_error_becomes_hint_without_model_call(server):
    server.set_responses(
        code_write=["def solve(x:", "def other(x):\n    return x", RIGHT], code_compare=format_verdict(True, 10)
    )
    assert cycleprompt.code(STUB, **server.options).consistent
    assert server.prompt_names == ["code_write", "code_write", "code_write", "code_describe", "code_compare"]
    assert "not valid Python" in server.requests[2].prompt and "does not define" in server.requests[2].prompt


@pytest.mark.parametrize(
    "later",
    [
        build_completion(WRONG, "length"),
        build_completion(None, refusal="No."),
        build_completion(None, "content_filter"),
        "",
    ],
)
@pytest.mark.parametrize("method", ["cycle", "paper"])
def test_unusable_later_response_keeps_earlier_output_with_note(server, later, method):
    server.set_responses(code_write=[RIGHT, later])
    result = cycleprompt.code(STUB, method=method, **server.options)
    assert (result.stop, result.cycles, evaluate_expression(result.output, "solve(5)")) == ("unusable", 1, 10)
    assert result.note


def test_command_reports_inconsistent_result(server):
    server.set_responses(code_compare="Bananas.")
    process = run_command("code", "Double a number.", *server.flags, "--json")
    (line,) = parse_json_lines(process.stdout)
    assert (process.returncode, line["consistent"]) == (0, False)
    assert {"id", "status", "output", "consistent", "score", "stop", "cycles", "calls", "error"} <= set(line)
    assert "never became consistent" in process.stderr and "Step 1" in process.stderr


def test_text_that_names_a_file_is_refused(server):
    Path("task.py").write_text(STUB)
    process = run_command("code", "task.py", *server.flags)
    assert process.returncode == 2 and "--spec" in process.stderr and not server.requests
    assert "secret" in run_command("code", "--spec", "task.py", *server.flags).stdout


def test_best_of_takes_distinct_samples_with_run_directory(server):
    server.set_responses(
        code_write=[WRONG, RIGHT, WRONG + " + 1"],
        code_rate=lambda request: f"Score: {9 if 'x * 2' in request.prompt else 2}",
    )
    result = cycleprompt.code(STUB, method="best-of", control_calls=6, temperature=0, out="run", **server.options)
    assert server.prompt_names == ["code_write"] * 3 + ["code_rate"] * 3
    assert sorted(request.body["temperature"] for request in server.requests[:3]) == [0, 0.8, 0.8]
    assert evaluate_expression(result.output, "solve(5)") == 10


def test_self_refine_has_no_backward_step(server):
    cycleprompt.code(STUB, method="self-refine", control_calls=6, **server.options)
    assert server.prompt_names == ["code_write", "code_critique"] * 3


@pytest.mark.sandbox
def test_failed_example_becomes_hint(server):
    server.set_responses(code_write=[WRONG, RIGHT], code_compare=format_verdict(True, 10))
    assert cycleprompt.code(STUB, run_examples=True, **server.options).consistent
    assert "solve(2) should give 4, but gave 3" in server.requests[1].prompt


@pytest.mark.sandbox
def test_candidates_are_chosen_by_examples_then_by_agreement_with_no_model():
    bodies = ["x + 1", "x + 1", "x + 1", "x * x", "x + x", "2 * x"]
    samples = write_json_lines(
        "samples.jsonl", ({"task_id": "t", "completion": f"    return {body}"} for body in bodies)
    )
    result = cycleprompt.code(STUB, candidates=samples, cycles=0, run_examples=True)
    assert (evaluate_expression(result.output, "solve(5)"), result.calls) == (10, 0)


def test_each_role_can_have_its_own_model(server):
    cycleprompt.code(STUB, cycles=1, backward_model="openai:b", discriminator_model="openai:d", **server.options)
    assert [request.body["model"] for request in server.requests] == ["scripted", "b", "d"]


def test_sync_and_async_calls_work_inside_running_loop_and_store_nothing(server):
    async def notebook():
        return cycleprompt.code(["a", "b"], **server.options), await cycleprompt.acode({"x": "a"}, **server.options)

    blocking, awaited = asyncio.run(notebook())
    assert [result.id for result in (*blocking, *awaited)] == ["1", "2", "x"]
    assert blocking[0].output == awaited[0].output
    assert not list(Path().iterdir())
