"""How each failure of a service is classified, and how far it reaches."""

import asyncio
import logging
import random
import socket
import time

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import cycleprompt
from cycleprompt.errors import RequestRejectedError, RequestTimeoutError, TransientError, UnusableResponseError
from cycleprompt.execution import rate_limiter, retries
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.hosted import timeouts
from cycleprompt.providers.hosted.completions import parse_completion
from cycleprompt.providers.hosted.failures import ServerError
from scripted import build_completion, build_error, drop_connection
from scripted_providers import generate_responses
from support import run_command, write_task_file

REQUEST = ModelRequest("own", "Hello.")


@pytest.fixture
def short_delays(monkeypatch):
    monkeypatch.setattr(retries, "MAX_DELAY_SECONDS", 0.05)
    monkeypatch.setattr(retries, "MAX_OUTAGE_SECONDS", 1.0)


def write_code(server, item_count, **keywords):
    return cycleprompt.code(write_task_file(item_count), **{"method": "once", **server.options, **keywords})


def get_task_number(request):
    return int(request.prompt.partition("Add ")[2].split()[0])


def list_failed_ids(results):
    return [result.id for result in results if result.status == "failed"]


def build_gemini_error(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "37s"}]
    return web.json_response([{"error": {"code": 429, "message": "Quota exceeded", "details": details}}], status=429)


def test_only_items_that_always_fail_are_failed_among_1000_with_a_fifth_of_responses_bad(server, short_delays):
    rng, bad_numbers = random.Random(0), range(7, 1000, 50)
    permanent_faults = [
        lambda request: build_error(500),
        lambda request: asyncio.sleep(30),
        lambda request: build_error(503),
        lambda request: build_error(400, message="Invalid input"),
    ]
    transient_faults = [
        *permanent_faults[:3],
        drop_connection,
        lambda request: build_error(429, "rate_limit_exceeded"),
        lambda request: web.Response(text="<html>Gateway</html>", content_type="text/html"),
        lambda request: {"error": {"code": 502, "message": "Provider returned error"}},
        lambda request: build_completion("def solve(", "error"),
    ]

    def respond(request):
        if (number := get_task_number(request)) in bad_numbers:
            return permanent_faults[bad_numbers.index(number) % len(permanent_faults)](request)
        return rng.choice(transient_faults)(request) if rng.random() < 0.2 else f"x = {number}"

    server.responder = respond
    results = write_code(server, 1000, timeout=0.5, out="run")
    assert list_failed_ids(results) == [f"t{number}" for number in bad_numbers]
    assert all(result.output.endswith(f"x = {result.id[1:]}\n") for result in results if result.status == "ok")


@pytest.mark.parametrize("status", [400, 500])
def test_earlier_failures_do_not_stop_a_resumed_run(server, short_delays, status):
    server.responder = lambda request: build_error(status) if get_task_number(request) % 2 == 0 else None
    write_code(server, 40, out="run", concurrency=8)
    results = write_code(server, 42, out="run", concurrency=8)
    assert len(list_failed_ids(results)) == 21 and results[-1].status == "ok"


def test_server_with_one_slot_gets_no_repeated_call(server):
    slot = asyncio.Lock()

    async def respond(request):
        async with slot:
            await asyncio.sleep(0.04)

    server.responder = respond
    assert not list_failed_ids(write_code(server, 64, timeout=0.6))  # the last waits four times as long
    assert len(server.requests) == 64


def test_concurrency_shrinks_on_timeouts_and_long_queues():
    limiter = rate_limiter.AdaptiveRateLimiter("server", max_concurrency=10, timeout=1)
    limiter.in_flight, start_time = 9, time.monotonic()
    limiter.record_success(start_time - 2)
    limiter.record_success(start_time - 2)
    assert limiter.concurrency == pytest.approx(7)
    limiter.record_failure(RequestTimeoutError("slow"), time.monotonic(), is_service_failing=False)
    assert limiter.concurrency == pytest.approx(4.9)


def test_burst_of_rate_limits_is_one_reported_pause(server, monkeypatch, caplog):
    monkeypatch.setattr(rate_limiter, "MIN_REPORTED_PAUSE_SECONDS", 0.9)
    arrival_times = []

    def respond(request):
        arrival_times.append(time.monotonic())
        is_limited = arrival_times[-1] < arrival_times[0] + 0.9
        return build_error(429, message="Slow down", **{"Retry-After": "1"}) if is_limited else None

    server.responder, server.delay = respond, 0.1
    assert not list_failed_ids(write_code(server, 40, concurrency=16))
    assert len(server.requests) <= 40 + 16
    assert caplog.messages == [f"Waiting 1 s before retrying {server.url} (HTTP 429: Slow down)."]


def test_slow_response_is_reported(server, monkeypatch, caplog):
    monkeypatch.setattr(timeouts, "WAIT_NOTICE_SECONDS", 0.1)
    server.delay = 0.4
    with caplog.at_level(logging.WARNING):
        write_code(server, 1)
    assert f"Waiting for openai:scripted at {server.url}" in caplog.text


def test_outage_stops_the_run_and_fails_no_item(server, short_delays):
    server.responder = lambda request: build_error(503)
    with pytest.raises(cycleprompt.RunStoppedError, match="not answering"):
        write_code(server, 40, out="run")
    assert cycleprompt.load("run") == []


def test_same_rejection_of_many_items_stops_the_run(server):
    server.set_responses(code_describe=lambda request: build_error(400, message=f"Bad request {len(request.prompt)}"))
    with pytest.raises(cycleprompt.SetupError, match=r"16 items in a row .* Bad request"):
        write_code(server, 200, method="paper", concurrency=4)
    assert server.prompt_names.count("code_describe") < 25


def test_rejection_after_the_first_output_does_not_finish_the_item(server):
    server.set_responses(code_describe=[build_error(400, "context_length_exceeded", "maximum context length"), None])
    (failed,) = write_code(server, 1, method="paper", cycles=1, out="run")
    assert failed.status == "failed" and "maximum context length" in failed.error
    assert write_code(server, 1, method="paper", cycles=1, out="run")[0].cycles == 1
    assert server.prompt_names.count("code_write") == 1


@pytest.mark.parametrize(
    ("response", "error_type", "message"),
    [
        (build_error(400, message="You have reached your API usage limits"), cycleprompt.RunStoppedError, "limit"),
        (build_error(429, "insufficient_quota"), cycleprompt.RunStoppedError, "out of credit"),
        (build_error(402, message="Insufficient credits"), cycleprompt.RunStoppedError, "out of credit"),
        (build_gemini_error("GenerateRequestsPerDayPerProject"), cycleprompt.RunStoppedError, "daily quota"),
        (build_error(500, message="image input is not supported - hint"), cycleprompt.SetupError, "vision model"),
        (build_error(400, message="At most 0 image(s) may be provided"), cycleprompt.SetupError, "vision model"),
        (build_error(403, message="Country not supported"), cycleprompt.SetupError, "Country"),
        ({"error": {"code": 401, "message": "No auth"}}, cycleprompt.SetupError, "key"),
        (build_error(400, message="This model does not support image/webp"), RequestRejectedError, "webp"),
        (build_error(429, message="Request too large for gpt-4o"), RequestRejectedError, "too large"),
        ({"error": "The prompt exceeds the context length"}, RequestRejectedError, "longer context"),
        (build_error(403, message='Your input was flagged for "violence"'), UnusableResponseError, "flagged"),
        ({"error": {"code": 502, "message": "Upstream is down"}}, TransientError, "Upstream is down"),
        ({"choices": [{"error": {"message": "Lost"}, "message": {"content": "a"}}]}, TransientError, "Lost"),
        (build_completion("A frag", "abort"), TransientError, "abort"),
        (build_completion("A frag", None), TransientError, "finish_reason"),
    ],
)
def test_error_is_classified_by_scope(server, response, error_type, message):
    server.responder = lambda request: response
    with pytest.raises(error_type, match=message):
        generate_responses(server.options, REQUEST)


@pytest.mark.parametrize(
    ("response", "seconds"),
    [(build_gemini_error("GenerateRequestsPerMinute"), 37), (build_error(402, **{"Retry-After": "12"}), 12)],
)
def test_requested_delay_is_read(server, response, seconds):
    server.responder = lambda request: response
    with pytest.raises(TransientError) as caught:
        generate_responses(server.options, REQUEST)
    assert (caught.value.rate_limited, caught.value.wait) == (True, seconds)


@pytest.mark.parametrize("message", [{}, {"message": {"content": "def solve(x):\n    return 1"}}])
def test_content_filter_refuses_the_item(server, message):
    server.responder = lambda request: {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", **message}]}
    (result,) = write_code(server, 1)
    assert result.status == "failed" and "content filter" in result.error and len(server.requests) == 1


FIELD_NAMES = st.sampled_from(["content", "message", "logprobs", "error", "finish_reason", "prompt_tokens", "code"])
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["stop", "length", "", "\ud800"]),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(FIELD_NAMES, children, max_size=3),
)


@given(JSON_VALUES, JSON_VALUES)
def test_any_json_is_a_response_or_a_classified_error(choice, usage):
    try:
        response = parse_completion({"choices": [choice], "usage": usage}, {"messages": [{"role": "user"}]})
    except (TransientError, ServerError):
        return
    assert response.text.encode().decode() == response.text and isinstance(response.input_tokens, int)


def test_server_that_is_down_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound, and not listening
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        completed = run_command("code", "a", "--model", "openai:x", "--base-url", url)
        with pytest.raises(cycleprompt.SetupError, match="Start the server"):
            cycleprompt.code("a", model="ollama:x", base_url=url)
    assert completed.returncode == 2 and "Start the server" in completed.stderr
