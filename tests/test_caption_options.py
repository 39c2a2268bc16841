"""Styles, languages, context, and the views of an image."""

import io

import pytest
from caption_models import create_advanced_model, create_basic_model
from PIL import Image

import cycleprompt
from cycleprompt import ItemError, ModelCapabilities
from cycleprompt.pipelines.caption.segmentation import find_names
from support import create_image, write_json_lines

ENGLISH = "A brown dog is running through the snow with a stick in its mouth."
GERMAN = 'Ein Hund rennt an einem Schild mit der Aufschrift "Please keep your dog on the leash at all times" vorbei.'
MODEL_FACTORIES = [create_advanced_model, create_basic_model]


def get_caption_request(model):
    return next(request for request in model.requests if request.prompt_name in ("caption", "caption_small"))


def encode_image(pixels):
    buffer = io.BytesIO()
    pixels.save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("create_model", MODEL_FACTORIES)
def test_instruction_and_context_add_to_request(create_model):
    plain, instructed = create_model(), create_model()
    path = create_image()
    cycleprompt.caption(path, model=plain, method="once")
    write_json_lines("rows.jsonl", [{"file_name": "red.png", "text": "", "notes": "Taken in Oslo."}])
    options = {"instruction": "The dog is called Rex.", "captions": "rows.jsonl", "context_field": "notes"}
    cycleprompt.caption(path, model=instructed, method="once", **options)
    prompt = get_caption_request(instructed).prompt
    assert "The dog is called Rex." in prompt and "Taken in Oslo." in prompt
    assert all(line in prompt for line in get_caption_request(plain).prompt.splitlines())


@pytest.mark.parametrize(
    ("p_photograph", "instruction", "expected"),
    [
        (0.9, "", "A photo of"),
        (0.05, "", "This is a"),
        (0.9, "Ask Anna. The dog is called Rex.", "A photo of Rex"),
        (0.9, "Write in the style of Hemingway.", "A photo of"),
    ],
)
def test_basic_model_starts_with_kind_and_subject_of_image(p_photograph, instruction, expected):
    model = create_basic_model(p_photograph=p_photograph)
    cycleprompt.caption(create_image(), model=model, instruction=instruction)
    assert get_caption_request(model).prefill == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The woman is called Anna.", ["Anna"]),
        ("Chef Marco Rossi in Turin. I like Turin.", ["Marco Rossi", "Turin"]),
        ("Lake Tahoe\nBe brief.", ["Lake Tahoe"]),
        ("Mention the light.", []),
    ],
)
def test_find_names(text, expected):
    assert find_names(text) == expected


@pytest.mark.parametrize("create_model", MODEL_FACTORIES)
@pytest.mark.parametrize(
    "options",
    [
        {"language": "German"},
        {"instruction": "Write alt text in German."},
        {"instruction": "Write in German and be brief."},
    ],
)
def test_english_in_place_of_requested_language_fails_item(create_model, options):
    with pytest.raises(ItemError, match=r"did not comply.*German"):
        cycleprompt.caption(create_image(), model=create_model(ENGLISH), **options)
    assert cycleprompt.caption(create_image(), model=create_model(GERMAN), **options).output == GERMAN


@pytest.mark.parametrize(
    "options",
    [
        {"language": "British English"},
        {"language": "en-GB"},
        {"instruction": "The dog is a German shepherd in Paris."},
        {"instruction": "Mention anyone in Japanese clothing."},
    ],
)
def test_english_is_accepted_unless_another_language_is_requested(options):
    assert cycleprompt.caption(create_image(), model=create_advanced_model(ENGLISH), **options).output == ENGLISH


@pytest.mark.parametrize(("style", "expected_count"), [("short", 25), ("alt-text", 40), ("detailed", 130)])
def test_style_sets_word_limit(style, expected_count):
    model = create_advanced_model(" ".join(f"Dog number {number} runs fast." for number in range(40)))
    assert len(cycleprompt.caption(create_image(), model=model, style=style).output.split()) == expected_count


def test_each_tag_is_a_claim():
    model = create_advanced_model("dog, cat, snow", {"cat": ""}, ["pine tree"])
    result = cycleprompt.caption(create_image(), model=model, style="tags")
    assert result.output == "dog, snow, pine tree"
    assert [claim["text"] for claim in result.claims] == ["dog", "snow", "pine tree"]


def test_tags_of_basic_model_exclude_prefill():
    model = create_basic_model("Keywords: dog, cat, snow, dog.")
    assert cycleprompt.caption(create_image(), model=model, style="tags").output == "dog, snow"


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [((640, 480), {}, 4), ((400, 300), {}, 1), ((728, 90), {}, 4), ((640, 480), {"max_image_tiles": 9}, 9)],
)
def test_all_requests_use_tiling_for_image_size(size, options, expected):
    model = create_basic_model()
    cycleprompt.caption(Image.new("RGB", size), model=model, **options)
    assert {request.max_image_tiles for request in model.requests} == {expected}


@pytest.mark.parametrize("is_wide", [False, True])
def test_long_image_is_sent_as_legible_crops(is_wide):
    pixels = Image.linear_gradient("L").resize((1080, 15000))
    model = create_advanced_model(capabilities=ModelCapabilities(multiple_images=True))
    cycleprompt.caption(encode_image(pixels.transpose(Image.Transpose.TRANSPOSE) if is_wide else pixels), model=model)
    crops = [image.open() for image in model.requests[0].images]
    assert len(crops) == 10 and all(min(crop.size) > 850 for crop in crops)
    brightness = [crop.getpixel((0, 0))[0] for crop in crops]
    assert brightness == sorted(set(brightness))


@pytest.mark.parametrize(("size", "message"), [((20000, 2), "over 24 times"), ((300, 2700), "takes one image")])
def test_long_image_that_cannot_be_shown_fails_before_any_call(size, message):
    model = create_advanced_model()
    with pytest.raises(ItemError, match=message):
        cycleprompt.caption(encode_image(Image.new("RGB", size)), model=model)
    assert not model.requests


def test_refusal_fails_item():
    with pytest.raises(ItemError, match="refused"):
        cycleprompt.caption(create_image(), model=create_advanced_model("I'm sorry, but I can't help with that."))
