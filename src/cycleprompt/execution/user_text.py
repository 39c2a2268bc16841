"""The user's text during a run: what it protects from calls, and how it meets the sidecars."""

import logging
from dataclasses import replace
from pathlib import Path

from cycleprompt.errors import ItemError, SetupError
from cycleprompt.execution.job import Job
from cycleprompt.items import Item
from cycleprompt.readers.base import Reader
from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.jobs import CaptionUsage
from cycleprompt.storage.store import Store
from cycleprompt.writers.sidecar_files import SidecarOptions, require_writable_directory
from cycleprompt.writers.sidecar_sync import SidecarSync

logger = logging.getLogger(__name__)


class UserTextPolicy:
    """`options` is None if this command writes no sidecars. Edits in an earlier command's are still imported."""

    def __init__(self, store: Store, job: Job, options: SidecarOptions | None) -> None:
        self._store, self._job, self._options = store, job, options
        self._reads_captions = job.pipeline.source_type == "image" and job.pipeline.uses_existing_outputs
        self._is_improving = self._reads_captions and job.pipeline.replaces_outputs
        self._overwrites = bool(options and options.overwrite)
        self._sync: SidecarSync | None = None
        self._writable_directories: set[Path] = set()
        self._kept_input_count = 0

    def check_item(self, item: Item) -> None:
        """Raise `SetupError` if the item's sidecar could not be written."""
        if self._options and item.origin and not item.origin.record:
            directory = item.origin.path.parent
            if directory not in self._writable_directories:
                require_writable_directory(directory)
                self._writable_directories.add(directory)

    def start(self, reader: Reader) -> None:
        """Call it once the inputs are listed."""
        if self._options and reader.root and reader.is_repeatable and not self._writable_directories:
            raise SetupError("`sidecar` needs image files. For Parquet files and shards, export the run instead.")
        name, jobs = self._job.name, self._store.jobs
        suffix = self._options.suffix if self._options else jobs.get_caption_usage(name).sidecar_suffix
        jobs.save_caption_usage(name, CaptionUsage(suffix, self._reads_captions, reader.caption_field))
        if suffix or self._reads_captions:
            self._sync = SidecarSync(self._store, jobs.find_root(name), suffix, self._reads_captions)
            self._sync.import_departed_sidecars(name)

    def prepare_item(self, row_id: int, item: Item) -> Item:
        """Import the item's sidecar, and return the item with the caption that the pipeline should start from."""
        if self._sync:
            self._import_sidecar(self._sync, row_id, item)
        if not self._reads_captions:
            return item
        if not self._job.pipeline.replaces_outputs:
            user_output = self._store.edits.get_state(row_id)[0].user_output
            return item if user_output is None else replace(item, existing_outputs=(user_output,))
        if len(item.existing_outputs) == 1:  # it may be this run's own output, in a sidecar or an exported file
            originals = self._store.sidecars.find_rewritten_outputs(item.source_digest, item.existing_outputs[0])
            return item if originals is None else replace(item, existing_outputs=originals)
        return item

    def is_protected(self, row_id: int) -> bool:
        """Whether the user's text would hide any new output, so that no call is made."""
        state = self._store.edits.get_state(row_id)[0]
        return self._job.pipeline.replaces_outputs and state.user_output is not None and not self._is_replaceable(state)

    def remove_replaceable_text(self, row_id: int) -> None:
        """Apply `overwrite`, once the item has a successful result."""
        if self._overwrites and self._is_replaceable(self._store.edits.get_state(row_id)[0]):
            self._store.edits.save_state(row_id, ItemState())

    def record_rewrite(self, item: Item, output: object) -> None:
        if self._is_improving and isinstance(output, str) and item.existing_outputs != (output,):
            self._store.sidecars.save_rewrite(item.source_digest, output, item.existing_outputs)

    def write_sidecar(self, row_id: int) -> None:
        if not (self._sync and self._options):
            return
        state = self._sync.load_state(row_id) if self._reads_captions and not self._overwrites else None
        if state and state.file.text and state.find_author() == "input" and state.item_state == ItemState():
            if state.output and state.output.strip() != state.file.text:
                self._kept_input_count += 1
            return
        self._sync.write_sidecar(row_id, replaces_unreadable=self._overwrites)

    def finish(self) -> None:
        """Update the sidecars of the items that received the edits of a renamed image after they were processed."""
        for row_id in self._store.edits.pop_recipient_rows():
            try:
                self.write_sidecar(row_id)
            except ItemError as error:
                logger.warning("%s", error)
        if self._kept_input_count:
            logger.warning(
                "%d improved captions are only in the run, because their sidecars are yours. To replace those, "
                "run again with `overwrite`, which costs no calls.",
                self._kept_input_count,
            )

    def _is_replaceable(self, state: ItemState) -> bool:
        return self._overwrites and not self._reads_captions and (state.provenance, state.decision) == ("user", None)

    def _import_sidecar(self, sync: SidecarSync, row_id: int, item: Item) -> None:
        sync.import_sidecar(row_id, next(iter(item.existing_outputs), None) if self._reads_captions else None)
        if not (self._is_improving or item.attributes.get("caption_error")) or not (state := sync.load_state(row_id)):
            return
        if state.file.error and not self._overwrites:
            raise ItemError(state.file.error)
        is_original = state.item_state == ItemState(state.file.text, "user") and not self._store.items.get_text(row_id)
        if self._is_improving and is_original:  # an earlier command skipped it, so it corrects no output
            sync.convert_to_input(state)
