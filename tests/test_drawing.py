"""The image, SVG and chart maps, and the imagine pipeline."""

import asyncio
import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cycleprompt
from cycleprompt.errors import UnusableResponseError
from cycleprompt.pipelines.caption.backward.svg import render_svg, sanitize_svg
from cycleprompt.testing import FakeModel
from responses import format_verdict
from responses.drawing import SVG
from support import create_image, run_command

IMAGE_MODEL = {"image_model": "openai:gpt-image-1"}
SVG_FRAGMENTS = ["<g/>", "<rect/>", '<image href="x"/>', '<g><image href="x"/></g>', '<use href="x"/>', "<script/>"]


def render_colours(content):
    svg = f'<svg viewBox="0 0 64 48"><rect width="1" height="1" fill="white"/>{content}</svg>'
    return {colour for _, colour in asyncio.run(render_svg(svg)).open().getcolors(2**20)}


def format_chart(value):
    return json.dumps({"kind": "vertical_bar", "categories": ["north", "south"], "series": [{"values": [10, value]}]})


def caption_chart(**responses):
    defaults = {
        "caption_chart": "North is 10 and south is 21.",
        "chart_describe": lambda request: format_chart(21 if "south is 21" in request.prompt else 12),
        "chart_read": format_chart(12),
    }
    model = FakeModel(defaults | responses)
    return cycleprompt.caption(create_image(), backward="chart", model=model), model


def test_wrong_value_is_not_consistent_even_if_the_drawing_is_accepted():
    result, _ = caption_chart(pictures_compare=format_verdict(True, 10))
    assert (result.consistent, result.score, result.stop) == (False, 0.3333, "repeat")
    assert result.steps[0].hint == "at south: the image shows 12, the caption 21."


def test_wrong_drawing_is_not_consistent_even_if_the_values_agree():
    result, _ = caption_chart(
        chart_read=format_chart(21),
        pictures_compare=format_verdict(False, 6),
        caption_revise="North is 10 and south is 21.",
    )
    assert (result.consistent, result.score) == (False, 0.6)


def test_wrong_value_is_corrected_with_one_blind_reading():
    verdicts = [format_verdict(False, 9, caption="North is 10 and south is 12."), format_verdict(True, 10)]
    result, model = caption_chart(pictures_compare=verdicts)
    assert (result.output, result.consistent, result.calls) == ("North is 10 and south is 12.", True, 6)
    assert [row["value"] for row in result.details["table"]] == [10, 12]
    requests = {request.prompt_name: request for request in reversed(model.requests)}
    assert "south" not in requests["chart_read"].prompt and not requests["chart_describe"].images
    assert "the image shows 12" in requests["pictures_compare"].prompt


@pytest.mark.parametrize("reading", ['{"kind": "other"}', "No data."])
def test_unsupported_or_unreadable_chart_is_unchecked(reading):
    result, _ = caption_chart(chart_read=reading, pictures_compare=format_verdict(True, 10))
    assert (result.consistent, result.stop) == (None, "unusable")


@pytest.mark.parametrize(
    "content",
    [
        '<image href="PATH" width="64" height="48"/>',
        '<image xlink:href="file://PATH" width="64" height="48"/>',
        '<filter id="f"><feImage href="PATH"/></filter><rect width="64" height="48" fill="white" filter="url(#f)"/>',
        '<use href="PATH#a"/><style>@import "PATH";</style><g style="fill: url(PATH)"/>',
    ],
)
def test_svg_cannot_load_a_file(content):
    path = str(create_image().resolve())
    assert path not in sanitize_svg(f"<svg><rect/>{content.replace('PATH', path)}</svg>")
    assert render_colours(content.replace("PATH", path)) == {(255, 255, 255)}


@pytest.mark.parametrize("font", ["", 'font-family="Comic Sans"', 'style="font-family: Arial; fill: black"'])
def test_svg_text_is_rendered_in_any_font(font):
    assert (0, 0, 0) in render_colours(f'<text y="30" font-size="30" {font}>Hi</text>')


@given(st.lists(st.sampled_from(SVG_FRAGMENTS)).map("".join))
def test_sanitized_svg_keeps_shapes_and_drops_references(content):
    sanitized = sanitize_svg(f"<svg><rect/>{content}</svg>")
    assert sanitized.count("<rect") == content.count("<rect") + 1
    assert not any(text in sanitized for text in ("image", "href", "script"))


@pytest.mark.parametrize("text", ["", "<svg><rect/>", "<svg><rect/>&x;</svg>", "<svg><g/></svg>"])
def test_invalid_svg_is_rejected(text):
    with pytest.raises(UnusableResponseError):
        sanitize_svg(text)


def test_paper_method_makes_nine_calls_and_compares_side_by_side(server):
    result = cycleprompt.caption(create_image(), method="paper", out="run", **IMAGE_MODEL, **server.options)
    assert server.prompt_names == ["caption", *["draw", "pictures_compare_paper"] * 4]
    assert (len(result.steps), result.chosen, result.calls) == (5, 4, 9)
    assert [request.body for request in server.requests[1::2]] == [
        {"model": "gpt-image-1", "prompt": step.output} for step in result.steps[:4]
    ]
    composite = server.requests[-1].images[0].open()
    left, right = (composite.getpixel((composite.width * n // 4, composite.height // 2)) for n in (1, 3))
    assert left[0] > 240 > left[2] and right[2] > 240 > right[0]
    assert all(step.evidence.open().size == composite.size for step in cycleprompt.load("run")[0].steps[:4])


def test_image_cycle_stops_when_consistent(server):
    server.set_responses(pictures_compare=format_verdict(True, 9))
    assert cycleprompt.caption(create_image(), **IMAGE_MODEL, **server.options).calls == 3


@pytest.mark.parametrize(
    ("drawings", "calls", "cycles"), [(["<svg><rect></svg>", SVG], 2, 1), (["I cannot."], 2, 0), ([SVG], 1, 1)]
)
def test_invalid_svg_gets_one_repair(server, drawings, calls, cycles):
    server.set_responses(svg_draw=drawings)
    result = cycleprompt.caption(create_image(), backward="svg", cycles=1, **server.options)
    assert (server.prompt_names.count("svg_draw"), result.cycles) == (calls, cycles)


def test_chart_run_resumes_and_exports_table_and_strip(server):
    for _ in range(2):
        server.requests.clear()
        assert (
            run_command("caption", create_image(), "--backward", "chart", "--out", "run", *server.flags).returncode == 0
        )
    assert not server.requests
    assert run_command("export", "run", "table.csv", "--format", "table").returncode == 0
    rows = list(csv.reader(Path("table.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:] == [["red.png", "sales", "'=a", "1.0"], ["red.png", "sales", "b", "-2.0"]]
    cycleprompt.export("run", "strip.png")
    assert Image.open("strip.png").width > 3 * 320


def test_imagine_drifts_under_paper_and_holds_to_the_text_under_cycle(server):
    drifting = cycleprompt.imagine("A happy day", method="paper", cycles=3, **IMAGE_MODEL, **server.options)
    assert drifting.consistent is None
    assert server.prompt_names == ["draw", "caption"] * 3
    assert server.requests[2].prompt == drifting.steps[0].reconstruction
    server.requests.clear()
    server.set_responses(imagine_compare=[format_verdict(False, score) for score in (3, 8, 5)])
    completed = run_command(
        "imagine", "A happy day", "--cycles", "3", "--image-model", "openai:x", "--out", "run", *server.flags
    )
    assert all(("happy" in request.prompt) == (request.prompt_name != "caption") for request in server.requests)
    (result,) = cycleprompt.load("run")
    assert result.chosen == 1 and Path(completed.stdout.strip()).read_bytes() == result.output.data
