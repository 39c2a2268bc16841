"""Deciding when to start on new images.

Starting every waiting image at once would delay all results until the last is encoded, and evict prefixes that their
follow-up calls need. Images therefore start in cohorts that are limited by encoding time and by cache size. The time
limit begins small, for an early first result, and then doubles, for efficient batches.
"""

import os
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice

from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.local.devices import Limits
from cycleprompt.providers.local.prefixes import Prefix, PrefixCache
from cycleprompt.providers.local.sampling import Generation, check_prompt_length
from cycleprompt.providers.local.vision import PreparedPrefix, VisionEncoder
from cycleprompt.providers.local.worker import Call, run_with_splitting

FIRST_COHORT_SECONDS = 6.0
MAX_COHORT_SECONDS = 96.0
MIN_LATER_COHORT_IMAGES = 8  # in a smaller batch, the fixed cost of a decode pass dominates
MAX_COHORT_CACHE_SHARE = 0.7
# After this many passes, new images no longer wait for the cohort, whose longest responses then join the next batch.
FIRST_COHORT_STEPS, LATER_COHORT_STEPS = 512, 160
# How long an idle model waits for follow-up calls.
MIN_FOLLOW_UP_SECONDS, MAX_FOLLOW_UP_SECONDS = 0.25, 1.0
POLL_SECONDS = 0.005

_preprocessing_threads = ThreadPoolExecutor(min(8, max(1, (os.cpu_count() or 1) // 2)), "cycleprompt-preprocessing")


def get_image_key(request: ModelRequest) -> Hashable:
    return (request.max_image_tiles, *(image.digest for image in request.images))


@dataclass(eq=False)
class WaitingImages:
    request: ModelRequest
    calls: list[Call[Generation]]
    prepared: Future[PreparedPrefix] | None = None


@dataclass
class Cohort:
    """The encoding work since the cohort began, and the passes that have followed it."""

    seconds: float = 0.0
    image_count: int = 0
    prefix_bytes: int = 0
    step_count: int = 0


class ImageQueue:
    """Holds calls until their image prefix is computed, and then passes each to `on_ready`."""

    def __init__(
        self,
        encoder: VisionEncoder,
        prefixes: PrefixCache,
        limits: Limits,
        context_length: int,
        on_ready: Callable[[Call[Generation], Prefix], None],
    ) -> None:
        self._encoder, self._prefixes, self._limits = encoder, prefixes, limits
        self._context_length, self._on_ready = context_length, on_ready
        self._waiting: dict[Hashable, WaitingImages] = {}
        self._cohort_limit_seconds = FIRST_COHORT_SECONDS
        self._cohort_min_images, self._cohort_max_steps = 1, FIRST_COHORT_STEPS
        self._cohort = Cohort()
        self._last_busy_time = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def add_call(self, call: Call[Generation]) -> None:
        request = call.payload.request
        if prefix := self._prefixes.get_prefix(get_image_key(request)):
            self._on_ready(call, prefix)
        elif get_image_key(request) in self._waiting:
            self._waiting[get_image_key(request)].calls.append(call)
        else:
            self._waiting[get_image_key(request)] = WaitingImages(request, [call])
            self._waiting = dict(sorted(self._waiting.items(), key=lambda item: item[1].calls[0].priority))

    def record_activity(self) -> None:
        """Call this after each pass that the model runs for started calls."""
        self._last_busy_time = time.monotonic()
        self._cohort.step_count += 1

    def start_images(self, is_idle: bool) -> int:
        """Compute one batch of prefixes if the cohort has room, and return the number of their images."""
        preprocessing = self._prefetch_images()
        follow_up_seconds = min(max(self._cohort.seconds / 10, MIN_FOLLOW_UP_SECONDS), MAX_FOLLOW_UP_SECONDS)
        is_drained = is_idle and time.monotonic() - self._last_busy_time > follow_up_seconds
        if is_drained or self._cohort.step_count >= self._cohort_max_steps:
            if self._is_cohort_full():
                self._cohort_min_images, self._cohort_max_steps = MIN_LATER_COHORT_IMAGES, LATER_COHORT_STEPS
                self._cohort_limit_seconds = min(2 * self._cohort_limit_seconds, MAX_COHORT_SECONDS)
            self._cohort = Cohort()
        if self._is_cohort_full():
            if is_idle:
                time.sleep(POLL_SECONDS)
            return 0
        if is_idle:
            wait(preprocessing[:1], timeout=POLL_SECONDS)
        batch, start_time = self._take_batch(), time.monotonic()
        run_with_splitting(self._compute_prefixes, batch)
        self._cohort.seconds += time.monotonic() - start_time
        for entry in batch:
            for call in entry.payload.calls:
                if error := entry.future.exception():
                    call.set_exception(error)
                else:
                    self._on_ready(call, entry.future.result())
        return sum(len(entry.payload.request.images) for entry in batch)

    def _is_cohort_full(self) -> bool:
        cohort = self._cohort
        is_out_of_time = cohort.seconds >= self._cohort_limit_seconds and cohort.image_count >= self._cohort_min_images
        return is_out_of_time or cohort.prefix_bytes >= self._limits.prefix_bytes * MAX_COHORT_CACHE_SHARE

    def _prefetch_images(self) -> list[Future[PreparedPrefix]]:
        futures = []
        for key, entry in list(islice(self._waiting.items(), self._limits.prefetched_images)):
            if all(call.future.cancelled() for call in entry.calls):
                del self._waiting[key]
                continue
            entry.prepared = entry.prepared or _preprocessing_threads.submit(self._prepare_prefix, entry.request)
            futures.append(entry.prepared)
        return futures

    def _prepare_prefix(self, request: ModelRequest) -> PreparedPrefix:
        prepared = self._encoder.prepare_prefix(request.images, request.max_image_tiles)
        check_prompt_length(len(prepared.token_ids), self._context_length)
        return prepared

    def _take_batch(self) -> list[Call[WaitingImages]]:
        batch: list[Call[WaitingImages]] = []
        pixel_bytes = token_count = 0
        for key, entry in list(islice(self._waiting.items(), self._limits.prefetched_images)):
            if entry.prepared is None or not entry.prepared.done():
                break
            if entry.prepared.exception() is None:
                pixel_bytes += sum(pixels.values.nbytes for pixels in entry.prepared.result().pixels)
                token_count += len(entry.prepared.result().token_ids)
            if batch and (pixel_bytes > self._limits.encoder_bytes or token_count > self._limits.prefill_tokens):
                break
            batch.append(Call(self._waiting.pop(key)))
        return batch

    def _compute_prefixes(self, batch: Sequence[Call[WaitingImages]]) -> None:
        waiting = [entry.payload for entry in batch]
        prepared = [(get_image_key(images.request), images.prepared.result()) for images in waiting if images.prepared]
        for entry, prefix in zip(batch, self._prefixes.compute_image_prefixes(self._encoder, prepared), strict=True):
            self._cohort.image_count += 1
            self._cohort.prefix_bytes += prefix.state.total_bytes
            entry.set_result(prefix)
