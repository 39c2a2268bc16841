"""Helpers for the tests of local models, including a reference that uses only transformers."""

import asyncio
import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from cycleprompt.images import EncodedImage
from cycleprompt.models.options import ProviderOptions
from cycleprompt.providers.local.provider import create_model
from tiny_models import FAMILIES, save_model


@cache
def get_model_directory(family):
    directory = tempfile.mkdtemp(prefix="cycleprompt-test-")
    atexit.register(shutil.rmtree, directory)
    return save_model(FAMILIES[family](), Path(directory, family))


def load_family(family, **options):
    return create_model(get_model_directory(family), ProviderOptions(**{"dtype": "float32"} | options))


def create_image(seed, width=96, height=64):
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return EncodedImage.from_image(Image.fromarray(pixels).resize((width, height)))


def call_concurrently(method, requests, return_exceptions=False):
    async def gather_responses():
        return await asyncio.gather(*map(method, requests), return_exceptions=return_exceptions)

    return asyncio.run(gather_responses())


class Reference:
    """One request at a time, through `apply_chat_template` and `generate`."""

    def __init__(self, family):
        directory, self._family = get_model_directory(family), family
        self._processor = transformers.AutoProcessor.from_pretrained(directory)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.has_vision = self.tokenizer is not self._processor
        loader = transformers.AutoModelForImageTextToText if self.has_vision else transformers.AutoModelForCausalLM
        self._module = loader.from_pretrained(directory, dtype=torch.float32, use_kernels=False)

    def build_inputs(self, request):
        content = request.prompt
        if self.has_vision and self._family != "joycaption":
            content = [{"type": "image"}] * len(request.images) + [{"type": "text", "text": request.prompt}]
        text = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        if not request.images:
            text = text.replace("<image>", "")
        text += request.prefill + request.continuation
        options = {"add_special_tokens": self.has_vision and not text.startswith("<bos>"), "return_tensors": "pt"}
        if request.images:
            options["images"] = [[image.open() for image in request.images]]
            if self._family == "smolvlm":
                options["do_image_splitting"] = request.max_image_tiles > 1
            if self._family == "internvl":
                options |= {"crop_to_patches": request.max_image_tiles > 1, "max_patches": request.max_image_tiles}
        return self._processor(text=[text], **options)

    def generate_text(self, request):
        inputs = self.build_inputs(request)
        output = self._module.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)
        return (request.prefill + self.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :])).strip("\n")

    @torch.no_grad()
    def compute_logprobs(self, request):
        """Return the token ids, and the log-probabilities of every token after each of them."""
        inputs = self.build_inputs(request)
        return inputs["input_ids"][0], self._module(**inputs).logits[0].log_softmax(-1)
