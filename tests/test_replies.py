"""Fences, JSON and verdicts, as models really write them."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.fences import FencedBlock, find_fenced_blocks
from cycleprompt.parsing.python import anonymize_code
from cycleprompt.parsing.structured import parse_json_response
from cycleprompt.parsing.verdicts import VerdictResponse, parse_rating, parse_verdict
from cycleprompt.pipelines.code.extraction import extract_module
from cycleprompt.pipelines.code.task import parse_task
from support import STUB, evaluate_expression


@pytest.mark.parametrize(
    ("text", "consistent"),
    [
        ("The cycle is consistent.", True),
        ("They match.\n**Verdict: consistent**", True),
        ('```json\n{"consistent": true, "score": 9}\n```', True),
        ('{"actual": [4], "consistent": true,}', True),
        ("Verdict: {'consistent': True, 'advice': 'use a }'}", True),
        ("{consistent: true}", True),
        ("The cycle is not consistent", False),
        ("The cycle is inconsistent.", False),
        ('Advice: make the result "consistent" with the task.', False),
        ("Difference: it adds.\nAdvice: fix it, and then\nthe cycle is consistent.", False),
        ('{"advice": "keep it consistent", "consistent": false}', False),
        ('{"advice": "nothing", "score": 0, "consistent": true}', False),
        ("I like turtles.", False),
    ],
)
def test_verdict_is_consistent_only_if_stated(text, consistent):
    assert parse_verdict(ModelResponse(text)).consistent is consistent


def test_verdict_reads_non_string_values_and_lone_surrogates():
    text = '{"wanted": null, "actual": 4, "consistent": false, "score": 2, "advice": "a\\ud83d"}'
    verdict = parse_verdict(ModelResponse(text))
    assert (verdict.score, verdict.hint) == (0.2, "Actual: 4\na?")


@pytest.mark.parametrize("response", [ModelResponse("The cycle is consistent", truncated=True), ModelResponse("")])
def test_truncated_or_empty_verdict_is_unusable(response):
    with pytest.raises(UnusableResponseError):
        parse_verdict(response)


@given(st.text("ab {}',", max_size=12), st.data())
def test_truncated_json_is_never_repaired(advice, data):
    text = json.dumps({"consistent": True, "advice": advice})
    assert parse_json_response(text[:-1] + ",}", VerdictResponse, "verdict").consistent
    with pytest.raises(UnusableResponseError, match="verdict could not be read"):
        parse_json_response(text[: data.draw(st.integers(0, len(text) - 1))], VerdictResponse, "verdict")


def test_fenced_blocks_have_language_and_closed_flag():
    blocks = find_fenced_blocks("Run:\n```sh\nls\n```\nThen: ~~~Python\nx = 1")
    assert blocks == [FencedBlock("ls\n", True, "sh"), FencedBlock("x = 1", False, "python")]


@pytest.mark.parametrize("filler", [" ", "\t", ". ", "`", "{ ", "not ", "<|a|>"])
def test_long_lines_take_linear_time(filler):
    response = ModelResponse(f"{filler * 50_000}x\ndef solve(x):\n    return x")
    start_time = time.process_time()
    assert "return x" in extract_module(response, parse_task(STUB))
    assert not parse_verdict(response).consistent
    assert parse_rating(response) is None
    assert time.process_time() - start_time < 3


@given(st.lists(st.sampled_from(["{", "}", '"', "'", ":", ",", "\\", "score", "[", "1", "\ud83d", " "])).map("".join))
def test_arbitrary_text_is_never_consistent(text):
    assert not parse_verdict(ModelResponse(text if text.strip() else "{")).consistent


def test_anonymized_code_has_no_names_comments_or_docstrings():
    code = '''
def is_prime(n):
    """Prime?"""
    def test_prime():
        nonlocal test_prime  # prime
        return 0
    return n and is_prime(n - 1) + test_prime()
'''
    anonymized = anonymize_code(code)
    assert "prime" not in anonymized.lower()
    assert evaluate_expression(anonymized, "function_1(3)") == 0
