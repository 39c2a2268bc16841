"""OpenAI's Files and Batch APIs."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from openai.types import Batch

from cycleprompt.errors import RequestRejectedError, RunStoppedError, TransientError, UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.providers.hosted.failures import ServerError, classify_error
from cycleprompt.providers.openai import OpenAIModel

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BATCH_LINES = 50_000
MAX_BATCH_BYTES = 190 * 10**6  # the service takes 200 MB
MAX_REQUEST_ATTEMPTS = 8
MAX_POLL_SECONDS = 60.0
PROGRESS_NOTICE_SECONDS = 600.0
MAX_CLOCK_ERROR_SECONDS = 86_400
_FINAL_STATUSES = ("completed", "expired", "cancelled", "failed")
_ROUTE: Any = "/v1/chat/completions"


class BatchOutputDeletedError(Exception):
    """The service no longer has a batch's output file. It keeps one for 30 days."""


def format_batch_line(key: str, prompt_name: str, body: Mapping[str, Any]) -> str:
    return json.dumps({"custom_id": f"{prompt_name}:{key}", "method": "POST", "url": _ROUTE, "body": body})


def index_batch_lines(lines: Iterable[str | bytes]) -> dict[str, Any]:
    """Return the lines of an input or output file by call key."""
    entries = (json.loads(line) for line in lines if line.strip())
    return {entry["custom_id"].rpartition(":")[2]: entry for entry in entries}


class BatchClient:
    """A batch's `token` is in its metadata, and starts with its creation time."""

    def __init__(self, model: OpenAIModel) -> None:
        self._model, self._sdk = model, model.client.sdk

    async def create_batch(self, token: str, lines: Iterable[str]) -> str:
        """Return the new batch's id."""
        content = "".join(f"{line}\n" for line in lines).encode()
        file = await self._send(lambda: self._sdk.files.create(file=("batch.jsonl", content), purpose="batch"))
        is_retry = False

        async def create_once() -> Batch:
            nonlocal is_retry
            existing = await self._find_batch(token) if is_retry else None  # a failed request may have arrived
            is_retry = True
            return existing or await self._sdk.batches.create(
                input_file_id=file.id, endpoint=_ROUTE, completion_window="24h", metadata={"cycleprompt": token}
            )

        return (await self._send(create_once)).id

    async def wait_for_batch(self, token: str, batch_id: str | None) -> Batch | None:
        """Return the batch once it has ended, or None if it never reached the service."""
        if batch_id is None:
            found = await self._send(lambda: self._find_batch(token))
            return found and await self.wait_for_batch(token, found.id)
        delay, notice_time = 0.05, time.monotonic() + MAX_POLL_SECONDS
        while (batch := await self._send(lambda: self._sdk.batches.retrieve(batch_id))).status not in _FINAL_STATUSES:
            if time.monotonic() >= notice_time:
                notice_time += PROGRESS_NOTICE_SECONDS
                counts = batch.request_counts
                progress = f", {counts.completed:,} of {counts.total:,} calls done" if counts else ""
                logger.info("Waiting for batch %s (%s%s).", batch.id, batch.status, progress)
            delay = min(2 * delay, MAX_POLL_SECONDS)
            await asyncio.sleep(delay)
        return batch

    async def download_results(self, batch: Batch) -> dict[str, Any]:
        """Return the output and error lines by call key."""
        results: dict[str, Any] = {}
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            results |= index_batch_lines((await self._download_file(file_id)).splitlines())
        return results

    async def _download_file(self, file_id: str) -> bytes:
        return (await self._send(lambda: self._sdk.files.content(file_id), is_download=True)).content

    async def _find_batch(self, token: str) -> Batch | None:
        min_creation_time = int(token.partition("-")[0]) - MAX_CLOCK_ERROR_SECONDS
        async for batch in self._sdk.batches.list(limit=100):  # newest first
            if (batch.metadata or {}).get("cycleprompt") == token:
                return batch
            if batch.created_at < min_creation_time:
                break
        return None

    async def _send(self, request: Callable[[], Awaitable[T]], is_download: bool = False) -> T:
        for attempt in range(MAX_REQUEST_ATTEMPTS):
            try:
                return await self._send_once(request, is_download)
            except (RequestRejectedError, UnusableResponseError) as error:
                raise RunStoppedError(f"The Batch API cannot be used: {error}") from None
            except TransientError as error:
                last_error = error
                await asyncio.sleep(max(error.wait, 0.25 * 2**attempt))
        raise RunStoppedError(f"The Batch API is not answering ({last_error}). What was sent is kept.")

    async def _send_once(self, request: Callable[[], Awaitable[T]], is_download: bool) -> T:
        try:
            async with self._model.client.translate_errors():
                return await request()
        except ServerError as error:
            if is_download and error.status in (404, 410):
                raise BatchOutputDeletedError from None
            raise classify_error(error, self._model.endpoint, self._model.profile) from None


def parse_batch_result(model: OpenAIModel, result: Mapping[str, Any], body: Mapping[str, Any]) -> ModelResponse:
    """Return the response in one output line, or raise what a direct call with `body` would raise."""
    response = result.get("response")
    if not response:
        raise TransientError((result.get("error") or {}).get("message") or "the batch ended without this call")
    try:
        if response["status_code"] != 200:
            raise ServerError(response["status_code"], response.get("body"))
        return model.parse_response(response.get("body"), body)
    except ServerError as error:
        if model.request_builder.drop_rejected_field(error, body):
            raise TransientError("the service rejected an optional field") from None
        raise classify_error(error, model.endpoint, model.profile) from None
