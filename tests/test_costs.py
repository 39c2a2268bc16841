"""Reported costs, the cost cap and the estimate, under each provider's way of reporting usage."""

import json

import pytest
from PIL import Image

import cycleprompt
from cycleprompt.models.endpoints import resolve_endpoint
from cycleprompt.models.image_tokens import estimate_image_tokens
from cycleprompt.models.pricing import Pricing
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.settings import Settings
from scripted import build_completion
from scripted_providers import pose_as_provider
from support import run_command, write_task_file

PLAIN_USAGE = {"prompt_tokens": 200, "completion_tokens": 500}
# Each model, the usage that it reports for one call, and that call's cost in millionths of a dollar at list prices.
USAGE_CASES = {
    "openai:gpt-4o": (PLAIN_USAGE | {"prompt_tokens_details": {"cached_tokens": 80}}, 120 * 2.5 + 80 * 1.25 + 500 * 10),
    "openai:gpt-5.6": (
        PLAIN_USAGE | {"prompt_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 100}},
        60 * 5 + 40 * 0.5 + 100 * 6.25 + 500 * 30,
    ),
    "openai:o3": (PLAIN_USAGE | {"completion_tokens_details": {"reasoning_tokens": 450}}, 200 * 2 + 500 * 8),
    "azure:gpt-4o": (PLAIN_USAGE, 200 * 2.5 + 500 * 10),
    "anthropic:claude-sonnet-4-5": (PLAIN_USAGE, 200 * 3 + 500 * 15),
    "gemini:gemini-2.5-flash": (PLAIN_USAGE | {"total_tokens": 4200}, 200 * 0.3 + 4000 * 2.5),
    "openrouter:openai/gpt-4o": (PLAIN_USAGE | {"cost": 0.0071}, 7100),
}


def respond_with_usage(server, usage):
    server.responder = lambda request: build_completion("x = 1") | {"usage": usage}


@pytest.mark.parametrize("model", USAGE_CASES)
def test_reported_cost_is_right_and_the_cap_holds(server, monkeypatch, model):
    usage, microdollars = USAGE_CASES[model]
    respond_with_usage(server, usage)
    keywords, call_cost = pose_as_provider(server, monkeypatch, model), microdollars / 1e6
    with pytest.raises(cycleprompt.RunStoppedError, match="max_cost") as caught:
        cycleprompt.code(write_task_file(200), method="once", max_cost=0.5, **keywords)
    assert 0.3 < len(server.requests) * call_cost <= 0.5
    assert [result.usage.cost for result in caught.value.results] == pytest.approx([call_cost] * len(server.requests))


def test_cap_holds_when_reasoning_exceeds_the_length_limit(server):
    respond_with_usage(server, {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 50_000})
    with pytest.raises(cycleprompt.RunStoppedError):
        cycleprompt.code(write_task_file(200), method="once", max_cost=0.52, price="scripted=1,1", **server.options)
    assert len(server.requests) == 10


def test_response_cut_by_the_caps_limit_is_requested_again_without_the_cap(server):
    server.set_responses(code_describe=[build_completion("It ad", "length"), "It adds."])
    keywords = {"method": "paper", "cycles": 1, "out": "run", "price": "scripted=1,1", **server.options}
    with pytest.raises(cycleprompt.ItemError, match="that `max_cost` adds"):
        cycleprompt.code("a", max_cost=1, **keywords)
    assert cycleprompt.code("a", **keywords).steps[0].reconstruction == "It adds."
    assert server.prompt_names == ["code_write", "code_describe", "code_describe", "code_compare_paper"]


def test_flex_tier_is_half_price(server, monkeypatch):
    respond_with_usage(server, PLAIN_USAGE)
    keywords = pose_as_provider(server, monkeypatch, "openai:o3")
    result = cycleprompt.code("a", method="once", extra_body={"service_tier": "flex"}, **keywords)
    assert result.usage.cost == pytest.approx((200 * 2 + 500 * 8) / 2e6)


def test_user_price_covers_cached_tokens_and_an_unknown_price_is_not_zero():
    endpoint = resolve_endpoint(Settings(model="openai:unlisted"), "forward", "")
    response = ModelResponse(input_tokens=1000, cached_tokens=600, cache_write_tokens=400, output_tokens=10)
    assert Pricing([]).compute_cost(endpoint, response) is None
    assert Pricing(["unlisted=2,8,0.5"]).compute_cost(endpoint, response) == pytest.approx((300 + 1000 + 80) / 1e6)


@pytest.mark.parametrize(("name", "expected"), [("claude-opus-5", 2352), ("gpt-4o-mini", 25501), ("gpt-4o", 765)])
def test_image_tokens_depend_on_the_model(name, expected):
    assert estimate_image_tokens(name, 1568, 1176) == expected


def test_dry_run_counts_the_tokens_of_the_real_image(server):
    Image.new("RGB", (3136, 2352)).save("large.png")
    flags = ["--model", "openai:gpt-4o-mini", "--base-url", server.url, "--price", "gpt-4o-mini=1000,0"]
    completed = run_command("caption", "large.png", "--method", "once", "--dry-run", "--json", *flags)
    assert json.loads(completed.stdout)["cost"] == pytest.approx(26.1, abs=0.1) and not server.requests
