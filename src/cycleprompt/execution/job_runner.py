"""Processes the items of one job concurrently, reusing stored results."""

import asyncio
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from cycleprompt.errors import CallDeferred, ItemError, RunStoppedError, SetupError
from cycleprompt.execution.coordinator import CallCoordinator
from cycleprompt.execution.executor import Executor, ItemOutcome
from cycleprompt.execution.job import Job
from cycleprompt.execution.progress import JobProgress, RunObserver
from cycleprompt.execution.result_index import ResultIndex
from cycleprompt.execution.source_budget import SourceBudget
from cycleprompt.items import Item
from cycleprompt.readers.base import Reader
from cycleprompt.results import Result
from cycleprompt.storage.keys import compute_input_digest
from cycleprompt.writers.base import Writer


@dataclass
class JobRunner:
    job: Job
    reader: Reader
    writers: Sequence[Writer]
    executor: Executor
    coordinator: CallCoordinator
    index: ResultIndex | None
    observer: RunObserver
    progress: JobProgress
    _deferred_positions: set[int] = field(default_factory=set)
    _images_in_flight: dict[str, asyncio.Task[ItemOutcome]] = field(default_factory=dict)
    _source_budget: SourceBudget = field(default_factory=SourceBudget)
    _reader_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run_pass(self, positions: Container[int] | None = None) -> set[int]:
        """Process the items at `positions`, or all. Return the positions of those that wait for a batch."""
        self._deferred_positions = set()
        settings = self.job.settings
        numbered_items = enumerate(islice(self.reader, settings.limit))
        entries = (entry for entry in numbered_items if positions is None or entry[0] in positions)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self.progress.total or settings.concurrency, settings.concurrency)):
                    workers.create_task(self._run_worker(entries))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None  # such as BrokenPipeError, which callers catch by type
        return self._deferred_positions

    async def _run_worker(self, entries: Iterator[tuple[int, Item]]) -> None:
        while not self.coordinator.stop_error and (entry := await self._read_entry(entries)):
            position, item = entry
            try:
                async with self._source_budget.reserve_source(item):
                    result = await self._get_result(item)
                result = result and self._write_result(result)
            except CallDeferred:
                self._deferred_positions.add(position)
            except (RunStoppedError, SetupError) as error:
                self.coordinator.stop_run(error)
            else:
                self.progress.count_result(self.job, result)
                await self.observer.on_result(position, result)
            await asyncio.sleep(0)  # a resumed item never awaits, and would block cancellation

    async def _read_entry(self, entries: Iterator[tuple[int, Item]]) -> tuple[int, Item] | None:
        if self.reader.is_repeatable:
            return next(entries, None)
        async with self._reader_lock:  # the user's iterator may block
            return await asyncio.to_thread(next, entries, None)

    async def _get_result(self, item: Item) -> Result[Any] | None:
        if self.index:
            return await self._get_indexed_result(self.index, item)
        try:
            item = await _load_item(item)
        except ItemError as error:
            return _create_failure(item, error)
        return None if self._is_skipped(item) else (await self._process_item(item)).result

    async def _get_indexed_result(self, index: ResultIndex, item: Item) -> Result[Any] | None:
        row_id, loaded_item = index.find_row(item), None
        try:
            loaded_item = await _load_item(item)
            item = index.prepare_item(row_id, loaded_item)
        except ItemError as error:
            index.save_read_failure(row_id, _create_failure(item, error), is_source_unreadable=loaded_item is None)
            return _create_failure(item, error)
        if result := index.find_result(row_id, item, self.observer.needs_steps):
            self.progress.resumed += 1
        elif self._is_skipped(item):
            return None
        else:
            result = index.save_result(row_id, item, *await self._process_item(item))
        try:
            if result.status == "ok":
                index.write_sidecar(row_id)
        except ItemError as error:
            return _create_failure(item, error)
        return result

    def _is_skipped(self, item: Item) -> bool:
        return any(writer.should_skip_item(item) for writer in self.writers)

    async def _process_item(self, item: Item) -> ItemOutcome:
        outcome = await self._process_once(item)
        if self.job.pipeline.replaces_outputs or outcome.result.status != "ok":
            return outcome
        return outcome._replace(result=replace(outcome.result, provenance="user"))

    async def _process_once(self, item: Item) -> ItemOutcome:
        """Identical images in flight are processed once."""
        on_step = self.observer.on_step if self.progress.total == 1 else None
        if isinstance(item.source, str):
            return await self.executor.process_item(self.job, item, on_step)
        digest = compute_input_digest(item.source_digest, self.job.pipeline.get_item_inputs(item))
        if task := self._images_in_flight.get(digest):
            return ItemOutcome(replace((await task).result, id=item.id, origin=item.origin), [])
        task = self._images_in_flight[digest] = asyncio.create_task(self.executor.process_item(self.job, item, on_step))
        try:
            return await task
        finally:
            del self._images_in_flight[digest]

    def _write_result(self, result: Result[Any]) -> Result[Any]:
        for writer in self.writers:
            try:
                writer.write_result(result)
            except ItemError as error:
                result = Result.from_error(result.id, str(error), origin=result.origin)
        return result


def _create_failure(item: Item, error: ItemError) -> Result[Any]:
    return Result.from_error(item.id, str(error), origin=item.origin)


async def _load_item(item: Item) -> Item:
    if item.error:
        raise ItemError(item.error)
    return await asyncio.to_thread(item.load) if isinstance(item.source, Path) else item
