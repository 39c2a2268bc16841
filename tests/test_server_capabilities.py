"""The check before the first item, and the request fields that each kind of server gets."""

import asyncio

import pytest
from aiohttp import web
from PIL import Image

import cycleprompt
from cycleprompt.images import EncodedImage
from cycleprompt.models.protocols import ModelRequest, SamplingOptions
from cycleprompt.providers.hosted.profiles import parse_parameter_count
from cycleprompt.providers.hosted.scheduling import FirstRequestScheduler, SlotScheduler
from scripted import build_completion, build_error, build_logprobs_completion
from scripted_providers import generate_responses, pose_as_llama_cpp, pose_as_ollama, pose_as_provider, pose_as_vllm
from support import create_image

IMAGE = EncodedImage.from_image(Image.new("RGB", (64, 48), "red"))
PLAIN = ModelRequest("own", "Hello.")
YES_NO = ModelRequest("own", "Is it red?", (IMAGE,), yes_no=True)
SCHEMA = {"type": "object", "properties": {"name": {"type": "string", "default": ""}}}


def get_optional_fields(request):
    return {name: value for name, value in request.body.items() if name not in ("model", "messages")}


@pytest.mark.parametrize(
    ("pose", "arguments", "message"),
    [
        (pose_as_ollama, {"features": ["completion"]}, "reads only text.*ollama show"),
        (pose_as_ollama, {"context_length": 2048}, "2,048 tokens.*OLLAMA_CONTEXT_LENGTH"),
        (pose_as_llama_cpp, {"vision": False}, "--mmproj"),
        (pose_as_llama_cpp, {"context_length": 512}, "--ctx-size"),
    ],
)
def test_unsuitable_model_is_a_setup_error_before_any_item(server, pose, arguments, message):
    with pytest.raises(cycleprompt.SetupError, match=message):
        cycleprompt.caption([create_image(), create_image("blue.png", "blue")], **pose(server, **arguments))
    assert not server.requests


def test_missing_model_is_reported_with_those_that_exist(server, monkeypatch):
    with pytest.raises(cycleprompt.SetupError, match=r"no model 'qwen'. It has: Qwen/Qwen3-8B"):
        cycleprompt.code("a", **pose_as_vllm(server) | {"model": "openai:qwen"})
    keywords = pose_as_ollama(server) | {"model": "ollama:other"}
    server.metadata["/api/show"] = lambda: web.json_response({"error": "model 'other' not found"}, status=404)
    with pytest.raises(cycleprompt.SetupError, match="ollama pull other"):
        cycleprompt.code("a", **keywords)
    pose_as_provider(server, monkeypatch, "openai:gpt-4o")
    with pytest.raises(cycleprompt.SetupError, match="model's name"):
        cycleprompt.code("a", model="openai:gpt-40")
    assert not server.requests


def test_preflight_waits_while_the_model_loads(server, caplog):
    keywords = pose_as_llama_cpp(server)
    listings = iter([build_error(503, message="Loading model"), server.metadata["/v1/models"]])
    server.metadata["/v1/models"] = lambda: next(listings)
    assert generate_responses(keywords)[0].prefill and "to load its model" in caplog.text


def test_prompt_that_ollama_truncates_fails_its_item_and_is_not_replayed(server):
    keywords = pose_as_ollama(server) | {"method": "once", "out": "run"}
    server.set_responses(code_write=[build_completion("x = 1") | {"usage": {"prompt_tokens": 4096}}, "x = 2"])
    with pytest.raises(cycleprompt.ItemError, match="OLLAMA_CONTEXT_LENGTH"):
        cycleprompt.code("a", **keywords)
    assert cycleprompt.code("a", **keywords).output.endswith("x = 2\n")


def test_server_without_a_model_list_is_not_probed(server):
    capabilities, _ = generate_responses(server.options, ModelRequest("own", "a", schema=SCHEMA, yes_no=True))
    assert not (server.probes or capabilities.logprobs or capabilities.json_schema)
    assert get_optional_fields(server.requests[0]) == {"max_tokens": 16384}


@pytest.mark.parametrize("honours_fields", [True, False])
def test_unidentified_server_is_probed(server, honours_fields):
    server.metadata["/v1/models"] = {"data": [{"id": "scripted"}]}
    if not honours_fields:
        server.probe_responder = lambda request: build_completion("Yes")
    capabilities, _ = generate_responses(server.options)
    assert (capabilities.logprobs, capabilities.json_schema, len(server.probes)) == (honours_fields, honours_fields, 2)


def test_failed_probe_does_not_turn_a_capability_off(server):
    server.probe_responder = lambda request: build_error(503)
    assert generate_responses(pose_as_llama_cpp(server))[0].logprobs


def test_ollama_is_recognised_behind_the_openai_prefix(server):
    pose_as_ollama(server, features=["completion"])
    server.metadata |= {"/v1/models": {"data": [{"id": "me/a", "owned_by": "me"}]}, "/api/version": {"version": "1"}}
    assert not generate_responses(server.options)[0].images


def test_user_overrides_capabilities(server):
    keywords = pose_as_llama_cpp(server) | {"cycles": 1}
    cycleprompt.code("a", **keywords)
    assert "response_format" in server.requests[-1].body and len(server.probes) == 1
    cycleprompt.code("a", capabilities={"json_schema": False, "logprobs": False}, **keywords)
    assert "response_format" not in server.requests[-1].body and len(server.probes) == 1
    with pytest.raises(cycleprompt.SetupError, match="Did you mean 'logprobs'"):
        cycleprompt.code("a", capabilities={"logprob": False}, **keywords)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [({" Yes": 0.5, "yes": 0.1, "No": 0.2}, 0.75), ({"No": 0.98, "It": 0.01}, 0.0101), ({"Maybe": 0.9}, None)],
)
def test_p_yes_comes_from_the_first_token(server, probabilities, expected):
    server.responder = lambda request: build_logprobs_completion(probabilities)
    _, (response,) = generate_responses(pose_as_ollama(server, ("completion", "vision", "thinking")), YES_NO)
    assert response.p_yes == pytest.approx(expected, abs=1e-4) and not response.truncated
    assert response.evades_question == (expected is None)
    expected_fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20, "reasoning_effort": "none"}
    assert get_optional_fields(server.requests[0]) == expected_fields


def test_small_model_gets_the_requests_of_a_local_one(server):
    server.responder = lambda request: "A cat sits."
    request = ModelRequest("own", "Describe.", prefill="A cat", max_tokens=40, stop_sequences=("\n",))
    capabilities, (response,) = generate_responses(pose_as_llama_cpp(server, parameter_count=2e8), request)
    assert (capabilities.instruction_tier, response.text) == ("basic", "A cat sits.")
    assert get_optional_fields(server.requests[0]) == {"temperature": 0, "max_tokens": 40, "stop": ["\n"]}


def test_vllm_continues_a_prefill_without_reasoning(server):
    server.responder = lambda request: " sits."
    _, (response,) = generate_responses(pose_as_vllm(server), ModelRequest("own", "Describe.", prefill="A cat"))
    body = server.requests[0].body
    assert response.text == "A cat sits." and body["messages"][-1] == {"role": "assistant", "content": "A cat"}
    assert body["continue_final_message"] and body["chat_template_kwargs"] == {"enable_thinking": False}


def test_stop_sequence_does_not_cut_reasoning(server):
    server.responder = lambda request: "<think>One.\nTwo.</think>A cat.\nMore."
    _, (response,) = generate_responses(pose_as_vllm(server), ModelRequest("own", "a", stop_sequences=("\n",)))
    assert response.text == "A cat." and "stop" not in server.requests[0].body


def test_openai_gets_a_strict_schema_and_a_cache_breakpoint(server, monkeypatch):
    keywords = pose_as_provider(server, monkeypatch, "openai:gpt-5.6-luna")
    capabilities, _ = generate_responses(keywords, ModelRequest("own", "a", (IMAGE, IMAGE), schema=SCHEMA))
    (request,) = server.requests
    strict_members = {"properties": {"name": {"type": "string"}}, "required": ["name"], "additionalProperties": False}
    assert request.body["response_format"]["json_schema"]["schema"] == {"type": "object", **strict_members}
    assert set(get_optional_fields(request)) == {"response_format", "prompt_cache_key", "prompt_cache_options"}
    assert request.parts[0]["prompt_cache_breakpoint"] == {"mode": "explicit"} and len(request.images) == 2
    assert not capabilities.logprobs and not server.probes


def test_openrouter_capabilities_come_from_its_model_list(server, monkeypatch):
    model = {"id": "a/b", "architecture": {"input_modalities": ["text"]}, "supported_parameters": ["top_logprobs"]}
    server.metadata["/v1/models"] = {"data": [model]}
    capabilities, _ = generate_responses(pose_as_provider(server, monkeypatch, "openrouter:a/b:nitro"))
    assert (capabilities.images, capabilities.logprobs, capabilities.json_schema) == (False, True, False)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("temperature", "`temperature` is deprecated for this model"),
        ("seed", 'Invalid JSON payload received. Unknown name "seed": Cannot find field'),
        ("response_format", "This response_format type is unavailable now"),
        ("max_tokens", "max_tokens is too large: 16384. This model supports at most 4096"),
    ],
)
def test_rejected_field_is_dropped_once(server, caplog, field, message):
    server.responder = lambda request: build_error(400, message=message) if field in request.body else None
    request = ModelRequest("own", "a", schema=SCHEMA)
    generate_responses(pose_as_vllm(server), request, request, sampling=SamplingOptions(temperature=0.5, seed=1))
    assert [field in received.body for received in server.requests] == [True, False, False]
    assert len(caplog.messages) == 1 and field in caplog.text


def test_length_limit_switches_to_its_other_name(server):
    message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    server.responder = lambda request: build_error(400, message=message) if "max_tokens" in request.body else None
    results = cycleprompt.code(list("abcd"), method="once", max_cost=1, price="scripted=1,1", **server.options)
    assert {result.status for result in results} == {"ok"}
    assert ["max_completion_tokens" in request.body for request in server.requests] == [False, *[True] * 4]


def test_extra_body_is_sent_and_is_part_of_the_call_key(server):
    for effort in ("low", "high", "high"):
        cycleprompt.code("a", method="once", out="run", extra_body={"reasoning_effort": effort}, **server.options)
    assert [request.body["reasoning_effort"] for request in server.requests] == ["low", "high"]
    server.responder = lambda request: build_error(400, message="Unknown parameter: 'verbosity'")
    with pytest.raises(cycleprompt.SetupError, match="'verbosity' in `extra_body`"):
        cycleprompt.code("a", extra_body='{"verbosity": 1}', **server.options)
    with pytest.raises(cycleprompt.SetupError, match="cannot set 'stream'"):
        cycleprompt.code("a", extra_body={"stream": True}, **server.options)


def test_samples_use_the_documented_temperature(server):
    generate_responses(server.options, PLAIN, ModelRequest("own", "Hello.", sample_index=1))
    assert [request.body.get("temperature") for request in server.requests] == [None, 0.8]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Qwen3-30B-A3B", 30e9), ("SmolVLM-256M-Instruct", 256e6), ("Qwen2.5-7B-Instruct-1M", 7e9), ("gpt-4o", None)],
)
def test_parameter_count_is_read_from_a_name(name, expected):
    assert parse_parameter_count(name) == expected


def trace_schedule(scheduler, digests):
    """Return the start (upper case) and the end (lower case) of each request, in order."""
    events = []

    async def send(digest):
        async with scheduler.schedule(digest):
            events.append(digest.upper())
            await asyncio.sleep(0.001)
            events.append(digest)

    async def send_all():
        await asyncio.gather(*map(send, digests))

    asyncio.run(send_all())
    return "".join(events)


def test_requests_with_one_image_follow_each_other_into_the_cache():
    assert trace_schedule(SlotScheduler(1), "abab") == "AaAaBbBb"
    assert trace_schedule(FirstRequestScheduler(), "aaa") == "AaAAaa"
