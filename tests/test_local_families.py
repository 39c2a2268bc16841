"""For each model family, batched responses equal those of plain transformers, and shared work is done once."""

from dataclasses import replace
from functools import cache

import pytest

from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.local.scheduler import Scheduler
from local_support import Reference, call_concurrently, create_image, load_family
from tiny_models import FAMILIES, PLAIN_FAMILIES, VISION_FAMILIES

IMAGES = [create_image(1, 96, 64), create_image(2, 60, 170), create_image(3, 128, 128)]
LONG_PARAGRAPH = "Is there a cat or a dog in the red bus? " * 9
get_reference = cache(Reference)


def build_waves(has_vision, multiple_images):
    """Each wave is one batch. Later waves find the caches of earlier ones."""
    texts = [
        ModelRequest("test", "Describe a cat.", max_tokens=12),
        ModelRequest("test", f"{LONG_PARAGRAPH}\n\nAnswer yes or no.", max_tokens=45),  # outgrows its cache block
        ModelRequest("test", f"{LONG_PARAGRAPH}\n\nDescribe it.", max_tokens=6, prefill="There is a"),
    ]
    if not has_vision:
        return [texts, [texts[0], texts[0], replace(texts[2], prefill="No")]]
    captions = [ModelRequest("test", "Describe the image.", (image,), max_tokens=8) for image in IMAGES]
    questions = [replace(caption, prompt="\nIs there a bus?", max_tokens=3) for caption in captions]
    others = [replace(captions[0], max_tokens=140), replace(captions[2], max_image_tiles=4)]
    if multiple_images:
        others.append(replace(captions[0], images=(IMAGES[1], IMAGES[0])))
    return [[*captions, texts[0]], texts, [*questions, questions[0], *others, texts[0]]]


@pytest.mark.parametrize("family", FAMILIES)
def test_batched_responses_equal_plain_generate(family):
    model, reference = load_family(family), get_reference(family)
    assert isinstance(model.loaded.engine, Scheduler) == (family not in PLAIN_FAMILIES)
    waves = build_waves(model.capabilities.images, model.capabilities.multiple_images)
    responses = [response for wave in waves for response in call_concurrently(model.generate, wave)]
    requests = [request for wave in waves for request in wave]
    assert [response.text for response in responses] == [reference.generate_text(request) for request in requests]
    lengths = [reference.build_inputs(request)["input_ids"].shape[1] for request in requests]
    assert [response.input_tokens for response in responses] == lengths
    assert len({response.text for response in responses[:3]}) > 1  # the comparison is sensitive to the input


@pytest.mark.parametrize("family", FAMILIES)
def test_probabilities_equal_plain_forward(family):
    model, reference = load_family(family), get_reference(family)
    images = tuple(IMAGES[:1]) if model.capabilities.images else ()
    question = ModelRequest("test", "Is there a cat?", images, yes_no=True)
    scored = ModelRequest("test", "Describe the image.", images, prefill="Yes,", continuation=" a red bus")
    logprobs = reference.compute_logprobs(question)[1][-1]
    yes, no = (
        sum(
            logprobs[token].exp()
            for token in {reference.tokenizer.encode(word, add_special_tokens=False)[0] for word in words}
        )
        for words in (["yes", "Yes", " yes", " Yes"], ["no", "No", " no", " No"])
    )
    (answer,) = call_concurrently(model.generate, [question])
    assert answer.p_yes == pytest.approx(float(yes / (yes + no)), abs=2e-4)
    assert answer.confidence == pytest.approx(float(logprobs.max().exp()), abs=2e-4)
    token_ids, logprobs = reference.compute_logprobs(scored)
    expected = [float(logprobs[index - 1, token_ids[index]]) for index in (-3, -2, -1)]
    full, empty = call_concurrently(model.compute_logprobs, [scored, replace(scored, continuation="")])
    assert full.values == pytest.approx(expected, abs=2e-4) and empty.values == []


@pytest.mark.parametrize("family", VISION_FAMILIES)
def test_questions_share_one_encoding_and_one_prefix(family, monkeypatch):
    model, image = load_family(family), create_image(10, 300, 200)
    module, encoder_runs, token_counts = model.loaded.module, [], []
    encode = module.base_model.get_image_features
    monkeypatch.setattr(module.base_model, "get_image_features", lambda **kw: encoder_runs.append(1) or encode(**kw))
    prompts = [f"{number}. Is there a cat in the image? Answer yes or no." for number in range(10, 30)]
    requests = [ModelRequest("test", prompt, (image,), yes_no=True) for prompt in prompts]
    with module.get_decoder().norm.register_forward_hook(lambda _, __, output: token_counts.append(output.shape[1])):
        call_concurrently(model.generate, requests[:10])
        call_concurrently(model.generate, requests[10:])
    sequences = [tuple(get_reference(family).build_inputs(request)["input_ids"][0].tolist()) for request in requests]
    minimum = len({sequence[: index + 1] for sequence in sequences for index in range(len(sequence))})
    assert len(encoder_runs) == 1
    assert minimum <= sum(token_counts) <= 1.2 * minimum
