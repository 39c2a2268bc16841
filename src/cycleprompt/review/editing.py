"""Applies a reviewer's actions to the run and to its sidecars."""

import logging
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cycleprompt.errors import CyclePromptError
from cycleprompt.review.view import Document, RunView
from cycleprompt.storage.edits import EditConflictError, ItemState
from cycleprompt.writers.sidecar_sync import SidecarSync, create_sidecar_sync

LATEST_EDIT_DOCUMENT = "latest_review_edit"
READ_ONLY_PIPELINES = frozenset({"check"})
CONFLICT_MESSAGE = "The item was changed in another tab, on disk or by the run."

logger = logging.getLogger(__name__)


class InvalidEditError(CyclePromptError):
    """The action does not apply to the item."""


class EditRequest(BaseModel):
    """`revision` and `expected_output` are what the page displayed. The edit is refused if either has changed."""

    model_config = ConfigDict(extra="forbid", strict=True)

    action: Literal["edit", "accept", "reject", "choose", "undo"]
    revision: int
    expected_output: str | None
    text: str = ""
    step: int = 0


class RunEditor:
    def __init__(self, view: RunView) -> None:
        self._view, self._store = view, view.store
        self.edit_count = 0

    def recover_latest_edit(self) -> None:
        """Write the sidecar of the latest edit, in case the server was killed between the commit and the write."""
        row_id = self._store.get_document(LATEST_EDIT_DOCUMENT)
        if row_id is not None and self._view.queries.find_item(row_id):
            self.load_item(row_id)
            if warning := self._write_sidecar(row_id):
                logger.warning(warning)

    def load_item(self, row_id: int) -> Document:
        """Return an item, after importing any change to its sidecar."""
        if sync := self._create_sync(row_id):
            previous_state = self._store.edits.get_state(row_id)
            sync.import_sidecar(row_id)
            if self._store.edits.get_state(row_id) != previous_state:
                self.edit_count += 1
        return self._view.get_item(row_id)

    def apply_edit(self, row_id: int, request: EditRequest) -> Document:
        """Save an action and return the changed item. Its `warning` says why its sidecar could not be written."""
        self._require_reviewable(row_id)
        self.load_item(row_id)
        with self._store.database.transaction():
            item = self._view.get_item(row_id)
            output = item["output"] if isinstance(item["output"], str) else None
            if (item["revision"], output) != (request.revision, request.expected_output):
                raise EditConflictError(CONFLICT_MESSAGE)
            state, _ = self._store.edits.get_state(row_id)
            if request.action == "undo":
                self._store.edits.undo_edit(row_id)
            elif (new_state := self._compute_state(item, state, request)) != state:
                self._store.edits.save_state(row_id, new_state)
            self._store.save_document(LATEST_EDIT_DOCUMENT, row_id)
        self.edit_count += 1
        warning = self._write_sidecar(row_id)
        return self._view.get_item(row_id) | {"warning": warning}

    def _compute_state(self, item: Document, state: ItemState, request: EditRequest) -> ItemState:
        if request.action == "reject":
            return replace(state, decision="rejected")
        if request.action == "accept":
            return _accept_output(item, state)
        if not isinstance(item["output"], str | None):
            raise InvalidEditError("The output is not text, so it cannot be replaced.")
        if request.action == "choose":
            return self._choose_step(item, request.step)
        text = request.text if self._view.get_job(item["row_id"]).pipeline == "code" else request.text.strip()
        if not text.strip():
            raise InvalidEditError("The text is empty. To leave the item out of exports, reject it.")
        return _accept_output(item, state) if text == item["output"] else ItemState(text, "review", "accepted")

    def _choose_step(self, item: Document, index: int) -> ItemState:
        if not 0 <= index < len(item["steps"]) or not isinstance(text := item["steps"][index].output, str):
            raise InvalidEditError(f"The item has no text at step {index}.")
        model_output = self._store.items.get_text(item["row_id"])
        if model_output is not None and index == item["chosen"]:
            return ItemState()
        # A pipeline can add to the chosen step's output, such as a caption's prefix or a task's other definitions.
        chosen_text = item["steps"][item["chosen"]].output
        if model_output and isinstance(chosen_text, str) and chosen_text and chosen_text in model_output:
            before, _, after = model_output.rpartition(chosen_text)
            text = before + text + after
        return ItemState(text, "review")

    def _require_reviewable(self, row_id: int) -> None:
        if self._view.is_evaluation or self._view.get_job(row_id).pipeline in READ_ONLY_PIPELINES:
            raise InvalidEditError("The results of an evaluation or a check cannot be edited.")

    def _write_sidecar(self, row_id: int) -> str | None:
        try:
            if sync := self._create_sync(row_id):
                sync.write_sidecar(row_id)
        except CyclePromptError as error:
            return f"The change is saved in the run, but not in the sidecar. {error}"
        return None

    def _create_sync(self, row_id: int) -> SidecarSync | None:
        return create_sidecar_sync(self._store, self._view.get_row(row_id).job)


def _accept_output(item: Document, state: ItemState) -> ItemState:
    """Store the model's text with the decision, so that a rerun cannot replace an accepted output."""
    if item["output"] is None:
        raise InvalidEditError("The item has no output to accept. Write one, or reject the item.")
    if item["provenance"] == "model" and isinstance(item["output"], str):
        return ItemState(item["output"], "model", "accepted")
    return replace(state, decision="accepted")
