"""The caption cycle and `score` on the real default model."""

import pytest

import cycleprompt
from support import get_sample_image_path, write_json_lines

pytestmark = pytest.mark.real


def test_default_cycle_returns_checked_caption():
    result = cycleprompt.caption(get_sample_image_path("chelsea.png"), words=40)
    assert "cat" in result.output.lower() and len(result.output.split()) <= 40
    assert " ".join(claim["text"] for claim in result.claims) == result.output
    assert 0 < result.score < 1


def test_score_flags_only_false_claim():
    path = get_sample_image_path("chelsea.png")
    write_json_lines(
        "rows.jsonl", [{"file_name": str(path), "text": "A cat looks ahead. A red bus stands in the snow."}]
    )
    result = cycleprompt.score(path, captions="rows.jsonl")
    assert [claim["supported"] for claim in result.claims] == [True, False]


def test_default_model_uses_name_from_instruction():
    path = get_sample_image_path("astronaut.png")
    output = cycleprompt.caption(path, instruction="The woman is called Anna.", words=25).output
    assert "Anna" in output and len(output.split()) > 5


def test_default_model_fails_when_it_ignores_language():
    with pytest.raises(cycleprompt.ItemError, match="did not comply"):
        cycleprompt.caption(get_sample_image_path("chelsea.png"), instruction="Write alt text in German.", words=30)
