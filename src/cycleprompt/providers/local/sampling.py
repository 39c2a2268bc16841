"""Choosing tokens for a batch whose rows have their own length limits, seeds, schemas and stop sequences."""

import json
import math
import random
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import llguidance.hf
import llguidance.numpy
import torch

from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import SAMPLE_TEMPERATURE, ModelRequest, ModelResponse, SamplingOptions
from cycleprompt.parsing.reasoning import strip_reasoning

SHORT_RESPONSE_TOKENS = 32


def check_prompt_length(token_count: int, context_length: int) -> None:
    if token_count >= context_length:
        raise UnusableResponseError(f"the prompt has {token_count} tokens, and the model's limit is {context_length}")


@dataclass(eq=False)
class Generation:
    """A response in progress. If `is_scoring`, its tokens are `forced_tokens`, and only their scores are new."""

    request: ModelRequest
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    is_scoring: bool = False
    forced_tokens: list[int] = field(default_factory=list)
    input_tokens: int = 0
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    p_yes: float | None = None
    p_answer: float | None = None
    has_stopped: bool = False
    matcher: Any = None

    @classmethod
    def from_request(cls, request: ModelRequest, sampling: SamplingOptions) -> "Generation":
        if request.yes_no:
            return cls(request, max_tokens=1)
        is_short = request.max_tokens <= SHORT_RESPONSE_TOKENS
        max_tokens = request.max_tokens if is_short else sampling.max_tokens or request.max_tokens
        temperature = sampling.temperature or (SAMPLE_TEMPERATURE if request.sample_index else 0.0)
        seed = zlib.crc32(f"{sampling.seed} {request.sample_index} {request.images!r} {request.prompt}".encode())
        return cls(request, max_tokens, temperature, seed)

    def set_prompt_length(self, token_count: int, context_length: int, shares_context: bool = True) -> None:
        """Record the prompt's length. If the response `shares_context` with it, limit the response to the rest."""
        self.input_tokens = token_count
        check_prompt_length(token_count + len(self.forced_tokens), context_length)
        if self.is_scoring:
            self.max_tokens = len(self.forced_tokens)
        elif shares_context:
            self.max_tokens = min(self.max_tokens, context_length - token_count)

    @cached_property
    def stop_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.request.stop_sequences)) or "(?!)")

    @property
    def needs_logprobs(self) -> bool:
        return self.is_scoring or self.max_tokens <= SHORT_RESPONSE_TOKENS

    @property
    def is_finished(self) -> bool:
        return self.has_stopped or len(self.tokens) >= self.max_tokens


class Sampler:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        eos_ids = model.generation_config.eos_token_id
        self._eos_ids = {tokenizer.eos_token_id, *(eos_ids if isinstance(eos_ids, list) else [eos_ids])} - {None}
        self.pad_id = next(token for token in (tokenizer.pad_token_id, *self._eos_ids) if token is not None)
        self._vocabulary_size = max(model.get_output_embeddings().out_features, len(tokenizer))
        self._answer_ids = [torch.tensor(self._find_first_tokens(word), device=model.device) for word in ("yes", "no")]

    def _find_first_tokens(self, word: str) -> list[int]:
        spellings = [space + form for space in ("", " ") for form in (word, word.title())]
        tokens = {self._tokenizer.encode(spelling, add_special_tokens=False)[0] for spelling in spellings}
        return sorted(token for token in tokens if self._tokenizer.decode([token]).strip())

    def append_tokens(self, generations: Sequence[Generation], logits: Any) -> None:
        """Append one token to each generation. Only a few numbers for each row leave the device."""
        logits = logits.float()
        tokens = self._choose_tokens(generations, logits)
        columns = [tokens.float()]
        if any(generation.needs_logprobs for generation in generations):
            logprobs = logits.log_softmax(-1)
            yes, no = (logprobs[:, ids].logsumexp(-1) for ids in self._answer_ids)
            columns += [logprobs.gather(1, tokens[:, None])[:, 0], (yes - no).sigmoid(), yes.exp() + no.exp()]
        for generation, (token, *scores) in zip(generations, torch.stack(columns, 1).tolist(), strict=True):
            if generation.needs_logprobs:
                generation.logprobs.append(scores[0])
            if generation.request.yes_no:
                generation.p_yes, generation.p_answer = round(scores[1], 4), round(scores[2], 4)
            self._append_token(generation, int(token))

    def verify_drafts(self, generations: Sequence[Generation], drafts: Sequence[list[int]], logits: Any) -> list[int]:
        """Append tokens from `logits` (rows x tokens x vocabulary) while they match the drafts. Return their counts."""
        start_lengths = [len(generation.tokens) for generation in generations]
        self.append_tokens(generations, logits[:, 0])
        rows = list(range(len(generations)))
        for offset in range(logits.shape[1] - 1):
            rows = [row for row in rows if generations[row].tokens[-1] == drafts[row][offset]]
            if not (rows := [row for row in rows if not generations[row].is_finished]):
                break
            self.append_tokens([generations[row] for row in rows], logits[rows, offset + 1])
        return [len(generation.tokens) - start for generation, start in zip(generations, start_lengths, strict=True)]

    def score_tokens(self, generation: Generation, logit_batches: Iterable[Any]) -> None:
        """Finish a scoring generation, given batches of logits with one row for each of its forced tokens."""
        logprobs: list[float] = []
        for logits in logit_batches:
            tokens = torch.tensor(generation.forced_tokens[len(logprobs) :][: len(logits)], device=logits.device)
            logprobs += logits.float().log_softmax(-1).gather(1, tokens[:, None])[:, 0].tolist()
        generation.tokens, generation.logprobs = generation.forced_tokens, logprobs

    def _choose_tokens(self, generations: Sequence[Generation], logits: Any) -> Any:
        if any(generation.request.schema for generation in generations):
            logits = self._apply_schemas(generations, logits)
        tokens = logits.max(-1).indices
        if rows := [index for index, generation in enumerate(generations) if generation.temperature]:
            tokens[rows] = self._sample_tokens([generations[index] for index in rows], logits[rows])
        for index, generation in enumerate(generations):
            if generation.is_scoring:
                tokens[index] = generation.forced_tokens[len(generation.tokens)]
        return tokens

    def _apply_schemas(self, generations: Sequence[Generation], logits: Any) -> Any:
        bitmask = llguidance.numpy.allocate_token_bitmask(len(generations), self._vocabulary_size)
        for index, generation in enumerate(generations):
            if generation.request.schema and not generation.is_scoring:
                generation.matcher = generation.matcher or self._create_matcher(generation.request.schema)
                llguidance.numpy.fill_next_token_bitmask(generation.matcher, bitmask, index)
        bits = 1 << torch.arange(32, dtype=torch.int32, device=logits.device)
        forbidden = (torch.from_numpy(bitmask).to(logits.device)[:, :, None] & bits).flatten(1) == 0
        return logits.masked_fill(forbidden[:, : logits.shape[1]], -torch.inf)

    def _sample_tokens(self, generations: Sequence[Generation], logits: Any) -> Any:
        """Invert each row's distribution at a number that depends only on its seed and its length."""
        temperatures = logits.new_tensor([[generation.temperature] for generation in generations])
        seeds = [generation.seed << 32 | len(generation.tokens) for generation in generations]
        quantiles = logits.new_tensor([[1 - random.Random(seed).random()] for seed in seeds])
        cumulative = (logits / temperatures).softmax(-1).cumsum(-1)
        return torch.searchsorted(cumulative, quantiles * cumulative[:, -1:])[:, 0]

    def _append_token(self, generation: Generation, token: int) -> None:
        generation.tokens.append(token)
        if generation.is_scoring:
            return
        if generation.matcher:
            generation.matcher.consume_token(token)
        window = max(map(len, generation.request.stop_sequences), default=0)
        generation.has_stopped = (
            token in self._eos_ids
            or generation.request.yes_no
            or bool(generation.matcher and generation.matcher.is_stopped())
            or bool(window and generation.stop_pattern.search(self._tokenizer.decode(generation.tokens[-window - 4 :])))
        )

    def build_response(self, generation: Generation) -> ModelResponse:
        if generation.is_scoring:
            values = [round(logprob, 4) for logprob in generation.logprobs]
            return ModelResponse(values=values, input_tokens=generation.input_tokens + len(values))
        # Some tokenizers drop a leading space, so the tokens are decoded after those of the prefill.
        context = self._tokenizer.encode(generation.request.prefill, add_special_tokens=False)
        before, after = self._tokenizer.decode([context, context + generation.tokens], skip_special_tokens=True)
        text = generation.stop_pattern.split(after[len(before) :])[0]
        return ModelResponse(
            text=strip_reasoning(generation.request.prefill + text).strip("\n"),
            truncated=not generation.has_stopped,
            p_yes=generation.p_yes,
            p_answer=generation.p_answer,
            confidence=round(math.exp(min(generation.logprobs)), 4) if generation.logprobs else None,
            input_tokens=generation.input_tokens,
            output_tokens=len(generation.tokens),
        )

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        return llguidance.hf.from_tokenizer(self._tokenizer, self._vocabulary_size, sorted(self._eos_ids))

    def _create_matcher(self, schema: dict[str, Any]) -> Any:
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema), layout)
        matcher = llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)
        if matcher.is_error():  # otherwise the response would be empty, with no error
            raise ValueError(matcher.get_error())
        return matcher
