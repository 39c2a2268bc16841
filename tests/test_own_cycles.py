from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.testing import FakeModel
from responses import format_verdict
from support import ROOT, create_image, parse_json_lines, run_command

IMAGE_CYCLE = 'source_type = "image"\nforward = "Name it."\nbackward = "{{ output }}"\ndiscriminator = "{{ output }}?"'


@pytest.mark.parametrize("name", ["sql", "translate"])
def test_example_cycles_run_resume_and_export(server, name):
    server.set_responses(verdict_form=[format_verdict(False), format_verdict(True)])
    for _ in range(2):
        arguments = ("run", ROOT / f"examples/{name}.toml", "The secret.", "--out", "run", "--json", *server.flags)
        assert parse_json_lines(run_command(*arguments).stdout)[0]["consistent"]
    assert ["secret" in request.prompt for request in server.requests] == [True, False, True] * 2
    assert "Fix it." in server.requests[3].prompt
    assert cycleprompt.export("run", "out.csv") == 1


def test_backward_template_cannot_use_source():
    Path("own.toml").write_text('forward = "{{ source }}"\nbackward = "{{ source }}"\ndiscriminator = "x"')
    with pytest.raises(cycleprompt.SetupError, match="backward: Unknown variable 'source'"):
        cycleprompt.run("own.toml", "text", model=FakeModel())


def test_functions_replay_their_calls_and_fail_one_item():
    async def backward(model, output):
        return await model(output)

    model = FakeModel("Text.")
    cycle = cycleprompt.Functions(lambda model, source, hints: model(str(1 / int(source))), backward, lambda *_: True)
    for _ in range(2):
        succeeded, failed = cycleprompt.run(cycle, ["1", "0"], out="run", model=model)
        assert succeeded.consistent and "ZeroDivisionError" in failed.error
    assert len(model.requests) == 2


def test_changed_function_replaces_stored_result():
    for expected in ("first", "second"):
        cycle = cycleprompt.Functions(lambda *_, text=expected: text, lambda *_: "", lambda *_: True)
        cycleprompt.run(cycle, "source", out="run", model=FakeModel())
        assert [result.output for result in cycleprompt.load("run")] == [expected]


def test_functions_on_images_show_backward_model_no_image():
    cycle = cycleprompt.Functions(
        lambda model, image, hints: model("Name it.", image),
        lambda model, output: model(output),
        lambda model, image, reconstruction, output: model("Compare.", image),
        source_type="image",
    )
    model = FakeModel(["Red.", "A colour.", "Consistent."])
    result = cycleprompt.run(cycle, create_image().read_bytes(), model=model)
    assert (result.output, result.consistent, result.source.open().size) == ("Red.", True, (64, 48))
    assert [len(request.images) for request in model.requests] == [1, 0, 1]


def test_template_cycle_on_directory_of_images(server):
    Path("own.toml").write_text(IMAGE_CYCLE)
    create_image("images/red.png")
    server.set_responses(own_forward="Red.", verdict_form=format_verdict(True))
    assert run_command("run", "own.toml", "images", *server.flags).stdout == "Red.\n"
    assert [len(request.images) for request in server.requests] == [1, 0, 1]


def test_image_given_to_text_cycle_names_source_type():
    with pytest.raises(cycleprompt.SetupError, match="source_type"):
        cycleprompt.run(ROOT / "examples/sql.toml", create_image().read_bytes(), model=FakeModel())


def test_prompt_override_is_checked_before_any_call_and_treats_input_as_text():
    model = FakeModel("x = 1")
    Path("prompts").mkdir()
    Path("prompts/code_write.j2").write_text("Do {{ tsak }}")
    with pytest.raises(cycleprompt.SetupError, match="Did you mean 'task'"):
        cycleprompt.code("it", prompts="prompts", model=model)
    Path("prompts/code_write.j2").write_text("Do {{ task }}")
    cycleprompt.code("{{ 7 * 7 }}", prompts="prompts", method="once", model=model)
    assert [request.prompt for request in model.requests] == ["Do {{ 7 * 7 }}"]
