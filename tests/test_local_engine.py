"""Scheduling, sampling, failures and loading of local models, on tiny models with random weights."""

import asyncio
import json
import logging
import weakref
from collections import Counter
from dataclasses import replace

import pytest
import torch
import transformers

import cycleprompt
from cycleprompt.concurrency import item_start_time
from cycleprompt.errors import ItemError, SetupError, UnusableResponseError
from cycleprompt.images import EncodedImage
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest, SamplingOptions
from cycleprompt.providers.local import chat, devices, image_queue, int8_kernels, progress
from cycleprompt.providers.local.drafting import propose_draft
from cycleprompt.providers.local.preprocessing import select_tile_grid
from cycleprompt.providers.local.provider import create_model
from cycleprompt.providers.local.sampling import Generation, Sampler
from cycleprompt.providers.local.worker import worker
from local_support import Reference, call_concurrently, create_image, get_model_directory, load_family
from support import write_task_file

STORIES = [ModelRequest("test", f"Describe cat {index}.", max_tokens=10 + index) for index in range(6)]


def load_with_limits(monkeypatch, family, **limits):
    """Load a separate copy of the model, with some of its limits replaced."""
    monkeypatch.setattr("cycleprompt.providers.local.loading._models", {})
    monkeypatch.setattr(chat, "compute_limits", lambda *values: replace(devices.compute_limits(*values), **limits))
    return load_family(family)


def record_pass_sizes(model):
    """Return a list that receives the number of tokens for which each pass computes logits."""
    sizes, head = [], model.loaded.module.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: sizes.append(logits.shape[:-1].numel()))
    return sizes


@pytest.mark.parametrize("family", ["qwen2", "olmo2"])
def test_samples_differ_and_do_not_depend_on_the_batch(family):
    model = load_family(family)
    requests = [replace(STORIES[0], sample_index=index) for index in range(4)]
    together = call_concurrently(model.generate, requests)
    assert len({response.text for response in together}) == 4
    assert call_concurrently(model.generate, requests[2:3])[0].text == together[2].text
    heated = load_family(family, sampling=SamplingOptions(temperature=1.0))
    assert call_concurrently(heated.generate, requests[:1])[0].text != together[0].text


def test_samples_follow_the_distribution_at_their_temperature():
    sampler = Sampler(load_family("qwen2", device="cpu").loaded.module, Reference("qwen2").tokenizer)
    logits = torch.full((2000, 400), -torch.inf)
    logits[:, [5, 9]] = torch.tensor([1.0, 2.0]).log()
    generations = [Generation(STORIES[0], 99, temperature=0.5, seed=seed) for seed in range(len(logits))]
    sampler.append_tokens(generations, logits)
    counts = Counter(generation.tokens[0] for generation in generations)
    assert counts.keys() == {5, 9} and counts[9] / len(logits) == pytest.approx(0.8, abs=0.03)


def test_schema_and_stop_sequences_apply_to_their_own_rows():
    model = load_family("qwen2")
    (free,) = call_concurrently(model.generate, [replace(STORIES[0], max_tokens=40)])
    stop = next(character for character in free.text[3:] if character.isascii() and character.isalpha())
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"], "additionalProperties": False}
    options = [{"schema": schema}, {"stop_sequences": (stop,)}, {}]
    constrained, stopped, unchanged = call_concurrently(
        model.generate, [replace(STORIES[0], max_tokens=40, **entry) for entry in options]
    )
    assert json.loads(constrained.text)["a"] in (1, 2) and not constrained.truncated
    assert stopped.text == free.text.partition(stop)[0].strip("\n") and not stopped.truncated
    assert unchanged == free and free.truncated


@pytest.mark.parametrize("family", ["llava", "llava-olmo2"])
def test_bad_requests_fail_alone(family):
    requests = [
        ModelRequest("test", "Describe <image> and <eos>.", (create_image(1),), max_tokens=2),
        ModelRequest("test", "word " * 3000),
        ModelRequest("test", "Describe.", (EncodedImage(b"not an image"),)),
        ModelRequest("test", "Describe.", schema={"type": "unknown"}, max_tokens=2),
        replace(STORIES[0], max_tokens=2),
    ]
    outcomes = call_concurrently(load_family(family).generate, requests, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes[1:4]] == [UnusableResponseError, ItemError, ItemError]
    assert "limit is 2048" in str(outcomes[1])
    assert outcomes[0].output_tokens == outcomes[4].output_tokens == 2


def test_responses_are_unchanged_when_large_batches_run_out_of_memory(monkeypatch):
    expected = call_concurrently(load_family("qwen3.5").generate, STORIES)
    model, failed_sizes = load_with_limits(monkeypatch, "qwen3.5"), []

    def fail_large_batches(_, inputs):
        if len(inputs[0]) > 2:
            failed_sizes.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    model.loaded.module.get_output_embeddings().register_forward_pre_hook(fail_large_batches)
    assert call_concurrently(model.generate, STORIES) == expected
    assert len(failed_sizes) > 1


def test_small_caches_and_blocks_change_no_response(monkeypatch):
    requests = [replace(story, images=(create_image(index % 3),)) for index, story in enumerate(STORIES)]
    expected = call_concurrently(load_family("gemma3").generate, requests)
    limits = {"prefix_bytes": 1, "feature_bytes": 1, "decode_rows": 2, "block_tokens": 4, "prefill_tokens": 8}
    model = load_with_limits(monkeypatch, "gemma3", **limits)
    assert call_concurrently(model.generate, requests) == expected


def test_decode_batch_stays_within_its_memory_limit(monkeypatch):
    model = load_with_limits(monkeypatch, "qwen2", decode_bytes=1, overhead_tokens=0)
    sizes = record_pass_sizes(model)
    call_concurrently(model.generate, STORIES[:2])
    assert sizes == [1] * sum(story.max_tokens for story in STORIES[:2])


@pytest.mark.parametrize("sample_index", [0, 1])
def test_drafts_change_no_response_and_save_passes(monkeypatch, sample_index):
    request = ModelRequest("test", "Describe.", (create_image(1),), sample_index, max_tokens=40)
    model = load_with_limits(monkeypatch, "gemma3", overhead_tokens=0)
    generation = Generation.from_request(request, SamplingOptions())
    expected = asyncio.run(worker.submit(model.loaded.engine, generation))

    def propose_partly_correct_draft(token_ids):
        index = len(token_ids) - lengths.setdefault("first", len(token_ids)) + 1
        return [*generation.tokens[index : index + 3], 7, 7]

    lengths = {}
    monkeypatch.setattr("cycleprompt.providers.local.scheduler.propose_draft", propose_partly_correct_draft)
    model = load_with_limits(monkeypatch, "gemma3", overhead_tokens=100, block_tokens=4)
    sizes = record_pass_sizes(model)
    assert call_concurrently(model.generate, [request]) == [expected]
    assert len(sizes) <= 12


def test_draft_is_what_followed_the_longest_match():
    assert propose_draft([1, 2, 3, 4, 5, 6, 9, 3, 4, 7, 1, 2, 3, 4]) == [5, 6, 9, 3]
    assert propose_draft([1, 2, 3]) == []


def test_each_image_is_encoded_once_across_requests_and_evictions(monkeypatch):
    model, tile_counts = load_with_limits(monkeypatch, "llava", prefix_bytes=1, encoder_bytes=10**9), []
    encoder = model.loaded.module.model.vision_tower
    encoder.register_forward_hook(lambda _, __, output: tile_counts.append(len(output.last_hidden_state)))
    first, second = create_image(1), create_image(2)
    for images in [(first, second), (second,), (first, first)]:
        call_concurrently(model.generate, [ModelRequest("test", "Describe.", images, max_tokens=2)])
    assert tile_counts == [2]


def test_first_image_finishes_its_follow_up_call_before_later_images_start(monkeypatch, caplog):
    monkeypatch.setattr(image_queue, "FIRST_COHORT_SECONDS", 1e-9)
    monkeypatch.setattr(progress, "FIRST_INTERVAL_SECONDS", 0)
    model, events = load_with_limits(monkeypatch, "llava", encoder_bytes=1), []
    model.loaded.module.model.vision_tower.register_forward_hook(lambda *_: events.append("encoded"))

    async def process_image(image):
        await model.generate(ModelRequest("test", "Describe.", (image,), max_tokens=4))
        await model.generate(ModelRequest("test", "Is there a cat?", (image,), yes_no=True))
        events.append("finished")

    with caplog.at_level(logging.INFO, "cycleprompt"):
        call_concurrently(process_image, [create_image(seed) for seed in range(3)])
    assert events == ["encoded", "finished", *["encoded"] * 2, *["finished"] * 2]
    assert "Local model: images read: 1, tokens generated: 0, calls done: 0" in caplog.messages


def test_image_of_the_oldest_item_starts_first(monkeypatch):
    monkeypatch.setattr("cycleprompt.providers.local.worker.QUIET_SECONDS", 0.1)
    model, finished = load_with_limits(monkeypatch, "llava", encoder_bytes=1), []

    async def process_item(start_time):
        item_start_time.set(start_time)
        await model.generate(ModelRequest("test", "Is there a cat?", (images[start_time],), yes_no=True))
        finished.append(start_time)

    images = [create_image(seed) for seed in range(3)]
    call_concurrently(process_item, [2, 0, 1])
    assert finished == [0, 1, 2]


def test_cancelled_call_leaves_the_batch(monkeypatch):
    model = load_with_limits(monkeypatch, "qwen2", overhead_tokens=0)
    sizes = record_pass_sizes(model)

    async def cancel_then_generate():
        task = asyncio.create_task(model.generate(replace(STORIES[0], max_tokens=2000)))
        await model.generate(STORIES[1])
        task.cancel()
        await model.generate(STORIES[2])

    asyncio.run(cancel_then_generate())
    assert 2 in sizes and sizes[-5:] == [1] * 5


@pytest.mark.parametrize(
    ("size", "max_tiles", "expected"),
    [((640, 480), 4, (2, 2)), ((640, 480), 2, (2, 1)), ((100, 400), 4, (1, 4)), ((9000, 10), 99, (6, 1))],
)
def test_tile_grid_follows_aspect_ratio(size, max_tiles, expected):
    assert select_tile_grid(*size, max_tiles) == expected


@pytest.mark.skipif(not int8_kernels.select_kernel(), reason="needs an x86 CPU with AVX2")
@pytest.mark.parametrize("family", ["smolvlm", "qwen2.5-vl", "qwen3.5", "gemma3", "internvl"])
def test_int8_scores_are_close_to_float32(family):
    request = ModelRequest("test", "Describe.", (create_image(1),), continuation="Is there a cat in the red bus?")
    exact, quantized = (
        torch.tensor(
            call_concurrently(load_family(family, dtype=dtype, device="cpu").compute_logprobs, [request])[0].values
        )
        for dtype in ("float32", "int8")
    )
    assert 0 < (exact - quantized).abs().mean() < 0.2


@pytest.mark.skipif(not int8_kernels.select_kernel(), reason="needs an x86 CPU with AVX2")
def test_missing_int8_operators_select_next_kernel(monkeypatch):
    monkeypatch.setattr(torch.ops, "quantized", object())
    assert int8_kernels.select_kernel() is int8_kernels.OnednnKernel
    monkeypatch.setattr(torch.ops, "onednn", object())
    assert int8_kernels.select_kernel() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "abacus"}, "`device` 'abacus'"), ({"dtype": "int3"}, "one of auto, int8"), ({"dtype": "int8"}, "x86")],
)
def test_unusable_device_or_dtype_is_a_setup_error(options, message):
    with pytest.raises(SetupError, match=message):
        load_family("olmo2", **options)


def test_model_that_cannot_be_loaded_names_the_alternatives(tmp_path):
    with pytest.raises(SetupError, match="local:HUB_ID, local:DIRECTORY"):
        create_model(str(tmp_path), ProviderOptions())


def test_calls_cause_no_transformers_warning(caplog, monkeypatch):
    model = load_family("smolvlm")
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.clear()
    with caplog.at_level(logging.WARNING, "transformers"):
        call_concurrently(model.generate, [replace(STORIES[0], images=(create_image(20),), max_image_tiles=4)])
    assert [record.message for record in caplog.records if record.name.startswith("transformers")] == []


def test_text_model_rejects_images():
    with pytest.raises(SetupError, match="only text"):
        call_concurrently(load_family("qwen2").generate, [ModelRequest("test", "Describe.", (create_image(1),))])


def test_run_leaves_host_settings_alone_and_its_model_can_be_unloaded():
    def get_host_settings():
        return transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()

    settings = get_host_settings()
    module = weakref.ref(load_family("qwen2", dtype="bfloat16").loaded.module)
    options = {"model": f"local:{get_model_directory('qwen2')}", "method": "once", "max_tokens": 4, "dtype": "bfloat16"}
    assert len(cycleprompt.code(write_task_file(2), **options)) == 2
    assert module().dtype == torch.bfloat16 and get_host_settings() == settings
    cycleprompt.unload_models()
    assert module() is None
