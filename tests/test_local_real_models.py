"""The local provider on real small models, in their default data type."""

import huggingface_hub
import pytest
import transformers
from PIL import Image

import cycleprompt
from cycleprompt.images import EncodedImage
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.local.loading import load_pretrained
from cycleprompt.providers.local.provider import create_model
from local_support import call_concurrently
from support import TEXT, VISION, get_sample_image_path
from tiny_pipeline import save_pipeline

pytestmark = pytest.mark.real


def test_vision_model_answers_and_scores_by_the_image():
    model = create_model(VISION, ProviderOptions())
    images = [
        EncodedImage.from_image(Image.open(get_sample_image_path(name))) for name in ("chelsea.png", "rocket.jpg")
    ]
    questions = [
        ModelRequest("test", f"Is there a {name}? Answer yes or no.", (image,), yes_no=True)
        for image in images
        for name in ("cat", "tall white rocket")
    ]
    answers = [response.p_yes > 0.5 for response in call_concurrently(model.generate, questions)]
    assert answers == [True, False, False, True]
    scored = [
        ModelRequest("test", "What is this?", (image,), prefill="It is a", continuation=" cat") for image in images
    ]
    cat, rocket = call_concurrently(model.compute_logprobs, scored)
    assert cat.values[0] > rocket.values[0] + 3


def test_text_model_continues_prompts_of_very_different_lengths():
    requests = [
        ModelRequest(
            "test",
            f"Answer in one word.\n\n{'It is a fine day. ' * count}What is the capital of {country}?",
            prefill="The capital is the city of",
            max_tokens=4,
        )
        for count, country in ((0, "France"), (40, "Italy"))
    ]
    france, italy = call_concurrently(create_model(TEXT, ProviderOptions()).generate, requests)
    assert "city of Paris" in france.text and "city of Rome" in italy.text


def test_encoder_decoder_model_answers_a_batch():
    prompts = ["Translate to German: cat", "The bus is red. What colour is the bus? Answer in one word."]
    requests = [ModelRequest("test", prompt, max_tokens=8) for prompt in prompts]
    model = create_model("google/flan-t5-base", ProviderOptions(device="cpu", dtype="float32"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-base")
    outputs = [
        model.loaded.module.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=8) for text in prompts
    ]
    expected = [tokenizer.decode(output[0], skip_special_tokens=True) for output in outputs]
    assert [response.text for response in call_concurrently(model.generate, requests)] == expected
    assert expected[1].lower() == "red"


def test_drift_is_measured_with_real_embeddings(tmp_path):
    options = {"image_model": f"local:{save_pipeline(tmp_path / 'sd-turbo')}", "method": "paper", "cycles": 1}
    options |= {"drift": True, "words": 10, "model": f"local:{VISION}"}
    image_path = get_sample_image_path("chelsea.png")
    for result in (cycleprompt.imagine("a cat", **options), cycleprompt.caption(image_path, **options)):
        assert len(result.details["drift"]) == result.cycles == 1
        assert all(-1 <= entry["to_source"] < 1 for entry in result.details["drift"])


def test_model_whose_download_stopped_after_its_config_gets_its_real_tokenizer(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    load_pretrained(transformers.AutoConfig, "google/flan-t5-base")
    assert len(load_pretrained(transformers.AutoTokenizer, "google/flan-t5-base")) > 30_000
