"""One job's view of the stored items and results."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.execution.job import MAIN_JOB, Job
from cycleprompt.execution.user_text import UserTextPolicy
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item
from cycleprompt.readers.base import Reader
from cycleprompt.results import Result
from cycleprompt.storage.items import apply_item_state
from cycleprompt.storage.keys import compute_input_digest
from cycleprompt.storage.migrations.format_1_keys import compute_format_1_input_digest
from cycleprompt.storage.store import Store
from cycleprompt.writers.sidecar_files import SidecarOptions

logger = logging.getLogger(__name__)


class ResultIndex:
    """Construction registers the job and, if the reader is repeatable, lists its inputs.

    Attributes:
        input_count: The number of listed inputs.
    """

    def __init__(self, store: Store, job: Job, reader: Reader, sidecars: SidecarOptions | None = None) -> None:
        self._store, self._job, self._reader = store, job, reader
        self._format_1_digest = store.jobs.get_format_1_digest(job.name)
        self._user_text = UserTextPolicy(store, job, sidecars)
        self.input_count = self._removed_count = 0
        self._reject_other_pipeline()
        with store.database.transaction():
            store.jobs.save(job.to_record())
            store.listing.begin(job.name, reader.root)
            if reader.is_repeatable:
                for item in reader.list_items():
                    self._list_item(item)
                self._finish_listing()
            self._user_text.start(reader)

    def find_row(self, item: Item) -> int:
        """Return the item's row id. An item that was not listed in advance is listed now."""
        row_id = self._store.listing.find_row(self._job.name, item) if self._reader.is_repeatable else None
        return row_id or self._list_item(item)

    def prepare_item(self, row_id: int, item: Item) -> Item:
        """Bind the row to the loaded item's content, and return the item to process. It can raise `ItemError`."""
        self._store.edits.bind_source(self._job.name, row_id, item.source_digest)
        return self._user_text.prepare_item(row_id, item)

    def find_result(self, row_id: int, item: Item, with_steps: bool) -> Result[Any] | None:
        """Link the row to the stored result for its content. Return it if it is up to date, or the user's text."""
        job, store = self._job, self._store
        inputs = job.pipeline.get_item_inputs(item)
        digests = [compute_input_digest(item.source_digest, inputs)]
        if self._format_1_digest:
            digests.append(compute_format_1_input_digest(self._format_1_digest, item.source_digest, inputs))
        is_current = store.items.link_result(job.name, row_id, digests, job.settings_digest)
        if is_current and not job.settings.redo and job.pipeline.is_deterministic:
            self._user_text.remove_replaceable_text(row_id)
        elif not self._user_text.is_protected(row_id):
            return None
        result = store.items.get_result(row_id, with_steps=with_steps)
        return result and replace(result, id=item.id, origin=item.origin)

    def save_result(self, row_id: int, item: Item, result: Result[Any], invalid_keys: list[str]) -> Result[Any]:
        """Store a result, and return it with the user's edits applied and an image output as its stored file."""
        job, store = self._job, self._store
        if invalid_keys:
            store.calls.invalidate_calls(invalid_keys)
        input_digest = compute_input_digest(item.source_digest, job.pipeline.get_item_inputs(item))
        with store.database.transaction():
            store.items.save_result(job.name, row_id, input_digest, job.settings_digest, result)
            if result.status == "ok":
                self._user_text.record_rewrite(item, result.output)
                self._user_text.remove_replaceable_text(row_id)
        if isinstance(result.output, EncodedImage):
            result = replace(result, output=EncodedImage(store.database.get_image_path(result.output.digest)))
        return apply_item_state(result, store.edits.get_state(row_id)[0])

    def write_sidecar(self, row_id: int) -> None:
        self._user_text.write_sidecar(row_id)

    def save_read_failure(self, row_id: int, result: Result[Any], is_source_unreadable: bool) -> None:
        """Store the failure of an item whose source, or whose existing caption, could not be read."""
        if is_source_unreadable:
            self._store.edits.bind_source(self._job.name, row_id, "")
        self._store.items.save_result(self._job.name, row_id, f"unreadable row {row_id}", "", result)

    def link_renamed_items(self) -> None:
        """After an incomplete run, give the inputs that it did not reach the results stored under their old names."""
        if not (self._removed_count and self._reader.is_repeatable):
            return
        for item in self._reader:
            row_id = self.find_row(item)
            if not item.error and self._store.items.get_source(row_id, None)[1] is None:
                with suppress(ItemError):
                    self.find_result(row_id, self.prepare_item(row_id, item.load()), with_steps=False)

    def finish(self, is_complete: bool) -> None:
        """`is_complete` says that every input was processed, so a lazy reader's listing is complete too."""
        if not is_complete:
            self.link_renamed_items()
        elif not self._reader.is_repeatable:
            self._finish_listing()
        self._store.edits.follow_renames(self._job.name)
        self._user_text.finish()

    def _list_item(self, item: Item) -> int:
        self._user_text.check_item(item)
        self.input_count += 1
        return self._store.listing.add_item(self._job.name, item, self.input_count - 1)

    def _finish_listing(self) -> None:
        self._removed_count = self._store.listing.finish(self._job.name, self.input_count, self._reader.retains_file)
        if self._removed_count and self._job.name == MAIN_JOB:
            logger.info("Earlier inputs that are now deleted, renamed or excluded: %d.", self._removed_count)

    def _reject_other_pipeline(self) -> None:
        pipeline = self._job.pipeline
        other_names = {job.pipeline for job in self._store.jobs.list_jobs()} - {pipeline.name}
        if not pipeline.is_scorer and (conflicts := other_names - pipeline.shares_run_with):
            raise SetupError(
                f"{self._store.directory} holds a {min(conflicts)} run, not {pipeline.name}. Give another `out`."
            )
