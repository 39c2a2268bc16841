"""The plain route: transformers' `generate`, for architectures whose caches are not shared."""

from collections.abc import Sequence
from typing import Any

import torch

from cycleprompt.models.protocols import ModelResponse
from cycleprompt.providers.local.preprocessing import ImagePreprocessor
from cycleprompt.providers.local.sampling import Generation, Sampler
from cycleprompt.providers.local.templates import PromptFormatter, count_common_tokens
from cycleprompt.providers.local.worker import BatchEngine

BATCH_SIZE = 32


class PlainGenerator:
    def __init__(
        self, model: Any, preprocessor: ImagePreprocessor, formatter: PromptFormatter, sampler: Sampler, context: int
    ) -> None:
        self._model, self._preprocessor, self._formatter = model, preprocessor, formatter
        self._sampler, self._context_length = sampler, context
        self._is_encoder_decoder: bool = model.config.is_encoder_decoder

    def create_engine(self) -> BatchEngine[Generation]:
        return BatchEngine(self._generate, BATCH_SIZE, self._get_batch_key)

    def _get_batch_key(self, generation: Generation) -> object:
        """Batch only text, by response length, and only where padding cannot reach a recurrent state."""
        if generation.request.images or getattr(self._model, "_is_stateful", True):
            return generation
        return generation.needs_logprobs

    def _build_inputs(self, generation: Generation, continuation: str = "") -> dict[str, Any]:
        request = generation.request
        text = self._formatter.render_request(request, continuation)
        if request.images:
            inputs = self._preprocessor.process(text, request.images, request.max_image_tiles)
            return dict(inputs.to(self._model.device, self._model.dtype))
        return {"input_ids": torch.tensor([self._formatter.tokenize_text(text)], device=self._model.device)}

    def _prepare_generation(self, generation: Generation) -> dict[str, Any]:
        generation.tokens, generation.logprobs, generation.matcher = [], [], None  # a failed batch is run again
        generation.has_stopped = False
        inputs = self._build_inputs(generation)
        token_ids = inputs["input_ids"][0].tolist()
        if generation.is_scoring and self._is_encoder_decoder:
            tokenizer = self._formatter.tokenizer
            generation.forced_tokens = tokenizer.encode(generation.request.continuation, add_special_tokens=False)
        elif generation.is_scoring:
            extended_ids = self._build_inputs(generation, generation.request.continuation)["input_ids"][0].tolist()
            common_count = count_common_tokens(token_ids, extended_ids)
            generation.forced_tokens = extended_ids[common_count:]
            for name, value in inputs.items():
                if torch.is_tensor(value) and value.shape[:2] == (1, len(token_ids)):
                    inputs[name] = value[:, :common_count]
        generation.set_prompt_length(inputs["input_ids"].shape[1], self._context_length, not self._is_encoder_decoder)
        return inputs

    def _pad_rows(self, rows: Sequence[Any], value: int) -> Any:
        return torch.nn.utils.rnn.pad_sequence(rows, True, value, "right" if self._is_encoder_decoder else "left")

    def _generate(self, generations: Sequence[Generation]) -> list[ModelResponse]:
        all_inputs = [self._prepare_generation(generation) for generation in generations]
        rows = [inputs["input_ids"][0] for inputs in all_inputs]

        def force_sampled_tokens(_: Any, logits: Any) -> Any:
            active = [index for index, generation in enumerate(generations) if not generation.is_finished]
            forced = torch.zeros_like(logits)
            if active:
                self._sampler.append_tokens([generations[index] for index in active], logits[active])
                forced[active, [generations[index].tokens[-1] for index in active]] = 1
            return forced

        def get_finished_rows(token_ids: Any, *_: Any, **__: Any) -> Any:
            return torch.tensor([generation.is_finished for generation in generations], device=token_ids.device)

        padded = {
            "input_ids": self._pad_rows(rows, self._sampler.pad_id),
            "attention_mask": self._pad_rows([torch.ones_like(row) for row in rows], 0),
        }
        self._model.generate(
            **all_inputs[0] | padded,
            max_new_tokens=max(1, *(generation.max_tokens for generation in generations)),
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,  # it would count padding, which makes a response depend on its batch
            pad_token_id=self._sampler.pad_id,
            logits_processor=[force_sampled_tokens],
            stopping_criteria=[get_finished_rows],
        )
        return [self._sampler.build_response(generation) for generation in generations]
