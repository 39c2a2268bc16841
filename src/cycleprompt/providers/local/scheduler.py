"""Continuous batching over shared prefixes: each step reads prompts, starts images or decodes one token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cycleprompt.providers.local.decoding import DecodeBatch
from cycleprompt.providers.local.devices import Limits
from cycleprompt.providers.local.drafting import propose_draft, select_draft_length
from cycleprompt.providers.local.image_queue import ImageQueue
from cycleprompt.providers.local.language_model import LanguageModel
from cycleprompt.providers.local.prefill import Segment
from cycleprompt.providers.local.prefixes import Prefix, PrefixCache, TextKey
from cycleprompt.providers.local.progress import ProgressLog
from cycleprompt.providers.local.sampling import Generation, Sampler
from cycleprompt.providers.local.state import SequenceState
from cycleprompt.providers.local.templates import PromptFormatter, count_common_tokens
from cycleprompt.providers.local.vision import VisionEncoder
from cycleprompt.providers.local.worker import Call, run_with_splitting

RESERVED_OUTPUT_TOKENS = 256  # memory is reserved for this much of a response; most are shorter than their limit
MIN_TEXT_PREFIX_TOKENS = 32  # a shorter prefix is not worth a pass of its own
MAX_LOGIT_ROWS = 256

GenerationCall = Call[Generation]


@dataclass(frozen=True)
class Prompt:
    """`suffix_ids` follow `image_prefix` if there is one, and otherwise the tokens in `text_key`."""

    suffix_ids: list[int]
    image_prefix: Prefix | None = None
    text_key: TextKey = ()


class Scheduler:
    def __init__(
        self,
        language_model: LanguageModel,
        encoder: VisionEncoder | None,
        formatter: PromptFormatter,
        sampler: Sampler,
        limits: Limits,
        context_length: int,
    ) -> None:
        self._model, self._formatter, self._sampler = language_model, formatter, sampler
        self._limits, self._context_length = limits, context_length
        self._prefixes = PrefixCache(language_model, limits.prefix_bytes)
        self._images: ImageQueue | None = None
        if encoder:
            self._images = ImageQueue(encoder, self._prefixes, limits, context_length, self._enqueue_call)
        self._ready: dict[GenerationCall, Prompt] = {}
        self._running: dict[GenerationCall, Prompt] = {}
        self._joining: dict[GenerationCall, SequenceState] = {}  # running, but not yet in the batch
        self._batch: DecodeBatch[GenerationCall] = DecodeBatch(limits.block_tokens)
        self._max_rows = limits.decode_rows
        self._recurrent_bytes = 0
        self._progress = ProgressLog()

    def add_call(self, call: GenerationCall) -> None:
        if self._images is not None and call.payload.request.images:
            self._images.add_call(call)
        else:
            self._enqueue_call(call, None)

    def run_step(self) -> bool:
        self._progress.log_if_due()
        if prompts := self._take_prompts():
            run_with_splitting(partial(self._prefill, prompts), list(prompts))
        elif self._images and not self._ready and (count := self._images.start_images(not self._running)):
            self._progress.image_count += count
            return True
        elif self._running:
            self._decode_with_recovery()
        else:
            return bool(self._images)
        if self._images is not None:
            self._images.record_activity()
        return True

    def _enqueue_call(self, call: GenerationCall, image_prefix: Prefix | None) -> None:
        try:
            prompt = self._tokenize_prompt(call.payload, image_prefix)
        except Exception as error:
            call.set_exception(error)
            return
        if call.payload.is_finished:
            self._finish_call(call)
        else:
            self._ready[call] = prompt

    def _finish_call(self, call: GenerationCall) -> None:
        self._progress.call_count += 1
        call.set_result(self._sampler.build_response(call.payload))

    def _tokenize_prompt(self, generation: Generation, image_prefix: Prefix | None) -> Prompt:
        request, formatter = generation.request, self._formatter

        def tokenize(text: str) -> list[int]:
            if image_prefix is None:
                return formatter.tokenize_text(text)
            suffix = text.removeprefix(formatter.render_image_prefix(len(request.images)))
            return formatter.tokenize_after_boundary(image_prefix.boundary, suffix)

        text = formatter.render_request(request)
        token_ids = tokenize(text)
        if generation.is_scoring:
            extended_ids = tokenize(formatter.render_request(request, request.continuation))
            token_ids = token_ids[: count_common_tokens(token_ids, extended_ids)]
            generation.forced_tokens = extended_ids[len(token_ids) :]
        if not token_ids:
            raise ValueError("the prompt is empty")
        prefix_length = image_prefix.state.length if image_prefix else 0
        generation.set_prompt_length(prefix_length + len(token_ids), self._context_length)
        shared_count = 0 if image_prefix else formatter.count_shared_tokens(request, text, token_ids)
        if shared_count < MIN_TEXT_PREFIX_TOKENS:
            return Prompt(token_ids, image_prefix)
        return Prompt(token_ids[shared_count:], text_key=tuple(token_ids[:shared_count]))

    def _estimate_bytes(self, generation: Generation) -> int:
        output_tokens = min(generation.max_tokens, max(RESERVED_OUTPUT_TOKENS, len(generation.tokens)))
        block_count = math.ceil((generation.input_tokens + output_tokens) / self._limits.block_tokens)
        return block_count * self._limits.block_tokens * self._model.bytes_per_token + self._recurrent_bytes

    def _take_prompts(self) -> dict[GenerationCall, Prompt]:
        """Remove the oldest ready calls until they reach `prefill_tokens`, skipping any that cannot be decoded yet."""
        prompts: dict[GenerationCall, Prompt] = {}
        token_count, row_count, has_room = 0, len(self._running), True
        used_bytes = sum(self._estimate_bytes(call.payload) for call in self._running)
        for call, prompt in list(self._ready.items()):
            if token_count >= self._limits.prefill_tokens or len(prompts) >= MAX_LOGIT_ROWS:
                break
            if _needs_decoding(call.payload):
                used_bytes += self._estimate_bytes(call.payload)
                has_room = has_room and row_count < self._max_rows and used_bytes <= self._limits.decode_bytes
                if row_count and not has_room:
                    continue
                row_count += 1
            is_new_prefix = all(prompt.text_key != other.text_key for other in prompts.values())
            token_count += len(prompt.suffix_ids) + len(call.payload.forced_tokens)
            token_count += len(prompt.text_key) if is_new_prefix else 0
            prompts[call] = self._ready.pop(call)
        return prompts

    def _prefill(self, prompts: dict[GenerationCall, Prompt], calls: Sequence[GenerationCall]) -> None:
        text_prefixes = self._prefixes.compute_text_prefixes({prompts[call].text_key for call in calls})
        segments = {}
        for call in sorted(calls, key=lambda call: call.payload.is_scoring):
            prompt, generation = prompts[call], call.payload
            parent = (prompt.image_prefix or text_prefixes[prompt.text_key]).state
            response_ids = generation.forced_tokens[:-1] if generation.is_scoring else generation.tokens
            output_count = len(generation.forced_tokens) or 1
            segments[call] = Segment(
                prompt.suffix_ids + response_ids, parent, _needs_decoding(generation), output_count
            )
        hidden_states, states = self._model.prefill(list(segments.values()))
        generating = [call.payload for call in segments if not call.payload.is_scoring]
        scoring = [call.payload for call in segments if call.payload.is_scoring]
        first, *scored = hidden_states.split([len(generating), *(len(entry.forced_tokens) for entry in scoring)])
        for generation, hidden in zip(scoring, scored, strict=True):
            self._sampler.score_tokens(generation, map(self._model.compute_logits, hidden.split(MAX_LOGIT_ROWS)))
        if generating:
            self._sampler.append_tokens(generating, self._model.compute_logits(first))
        for call, segment in segments.items():
            if call.payload.is_finished:
                self._finish_call(call)
            else:
                self._running[call], self._joining[call] = prompts[call], states[segment]
                self._recurrent_bytes = states[segment].recurrent_bytes

    def _decode_with_recovery(self) -> None:
        """If a step fails, usually for lack of memory, restart its responses from their tokens in smaller batches."""
        try:
            self._decode()
            return
        except Exception as error:
            if len(self._running) == 1:
                self._running.popitem()[0].set_exception(error)
        for call in [call for call in self._running if call.payload.is_finished]:
            self._finish_call(call)
        self._max_rows = max(1, len(self._running) // 2)
        self._ready, self._running, self._joining = self._running | self._ready, {}, {}
        self._batch = DecodeBatch(self._limits.block_tokens)
        self._prefixes.clear()

    def _build_decode_tokens(self) -> dict[GenerationCall, list[int]]:
        """Return each response's last token, followed by drafts of equal length."""
        if self._model.is_recurrent:  # its state cannot be rewound after a wrong draft
            return {call: call.payload.tokens[-1:] for call in self._running}
        drafts = {
            call: propose_draft([*prompt.text_key, *prompt.suffix_ids, *call.payload.tokens])
            for call, prompt in self._running.items()
        }
        length = select_draft_length(list(drafts.values()), self._limits.overhead_tokens)
        return {call: call.payload.tokens[-1:] + (draft + [0] * length)[:length] for call, draft in drafts.items()}

    def _decode(self) -> None:
        self._batch.add_rows(self._joining)
        self._joining = {}
        token_ids = self._build_decode_tokens()
        calls, hidden_states = self._model.decode(self._batch, token_ids)
        drafts = [token_ids[call][1:] for call in calls]
        logits = self._model.compute_logits(hidden_states)
        token_counts = self._sampler.verify_drafts([call.payload for call in calls], drafts, logits)
        self._batch.advance_rows(dict(zip(calls, token_counts, strict=True)))
        self._progress.token_count += sum(token_counts)
        if finished := {call for call in calls if call.payload.is_finished or call.future.cancelled()}:
            for call in finished:
                self._finish_call(call)
                del self._running[call]
            self._batch.remove_rows(finished)
            self._max_rows = min(self._max_rows + 1, self._limits.decode_rows)


def _needs_decoding(generation: Generation) -> bool:
    return not generation.is_scoring and generation.max_tokens > 1
