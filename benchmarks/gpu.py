"""A model of Qwen2.5-VL-7B's shape, with random weights, beside plain transformers making the same calls.

Random weights measure speed only. Responses are nonsense, and run to their length limits.
"""

import asyncio
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from PIL import Image, ImageOps

import cycleprompt
from benchmarks.timing import time_command, time_function
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import SamplingOptions
from cycleprompt.providers.local.provider import create_model
from support import ROOT

DEVICE = "cuda"
BATCH_SIZE = 64
SEQUENTIAL_IMAGES = 2
TEMPERATURE = 2.0  # greedy responses would repeat themselves, which would flatter prompt-lookup speculation
TEXT_SIZES = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "max_position_embeddings": 128000,
}
VISION_SIZES = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}


@cache
def build_random_model():
    """Return the model's directory. It generates only whole words, of which one in 14 ends a sentence."""
    import torch
    import transformers

    import tiny_models

    paths = [*ROOT.glob("src/cycleprompt/prompts/*.j2"), *ROOT.glob("docs/*.md")]
    vocabulary = tiny_models.train_vocabulary(tiny_models.CORPUS + " ".join(map(Path.read_text, sorted(paths))), 8000)
    tokenizer = tiny_models.build_tokenizer(tiny_models.QWEN_TOKENS, vocabulary=vocabulary)
    first_word_id = len(tokenizer)
    words = [" zq" + "".join(letters) for letters in product("bcdfghjklmnprstvw", repeat=3)]
    tokenizer.add_tokens([word if index % 14 else f"{word}. The" for index, word in enumerate(words)])
    text_sizes = TEXT_SIZES | tiny_models.get_multimodal_rope(16, 24, 24)
    classes = (transformers.Qwen2_5_VLConfig, transformers.Qwen2_5_VLProcessor)
    definition = tiny_models.define_qwen(*classes, text_sizes, VISION_SIZES, tokenizer)
    with torch.device(DEVICE):
        module = tiny_models.build_module(definition, dtype=torch.bfloat16)
    module.lm_head.weight.data[first_word_id:] *= 8
    module.save_pretrained(directory := Path("random-qwen").resolve())
    definition.processor.save_pretrained(directory)
    del module
    torch.cuda.empty_cache()
    return str(directory)


def write_images(options, name, size, count):
    """Write `count` distinct images of one size, cropped from the public images."""
    sources = sorted((options.data / "coco/images").iterdir())
    Path(name).mkdir()
    for index in range(count):
        image = Image.open(sources[index % len(sources)]).convert("RGB")
        ImageOps.fit(image, size, bleed=index // len(sources) / 100).save(f"{name}/{index:04}.jpg")
    return Path(name)


class RecordingModel:
    def __init__(self, model):
        self._model, self.model_id, self.capabilities = model, model.model_id, model.capabilities
        self.calls = []

    async def generate(self, request):
        response = await self._model.generate(request)
        self.calls.append((request, response.output_tokens))
        return replace(response, p_answer=None)  # random weights evade every question, which would end the cycle

    async def compute_logprobs(self, request):
        self.calls.append((request, 1))
        return await self._model.compute_logprobs(request)


class PlainTransformers:
    def __init__(self, directory):
        import transformers

        self._processor = transformers.AutoProcessor.from_pretrained(directory, padding_side="left")
        loader = transformers.AutoModelForImageTextToText
        self._module = loader.from_pretrained(directory, device_map=DEVICE, use_kernels=False)

    def _generate(self, calls):
        texts = []
        for request, _ in calls:
            content = [{"type": "image"}] * len(request.images) + [{"type": "text", "text": request.prompt}]
            text = self._processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            texts.append(text + request.prefill + request.continuation)
        images = [image.open() for request, _ in calls for image in request.images]
        inputs = self._processor(text=texts, images=images or None, padding=True, return_tensors="pt").to(DEVICE)
        token_count = max(count for _, count in calls)
        self._module.generate(
            **inputs, do_sample=False, min_new_tokens=token_count, max_new_tokens=token_count
        ).tolist()

    def run_calls(self, calls, batch_size):
        """Calls of the same prompt share batches, whichever step of their cycle they belong to."""
        calls_by_prompt = defaultdict(list)
        for call in sorted(calls, key=lambda call: call[1]):
            calls_by_prompt[call[0].prompt_name].append(call)
        for group in calls_by_prompt.values():
            for start in range(0, len(group), batch_size):
                self._generate(group[start : start + batch_size])


def record_cycle(directory, images, **settings):
    """Return the seconds that the default cycle takes on a loaded model, and its calls."""
    model = RecordingModel(create_model(directory, ProviderOptions(SamplingOptions(TEMPERATURE))))
    return time_function(cycleprompt.caption, images, model=model, **settings), model.calls


def benchmark_gpu_cycle(options):
    directory, image_count = build_random_model(), options.items or 256
    images = write_images(options, "cycle", (640, 480), image_count)
    timing = time_command("caption", images, "--model", f"local:{directory}", "--temperature", TEMPERATURE)
    print(f"the whole command, {image_count} images: {timing.seconds:.1f} s", *timing.error_lines[-12:], sep="\n  ")
    _, sequential_calls = record_cycle(directory, write_images(options, "warm-up", (644, 480), SEQUENTIAL_IMAGES))
    seconds, calls = record_cycle(directory, images, limit=BATCH_SIZE)
    print(f"{BATCH_SIZE} images: {len(calls)} calls, {sum(count for _, count in calls)} generated tokens")
    rate = BATCH_SIZE / seconds
    print(f"ours: {rate:.2f} images/s", flush=True)
    cycleprompt.unload_models()
    plain = PlainTransformers(directory)
    plain.run_calls([(request, 2) for request, _ in calls[:BATCH_SIZE]], BATCH_SIZE)
    rates = {
        "one call at a time": SEQUENTIAL_IMAGES / time_function(plain.run_calls, sequential_calls, 1),
        f"batches of {BATCH_SIZE}": BATCH_SIZE / time_function(plain.run_calls, calls, BATCH_SIZE),
    }
    for name, plain_rate in rates.items():
        print(f"transformers, {name}: {plain_rate:.3f} images/s; ratio {rate / plain_rate:.1f}", flush=True)


def benchmark_gpu_calls(options):
    """A 128-token caption, and 20 yes/no questions, on images that the model has not seen."""
    model = create_model(build_random_model(), ProviderOptions(SamplingOptions(TEMPERATURE)))
    question = "{}. Is this statement true of the image? A person holds a red umbrella. Answer yes or no."
    workloads = {
        "warm-up": (8, [{"prompt": "Describe the image.", "max_tokens": 8}]),
        "caption, batch 1": (1, [{"prompt": "Describe the image.", "max_tokens": 128}]),
        "caption, batch 64": (64, [{"prompt": "Describe the image.", "max_tokens": 128}]),
        "20 questions": (64, [{"prompt": question.format(index), "yes_no": True} for index in range(20)]),
    }

    async def measure_seconds(requests):
        start_time = time.perf_counter()
        await asyncio.gather(*map(model.generate, requests))
        return time.perf_counter() - start_time

    for size in ((640, 480), (1568, 1176)):
        count = sum(image_count for image_count, _ in workloads.values())
        paths = sorted(write_images(options, f"calls-{size[0]}", size, count).iterdir())
        for name, (image_count, calls) in workloads.items():
            images = [cycleprompt.EncodedImage(paths.pop().read_bytes()) for _ in range(image_count)]
            requests = [cycleprompt.ModelRequest(name, images=(image,), **call) for image in images for call in calls]
            print(f"{size}, {name}: {image_count / asyncio.run(measure_seconds(requests)):.2f} images/s", flush=True)
