"""A basic model's captions state no sensitive trait of a person, unless the user asks for it."""

import pytest
from caption_models import create_basic_model
from hypothesis import given
from hypothesis import strategies as st

import cycleprompt
from cycleprompt.pipelines.caption.sensitive_traits import remove_sensitive_traits
from support import create_image


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A white astronaut smiles.", "An astronaut smiles."),
        ("One black skateboarder jumps.", "One skateboarder jumps."),
        ("An Asian woman holds a white phone.", "A woman holds a white phone."),
        ("A young African-American boy runs.", "A young boy runs."),
        ("An Indian elderly man sits with two dark-skinned girls.", "An elderly man sits with two girls."),
        ("Muslim women walk by.", "Women walk by."),
        ("A woman with fair skin and red hair reads.", "A woman with red hair reads."),
        ("A man with a dark complexion waves. He has light skin and a beard.", "A man waves. He has a beard."),
        ("A girl sings. She appears to be of Hispanic origin. She is Asian. Her skin tone is even.", "A girl sings."),
        ("A man waves. The man is white, and tall.", "A man waves."),
    ],
)
def test_trait_is_removed(text, expected):
    assert remove_sensitive_traits(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A black and white photo of a man in a black shirt.",
        "A man rides an Asian elephant past a white passenger train.",
        "A woman sits on a white ottoman and eats Chinese food.",
        "A banana with brown skin.",
        "A white man's shirt hangs there.",
        "Ein Mann winkt.\nEr lacht.",
    ],
)
def test_other_text_is_unchanged(text):
    assert remove_sensitive_traits(text) == text


@pytest.mark.parametrize("method", ["cycle", "once"])
def test_caption_and_additions_are_filtered(method):
    model = create_basic_model("A white astronaut smiles.", details="Several Asian children wave flags.")
    output = cycleprompt.caption(create_image(), model=model, method=method).output
    assert output.startswith("An astronaut smiles.") and "Asian" not in output


@pytest.mark.parametrize("instruction", ["Include skin colour.", "These are portraits of a Sikh man."])
def test_trait_is_kept_if_user_asks_for_it(instruction):
    model = create_basic_model("A Sikh man smiles.")
    assert cycleprompt.caption(create_image(), model=model, instruction=instruction).output == "A Sikh man smiles."


@pytest.mark.parametrize("instruction", ["Never mention ethnicity.", "Don't state skin colour.", "It is a race."])
def test_trait_is_removed_if_instruction_only_mentions_topic(instruction):
    model = create_basic_model("A Sikh man smiles.")
    assert cycleprompt.caption(create_image(), model=model, instruction=instruction).output == "A man smiles."


@given(st.lists(st.sampled_from(["A", "an", "white", "Asian", "man", "old", "with", "light skin", "and", "is", "."])))
def test_filter_never_lengthens_text(words):
    text = " ".join(words)
    assert len(remove_sensitive_traits(text)) <= len(text)
