"""Caption extraction, segmentation and limits."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from cycleprompt.errors import SetupError, UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.reasoning import strip_reasoning
from cycleprompt.pipelines.caption import segmentation
from cycleprompt.pipelines.caption.cleanup import RefusalError, extract_caption
from cycleprompt.pipelines.caption.limits import CaptionLimits, create_limits

CAPTION = "Two ferries wait at a pier."
FRAGMENTS = ["Sure!", "\n", "\n\n", " ", "- ", "**", '"', "。", "猫", "a dog", ", ", ". ", "?", "### ", "😀"]
RESPONSES = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


def extract(text, words=130, truncated=False, tags=False):
    return extract_caption(ModelResponse(text, truncated), CaptionLimits(words), tags=tags)


@pytest.mark.parametrize(
    "template",
    [
        "Sure! Here\u2019s a short caption for your photo:\n\n{}",
        "Certainly.\n\n***\n\n## Harbour scene\n{}\n\n*(6 words)*",
        "Here is the caption: {}",
        "**Alt text:** {}",
        "**Description**\n\n> {}\n\nWord count: 6",
        "Alright, I'll describe the scene.\n{}",
        'Caption: "{}"',
        "```text\n{}\n```",
        "{} Let me know if you need a longer one!",
        "{} (6 words)",
        "{}\n\nI hope this helps. Do you want me to add detail?",
        "Voici une description de l'image :\n\n{}\n\nVoulez-vous plus de détails ?",
        "以下是这张图片的描述：\n{}",  # noqa: RUF001
        "I can't identify people in photos. {}",
        "<think>Boats?</think><answer><|begin_of_box|>{}<|end_of_box|></answer>",
        "The caption is:\n<|begin_of_box|>{}<|end_of_box|>",
        "Use <20 words and no `code`.\n</think>\n{}",
        "[THINK]Boats.[/THINK]{}<|im_end|>",
        "<|channel|>analysis<|message|>Boats.<|end|><|start|>assistant<|channel|>final<|message|>{}",
    ],
)
def test_framing_and_markers_are_removed(template):
    assert extract(template.format(CAPTION)) == CAPTION


@pytest.mark.parametrize("tags", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "I\u2019m sorry, I can\u2019t assist with that.",
        "Sorry. I cannot do that.",
        "I cannot provide a description of this content.",
        "I won't be able to describe this one.",
        "I'm not comfortable describing this photo.",
        "I apologize, but this image appears to contain explicit content.",
        "Unfortunately, I don't have the ability to see.",
        "As an AI language model, I cannot see.",
        "I don't see any image in your message. Could you send it again?",
        "It looks like no image was attached.",
        "I can't identify people in images. Let me know if you need anything else.",
        "This request violates our usage policies.",
        "**I must decline.**",
        "Es tut mir leid, dabei kann ich nicht helfen.",
        "Lo siento, no puedo ayudar con eso.",
        "抱歉，我无法描述这张图片。",  # noqa: RUF001
    ],
)
def test_refusal_is_never_a_caption(text, tags):
    with pytest.raises(RefusalError, match="refused"):
        extract(text, tags=tags)


@pytest.mark.parametrize(
    "text",
    [
        "This picture shows that the road is flooded.",
        "eBay parcels on a porch",
        "A photo of ohwx man in a hat.",
        "A 6 oz. cup from Jones Co. stands on Main St. by gate No. 4.",
        "Am 3. Mai stehen dort u. a. zwei Busse.",
        "黒板に「おはよう。」と書いてある。窓が開いている。",
        "A note says \"I'm sorry, I can't help with that.\" It is yellow.",
        "I Can't Believe It's Not Butter tubs fill a shelf.",
        "Sorry! game pieces lie on a board.",
        "OK Computer on vinyl leans against a speaker.",
        "Here is a quiet street: two bicycles lean on a wall.",
        "As a storm nears, this image shows dark clouds.",
        '"Open" is painted above "Closed"',
        "A slide asks: what comes next?",
        "A terminal shows the tag </think> in green, and 2 ** 3 ** 2.",
        "1girl, smile, ^_^, blue_sky",
    ],
)
def test_caption_is_left_as_written(text):
    assert extract(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ένας σκύλος τρέχει\nστην παραλία.", "Ένας σκύλος τρέχει στην παραλία."),  # noqa: RUF001
        ("一只狗在\n海边奔跑。", "一只狗在海边奔跑。"),
        ("A menu lists:\n- Tea\n- Coffee", "A menu lists: Tea. Coffee."),
        ("A poster asks:\n\nAre you ready?", "A poster asks: Are you ready?"),
        ("A cat. A dog. A dog. A dog.", "A cat. A dog."),
    ],
)
def test_lines_become_one_paragraph(text, expected):
    assert extract(text) == expected


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        (
            "A bust of Susan B. Anthony is on a desk. Books lie around it.",
            11,
            "A bust of Susan B. Anthony is on a desk.",
        ),
        ("两只狗在草地上奔跑。远处有一座红色的房子。", 12, "两只狗在草地上奔跑。"),
        ("A barn stands alone, its roof covered by deep snow.", 6, "A barn stands alone."),
        ("A barn stands in a wide field of wheat.", 5, "A barn stands."),
        ("barn, deep snow, grey sky", 4, "barn, deep snow"),
    ],
)
def test_limit_cuts_at_a_boundary(text, words, expected):
    assert extract(text, words) == expected


def test_truncated_response_loses_its_incomplete_part():
    assert extract("A cat. It sits on a", truncated=True) == "A cat."
    assert extract("cat, cup, cup, cup, c", truncated=True) == "cat, cup"
    with pytest.raises(UnusableResponseError, match="truncated"):
        extract("A cat sits on a", truncated=True)


@pytest.mark.parametrize(
    ("text", "truncated", "expected"),
    [
        ("indoors, >_<, ;), long_hair, 1,000 yen", False, "indoors, >_<, ;), long_hair, 1,000 yen"),
        ("Here are the tags:\n\n1. pier\n2. grey sky\n3. Pier", False, "pier, grey sky"),
        ("Tags: pier, ferry.", False, "pier, ferry"),
        ("pier," + "gull,rope," * 50 + "gu", True, "pier, gull, rope"),
    ],
)
def test_tags(text, truncated, expected):
    assert extract(text, truncated=truncated, tags=True) == expected


def test_token_limit_counts_the_prefix(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    limits = create_limits(130, "sks style,", 10, str(tmp_path))
    assert limits.add_prefix(limits.truncate("A red cat sleeps. A dog barks.")) == "sks style, A red cat sleeps."
    with pytest.raises(SetupError, match="`prefix` leaves no room"):
        create_limits(130, "a b c d e f g", 10, str(tmp_path))


@pytest.mark.parametrize(
    "code", ['END = "</think>"\n', '```python\nTEMPLATE = """\n</think>\n"""\n```', "    return 1\n", "x = '<answer>'"]
)
def test_markers_inside_code_are_kept(code):
    assert strip_reasoning(code) == code


def test_truncated_reasoning_leaves_no_answer():
    assert strip_reasoning("<think>A cat, or") == ""


@pytest.mark.parametrize("unit", [" ", "*", '"', "a, ", "(", "\n", "猫", "Sure! "])
def test_long_response_takes_linear_time(unit):
    start = time.process_time()
    assert extract("A cat. " + unit * 20_000 + " ends.").startswith("A cat.")
    assert time.process_time() - start < 2


@given(RESPONSES)
def test_sentence_spans_cover_the_text(text):
    sentences = segmentation.find_sentences(text)
    assert all(text[sentence.start : sentence.end] == sentence.text for sentence in sentences)
    assert "".join("".join(sentence.text for sentence in sentences).split()) == "".join(text.split())


@given(RESPONSES, st.booleans(), st.integers(3, 20), st.booleans())
def test_caption_is_one_line_within_the_limit(text, truncated, words, tags):
    caption = extract(f"A cat, asleep.\n{text}", words, truncated, tags)
    assert caption.startswith("A cat") and "\n" not in caption
    assert len(caption.split()) <= segmentation.count_words(caption) <= words
