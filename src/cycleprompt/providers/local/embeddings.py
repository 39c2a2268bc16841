"""Fixed models that measure: BLIP-VQA for DA-Score, and embeddings for drift."""

import asyncio
from collections import defaultdict
from typing import Any

import torch
import transformers

from cycleprompt.images import EncodedImage
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.providers.local.loading import get_shared_model, load_pretrained, load_weights
from cycleprompt.providers.local.worker import BatchEngine, worker


class BlipScorer:
    """Reads one question from each line. Returns P(yes) and then P(no) for each, over the whole vocabulary."""

    def __init__(self, name: str, device: Any, dtype_name: str) -> None:
        self._processor = load_pretrained(transformers.AutoProcessor, name)
        self._model = load_weights(transformers.BlipForQuestionAnswering, name, device, dtype_name)
        self._answer_ids = self._processor.tokenizer.convert_tokens_to_ids(["yes", "no"])

    def compute_values(self, request: ModelRequest) -> list[float]:
        model = self._model
        pixels = self._processor(images=request.images[0].open(), return_tensors="pt")["pixel_values"]
        image = model.vision_model(pixel_values=pixels.to(model.device, model.dtype))[0]
        questions = self._processor.tokenizer(request.prompt.split("\n"), truncation=True)["input_ids"]
        by_length = defaultdict(list)  # BLIP's decoder attends to padding, so there must be none
        for index, token_ids in enumerate(questions):
            by_length[len(token_ids)].append(index)
        probabilities = torch.empty(len(questions), 2, dtype=torch.float32)
        for indices in by_length.values():
            token_ids = torch.tensor([questions[index] for index in indices], device=model.device)
            encoded = model.text_encoder(input_ids=token_ids, encoder_hidden_states=image)[0]  # broadcasts the image
            start_ids = torch.full_like(token_ids[:, :1], model.decoder_start_token_id)
            logits = model.text_decoder(input_ids=start_ids, encoder_hidden_states=encoded, use_cache=False).logits
            probabilities[indices] = logits[:, 0].float().softmax(-1)[:, self._answer_ids].cpu()
        return list(probabilities.flatten().tolist())


class Embedder:
    """Returns the unit-length embedding of an image or a text."""

    def __init__(self, name: str, device: Any, dtype_name: str) -> None:
        self._processor = load_pretrained(transformers.AutoProcessor, name)
        self._model = load_weights(transformers.AutoModel, name, device, dtype_name)

    def compute_values(self, request: ModelRequest) -> list[float]:
        vector = self._embed_image(request.images[0]) if request.images else self._embed_text(request.prompt)
        return list(torch.nn.functional.normalize(vector.float(), dim=0).tolist())

    def _embed_image(self, image: EncodedImage) -> Any:
        inputs = self._processor(images=image.open(), return_tensors="pt")
        return self._model(**inputs.to(self._model.device, self._model.dtype)).pooler_output[0]

    def _embed_text(self, text: str) -> Any:
        inputs = self._processor(text, truncation=True, return_tensors="pt")
        return self._model(**inputs.to(self._model.device)).last_hidden_state[0].mean(0)


_engine: BatchEngine[tuple[BlipScorer | Embedder, ModelRequest]] = BatchEngine(
    lambda batch: [model.compute_values(request) for model, request in batch]
)


async def measure(name: str, request: ModelRequest, options: ProviderOptions) -> ModelResponse:
    factory: Any = BlipScorer if request.prompt_name == "vqa" else Embedder
    model = await asyncio.to_thread(get_shared_model, factory, name, options)
    return ModelResponse(values=[round(value, 5) for value in await worker.submit(_engine, (model, request))])
