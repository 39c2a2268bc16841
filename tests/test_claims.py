"""The claims cycle, `score` and `improve`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from caption_models import BASIC, create_advanced_model, create_basic_model
from hypothesis import given
from hypothesis import strategies as st

import cycleprompt
from cycleprompt import ItemError, ModelResponse, SetupError
from cycleprompt.pipelines.caption.claims.claim import create_claim, find_claim_spans
from cycleprompt.pipelines.caption.claims.editing import replace_claims
from cycleprompt.pipelines.caption.claims.probability import calibrate_probability
from cycleprompt.testing import FakeModel
from responses import get_default_response
from support import create_image, parse_json_lines, run_command, write_json_lines


def create_captioned_image(caption, name="red.png", colour="red"):
    path = Path(create_image(name, colour))
    path.with_suffix(".txt").write_text(caption, "utf-8")
    return path


def get_marked_texts(result):
    return [result.output[claim["start"] : claim["end"]] for claim in result.claims]


def test_sound_caption_costs_two_calls():
    model = create_advanced_model("A dog runs. It is brown.")
    result = cycleprompt.caption(create_image(), model=model)
    assert model.prompt_names == ["caption", "claims_check"]
    assert (result.consistent, result.score) == (True, 0.81)
    assert [(claim["score"], claim["supported"]) for claim in result.claims] == [(0.9, True)] * 2


def test_advanced_model_corrects_removes_and_adds():
    corrections = {"It is blue.": "It is brown.", "A cat watches.": ""}
    model = create_advanced_model("A dog runs. It is blue. A cat watches.", corrections, ["Snow falls."])
    result = cycleprompt.caption(create_image(), model=model, prefix="ohwx,")
    assert (result.output, result.consistent) == ("ohwx, A dog runs. It is brown. Snow falls.", True)
    assert get_marked_texts(result) == ["A dog runs.", "It is brown.", "Snow falls."]
    assert result.steps[0].hint == "Unsupported: It is blue.\nUnsupported: A cat watches.\nMissing: Snow falls."


@pytest.mark.parametrize("method", ["once", "self-refine", "best-of"])
def test_method_without_backward_map_has_no_claims(method):
    model = FakeModel(default=get_default_response)
    result = cycleprompt.caption(create_image(), model=model, method=method, cycles=1)
    assert result.output.startswith("A photograph") and result.claims == []


def test_claim_continues_after_abbreviated_title():
    spans = find_claim_spans("A letter is addressed to Ms. Patel. It is signed.", is_tag_list=False)
    assert [span.text for span in spans] == ["A letter is addressed to Ms. Patel.", "It is signed."]


def test_addition_over_word_limit_is_not_made():
    model = create_advanced_model(missing=["Snow falls on the roofs of all the houses."])
    result = cycleprompt.caption(create_image(), model=model, words=10)
    assert (result.output, result.calls) == ("A dog runs.", 2)


@pytest.mark.parametrize("scores", [[], [90], [90, 90, 90], [90, 900], [90, -1]])
def test_invalid_scores_give_no_verdict(scores):
    model = FakeModel({"caption": "A dog runs. It is brown.", "claims_check": json.dumps({"scores": scores})})
    result = cycleprompt.caption(create_image(), model=model)
    assert (result.consistent, result.score, result.stop, result.claims) == (None, None, "unusable", [])


def test_scores_from_zero_to_one_are_accepted():
    model = FakeModel({"caption": "A dog runs. It is brown.", "claims_check": '{"scores": [1, 0.8]}'})
    assert cycleprompt.caption(create_image(), model=model).score == 0.8


def test_caption_without_supported_claim_is_kept_and_inconsistent():
    result = cycleprompt.caption(create_image(), model=create_advanced_model(corrections={"A dog runs.": ""}))
    assert (result.output, result.consistent, result.score) == ("A dog runs.", False, 0.1)


def test_basic_model_removes_false_claims_and_adds_verified_new_ones():
    details = "Heavy snow covers wooden roofs. A cat sleeps under tall pines. A dog runs."
    model = create_basic_model("A dog runs. A cat watches. It is brown.", details=details)
    result = cycleprompt.caption(create_image(), model=model)
    assert (result.output, result.consistent) == ("A dog runs. It is brown. Heavy snow covers wooden roofs.", True)
    prompts = [request.prompt for request in model.requests if request.prompt_name == "claim_verify"]
    assert len(prompts) == len(set(prompts))
    assert not any("dog" in prompt and "brown" in prompt for prompt in prompts)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A dog runs. It has long and curly brown fur, like a cat.", "A dog runs. It has long and curly brown fur."),
        ("A dog runs. In the background, a cat sleeps.", "A dog runs."),
        ("A brown dog runs. A dog runs. It is wet.", "A brown dog runs. It is wet."),
        (["A cat runs. It is wet.", "A dog runs. It barks."], "A dog runs. It is wet."),
    ],
    ids=["clause", "short-clause", "repetition", "opening"],
)
def test_basic_model_prunes_caption(caption, expected):
    result = cycleprompt.caption(create_image(), model=create_basic_model(caption))
    assert (result.output, result.consistent) == (expected, True)


def test_basic_model_adds_nothing_to_instructed_caption():
    model = create_basic_model(details="Heavy snow covers wooden roofs.")
    assert cycleprompt.caption(create_image(), model=model, instruction="Be terse.").output == "A dog runs."


def test_endless_first_sentence_is_requested_again_with_other_prompt():
    endless = ModelResponse("A photo of a kitchen with a sink" + ", a bowl" * 50, truncated=True)
    model = create_basic_model([endless, "This is a kitchen."])
    assert cycleprompt.caption(create_image(), model=model).output == "This is a kitchen."
    prefills = [request.prefill for request in model.requests if request.prompt_name == "caption_small"]
    assert prefills == ["A photo of", "This is a"]


def test_basic_model_continues_pruned_caption():
    model = create_basic_model("A dog runs. A cat watches.")
    cycleprompt.caption(create_image(), model=model)
    prefills = [request.prefill for request in model.requests if request.prompt_name == "caption_continue"]
    assert prefills == ["A dog runs. The", "A dog runs. In the background,"]


@pytest.mark.parametrize("options", [{"p_photograph": 0.05}, {"capabilities": replace(BASIC, prefill=False)}])
def test_basic_model_continues_only_prefilled_caption_of_photograph(options):
    model = create_basic_model(details="Heavy snow covers wooden roofs.", **options)
    assert cycleprompt.caption(create_image(), model=model).output == "A dog runs."


@given(st.floats(0, 1), st.integers(1, 200))
def test_calibration_keeps_answer_and_discounts_long_claim(p_yes, word_count):
    score = calibrate_probability(round(p_yes, 4), word_count)
    assert (score >= 0.5) == (round(p_yes, 4) >= 0.5)
    assert 0 < calibrate_probability(round(p_yes, 4), word_count + 1) <= score < 1


@pytest.mark.parametrize(("p_answer", "expected"), [(0.01, None), (0.3, True)])
def test_caption_is_checked_only_if_model_answers_yes_or_no(p_answer, expected):
    model = create_basic_model("A dog runs. It is wet.")
    model.responses |= dict.fromkeys(("image_kind", "claim_verify"), ModelResponse(p_yes=0.99, p_answer=p_answer))
    result = cycleprompt.caption(create_image(), model=model)
    assert (result.output, result.consistent) == ("A dog runs. It is wet.", expected)
    assert model.requests[1].prefill == ("A photo of" if expected else "This is a")


def test_basic_model_without_logprobs_is_never_consistent():
    model = create_basic_model(capabilities=replace(BASIC, logprobs=False))
    result = cycleprompt.caption(create_image(), model=model)
    assert (result.output, result.consistent, result.stop) == ("A dog runs.", None, "unusable")
    assert "`discriminator_model`" in result.note


def test_basic_model_writes_and_advanced_model_checks():
    writer = create_basic_model("A dog runs. It is blue.")
    checker = create_advanced_model(corrections={"It is blue.": "It is brown."})
    result = cycleprompt.caption(create_image(), model=writer, discriminator_model=checker)
    assert result.output == "A dog runs. It is brown."
    assert checker.prompt_names == ["claims_check"] * 2


@pytest.mark.parametrize(
    ("existing", "corrections", "expected"),
    [
        ("sks dog on grass.\nIt is blue.  no leash", {"It is blue.": "It is brown."}, None),
        ("ohwx,red_scarf,cat,:d", {"cat": ""}, "ohwx,red_scarf,:d"),
        ("一只狗在跑。一只猫在看。天在下雪。", {"一只猫在看。": ""}, "一只狗在跑。天在下雪。"),
    ],
)
def test_improve_changes_only_failed_claims(existing, corrections, expected):
    model = create_advanced_model(corrections=corrections)
    result = cycleprompt.caption(create_captioned_image(existing), model=model, improve=True)
    assert result.output == (expected or existing.replace("blue", "brown"))
    assert "caption" not in model.prompt_names


def test_improve_keeps_long_caption_and_does_not_repeat_prefix():
    existing = "ohwx, " + " ".join(f"Dog number {number} runs on the grass." for number in range(30))
    path = create_captioned_image(existing)
    assert cycleprompt.caption(path, model=create_advanced_model(), improve=True, prefix="ohwx,").output == existing


def test_improve_with_basic_model_keeps_trigger_word_and_flags_its_claim():
    path = create_captioned_image("sks cat on grass. A second cat sleeps. It is sunny.")
    result = cycleprompt.caption(path, model=create_basic_model(), improve=True)
    assert (result.output, result.consistent) == ("sks cat on grass. It is sunny.", False)
    assert [claim["supported"] for claim in result.claims] == [False, True]


def test_improve_captions_image_without_caption():
    assert cycleprompt.caption(create_image(), model=create_advanced_model(), improve=True).output == "A dog runs."


def test_improve_rejects_method_without_feedback():
    with pytest.raises(SetupError, match="`improve`"):
        cycleprompt.caption(create_image(), model=create_advanced_model(), improve=True, method="once")


@pytest.mark.parametrize("model", [create_basic_model(), create_advanced_model(corrections={"A cat watches.": ""})])
def test_score_returns_caption_verbatim(model):
    caption = "Here is a caption: **a dog**.  A cat watches."
    result = cycleprompt.score(create_captioned_image(caption), model=model)
    assert (result.output, result.consistent) == (caption, False)
    assert [claim["supported"] for claim in result.claims] == [True, False]
    assert get_marked_texts(result) == [claim["text"] for claim in result.claims]


@pytest.mark.parametrize(
    ("caption", "message"), [("", "no caption"), ("...", "no claim"), ("A dog runs. " * 101, "limit of 100")]
)
def test_score_fails_item_that_cannot_be_checked(caption, message):
    with pytest.raises(ItemError, match=message):
        cycleprompt.score(create_captioned_image(caption), model=create_advanced_model())


def test_score_command_reruns_only_edited_caption(server):
    create_image("images/a.png"), create_image("images/b.png", "blue")
    for second_caption in ("A cat sits.", "A cat sleeps."):
        rows = [{"file_name": "a.png", "text": "A dog runs."}, {"file_name": "b.png", "text": second_caption}]
        write_json_lines("images/metadata.jsonl", rows)
        completed = run_command("score", "images", "--json", *server.flags)
        assert [row["claims"][0]["text"] for row in parse_json_lines(completed.stdout)] == [row["text"] for row in rows]
    assert server.prompt_names == ["claims_check"] * 3
    assert run_command("score", "images", *server.flags).stdout.startswith("1.000\timages/a.png\tA dog runs.\n")


@given(
    st.lists(st.sampled_from(["A dog runs.", "Is it wet?", "狗在跑。", " ", "\n", "x, y"])), st.booleans(), st.data()
)
def test_removal_keeps_other_claims_in_order(parts, is_tag_list, data):
    caption = "Snow. " + "".join(parts)
    claims = [create_claim(span, 1) for span in find_claim_spans(caption, is_tag_list)]
    assert replace_claims(caption, claims, {}) == caption
    removed = data.draw(st.sets(st.sampled_from(range(len(claims)))))
    remainder = replace_claims(caption, claims, dict.fromkeys(removed, ""))
    kept_text = "".join(claim.text for index, claim in enumerate(claims) if index not in removed)
    assert list(filter(str.isalnum, remainder)) == list(filter(str.isalnum, kept_text))
