"""Local image models, on tiny pipelines with random weights."""

from types import SimpleNamespace

import pytest

import cycleprompt
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.local.diffusion import select_distilled_steps
from cycleprompt.providers.local.provider import create_image_model
from local_support import call_concurrently
from tiny_pipeline import save_pipeline


@pytest.mark.parametrize("is_xl", [False, True])
def test_generation_is_seeded_and_reads_all_of_a_long_text(tmp_path, is_xl):
    options = {"image_model": f"local:{save_pipeline(tmp_path / 'model', is_xl)}", "method": "once", "image_steps": 2}
    text = "a cat " * 30
    first, repeated, extended = (cycleprompt.imagine(entry, **options).output for entry in (text, text, text + "dog"))
    assert first == repeated != extended != cycleprompt.imagine(text + "dog", seed=1, **options).output


@pytest.mark.parametrize(
    ("name", "options", "expected_batch_sizes"),
    [
        ("sd-turbo", {}, [1]),
        ("sd-turbo", {"image_steps": 2, "image_guidance": 3.0}, [2, 2]),  # guidance doubles the batch
        ("base", {"image_steps": 3}, [2, 2, 2]),
        ("base", {"image_steps": 1, "image_guidance": 0.0}, [1]),
    ],
)
def test_steps_and_guidance_reach_the_pipeline(tmp_path, name, options, expected_batch_sizes):
    model = create_image_model(save_pipeline(tmp_path / name), ProviderOptions(**options))
    batch_sizes = []
    model.loaded.pipeline.unet.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    call_concurrently(model.generate_image, [ModelRequest("test", "a cat")])
    assert batch_sizes == expected_batch_sizes


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stabilityai/sdxl-turbo", 1),
        ("stabilityai/stable-diffusion-3.5-large-turbo", 4),
        ("black-forest-labs/FLUX.1-schnell", 4),
        ("Tongyi-MAI/Z-Image-Turbo", 8),
        ("/models/sdxl_lightning_2step/", 2),
        ("black-forest-labs/FLUX.1-dev", None),
        ("/turbo/stable-diffusion-xl-base-1.0", None),
    ],
)
def test_distilled_models_are_recognized_by_name(name, expected):
    assert select_distilled_steps(name, SimpleNamespace(config={}, scheduler=None)) == expected
