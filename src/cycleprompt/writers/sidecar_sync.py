"""Keeps each item's text and its sidecar equal. A change on disk is imported; it is never overwritten unseen."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cycleprompt.errors import ItemError
from cycleprompt.readers.captions import SIDECAR_EXTENSIONS
from cycleprompt.results import Result
from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.items import apply_item_state
from cycleprompt.storage.sidecars import SidecarAuthor
from cycleprompt.storage.store import Store
from cycleprompt.writers import sidecar_files
from cycleprompt.writers.sidecar_state import SidecarState


@dataclass
class SidecarSync:
    """The sidecars of one job.

    Attributes:
        suffix: The extension with which the job has written sidecars. If None, only those that it read are used.
        reads_captions: Whether the job scores or improves existing captions.
    """

    store: Store
    root: Path | None
    suffix: str | None
    reads_captions: bool

    def import_sidecar(self, row_id: int, input_caption: str | None = None) -> None:
        """Save a change on disk as the user's edit. A file that holds `input_caption` is tracked from now on."""
        state = self.load_state(row_id, input_caption)
        if state is None or (state.find_pending_edit() is None and _is_recorded(state)):
            return
        with self.store.database.transaction():
            state = self.load_state(row_id, input_caption) or state
            edit = state.find_pending_edit()
            if edit is not None:
                self.store.edits.save_state(row_id, edit)
            author = edit.provenance if edit else state.find_author()
            self.store.sidecars.replace_versions(state.create_version(state.file, author or "model"))

    def write_sidecar(self, row_id: int, replaces_unreadable: bool = False) -> None:
        """Make the file equal to the item's output, or remove it if the item is rejected or has none."""
        state = self.load_state(row_id)
        if state is None or not self._can_replace(state, replaces_unreadable):
            return
        file, author = self._get_expected_file(state)
        if file.text == state.file.text and not state.file.error:
            return
        if author == "model":  # committed first, so that after a crash the file does not look like the user's
            self.store.sidecars.add_version(state.create_version(file, author))
        if state.file.content and state.find_author() != "model":
            self.store.sidecars.save_replaced_content(file.path, state.file.content)
        with self.store.database.transaction():  # excludes the other process: the run or the review server
            latest = self.load_state(row_id)
            if latest and (latest.file, latest.item_state) == (state.file, state.item_state):
                sidecar_files.write_sidecar_file(file)
                self.store.sidecars.replace_versions(state.create_version(file, author))

    def import_departed_sidecars(self, job: str) -> None:
        """Import the edits in sidecars that a renamed image left behind, and stop tracking those files."""
        for row_id in self.store.sidecars.list_departed_rows(job):
            image, _ = self.store.items.get_source(row_id, self.root)
            state = self.load_state(row_id)
            if image and state and state.file.text and not sidecar_files.has_namesake(image):
                self.import_sidecar(row_id)
            self.store.sidecars.detach_versions(row_id)

    def convert_to_input(self, state: SidecarState) -> None:
        """Treat the user's caption as the input to improve, and no longer as the item's output."""
        with self.store.database.transaction():
            self.store.edits.save_state(state.row_id, ItemState())
            self.store.sidecars.replace_versions(state.create_version(state.file, "input"))

    def load_state(self, row_id: int, input_caption: str | None = None) -> SidecarState | None:
        """Return None if the item has no sidecar that this job uses."""
        image, source_digest = self.store.items.get_source(row_id, self.root)
        if image is None:
            return None
        versions = self.store.sidecars.list_item_versions(row_id)
        names = [os.fsdecode(version.name) for version in versions]
        if name := next((name for name in names if name.endswith(self.suffix or "")), None):
            path: Path | None = image.with_name(name)
        elif self.suffix:
            path = sidecar_files.choose_sidecar_path(image, self.suffix)
        else:
            path = sidecar_files.find_sidecar_path(image, SIDECAR_EXTENSIONS) if input_caption else None
        file = sidecar_files.read_sidecar_file(path) if path else None
        if file is None or not (name or self.suffix or file.text == input_caption):
            return None
        own = [one for one in versions if one.name == file.name and one.source_digest in (None, source_digest)]
        related = self.store.sidecars.list_related_versions(source_digest, file.name, file.digest)
        item_state = self.store.edits.get_state(row_id)[0]
        output = item_state.user_output if item_state.user_output is not None else self.store.items.get_text(row_id)
        return SidecarState(row_id, source_digest, file, item_state, output, own, related, self.reads_captions)

    def _can_replace(self, state: SidecarState, replaces_unreadable: bool) -> bool:
        if state.file.error and not (replaces_unreadable and state.file.content):
            raise ItemError(state.file.error)
        return not state.file.text or state.find_author() is not None

    def _get_expected_file(self, state: SidecarState) -> tuple[sidecar_files.SidecarFile, SidecarAuthor]:
        text, author = state.output or "", state.get_output_author()
        if state.item_state.decision == "rejected":
            text, author = "", "model"
        elif self.suffix is None and state.item_state.user_output is None:  # the run changes no file, so undo restores
            originals = self.store.sidecars.find_rewritten_outputs(state.source_digest, text)
            text, author = next(iter(originals or ()), text) or state.file.text, "input"
        elif not text and state.file.text and state.find_author() == "input":
            text = state.file.text
        return sidecar_files.create_sidecar_file(state.file.path, text), author


def create_sidecar_sync(store: Store, job: str) -> SidecarSync | None:
    """Return None if the job has neither written sidecars nor read captions."""
    sources = store.jobs.get_caption_usage(job)
    if not sources.sidecar_suffix and not sources.reads_captions:
        return None
    return SidecarSync(store, store.jobs.find_root(job), sources.sidecar_suffix, sources.reads_captions)


def iterate_current_results(store: Store, job: str) -> Iterator[Result[Any] | None]:
    """Yield each present input's result, or None if it has none, with the edits in sidecars since the run applied."""
    sync = create_sidecar_sync(store, job)
    for row_id, result, is_finished in store.items.iterate_rows(job):
        state = sync.load_state(row_id) if sync and result.origin and not result.origin.record else None
        edit = state.find_pending_edit() if state else None
        if state and state.file.error:
            yield Result.from_error(result.id, state.file.error, origin=result.origin)
        elif edit and edit.user_output is not None:
            yield apply_item_state(replace(result, decision=None), edit)
        else:
            yield result if is_finished else None


def _is_recorded(state: SidecarState) -> bool:
    """Whether there is no version to record for the file."""
    if state.file.error or not state.file.text or (state.describes_other_image() and state.find_author() != "input"):
        return True
    return [(one.source_digest, one.digest) for one in state.own_versions] == [(state.source_digest, state.file.digest)]
