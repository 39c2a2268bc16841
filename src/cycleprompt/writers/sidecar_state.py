"""Deciding who wrote the text in a sidecar, from the versions that the run has recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.sidecars import SidecarAuthor, SidecarVersion
from cycleprompt.writers.sidecar_files import SidecarFile


@dataclass(frozen=True)
class SidecarState:
    """One item and its sidecar.

    Attributes:
        output: The item's present output, with the user's edits applied.
        own_versions: The versions recorded for this item, with its present image.
        related_versions: Those of the same image under any name, and those with the file's name and content.
        reads_captions: Whether the run takes existing captions as its input.
    """

    row_id: int
    source_digest: str | None
    file: SidecarFile
    item_state: ItemState
    output: str | None
    own_versions: Sequence[SidecarVersion]
    related_versions: Sequence[SidecarVersion]
    reads_captions: bool

    def find_author(self) -> SidecarAuthor | None:
        """Return who wrote the file's text, or None if the run has not seen it, so that it is the user's edit."""
        if own := [version for version in self.own_versions if version.digest == self.file.digest]:
            return own[-1].author
        matches = [version for version in self.related_versions if version.digest == self.file.digest]
        if self.own_versions:  # the file has changed, so only text that was written for this image is not an edit
            matches = [one for one in matches if (one.source_digest, one.author) == (self.source_digest, "model")]
        if matches:
            return "model" if any(version.author == "model" for version in matches) else matches[-1].author
        has_user_text = self.item_state.user_output is not None
        if self.reads_captions and not (self.own_versions or has_user_text or self._is_renamed()):
            return "input"
        if self.file.text == (self.output or "").strip():  # saved again with other line endings, for example
            return self.own_versions[-1].author if self.own_versions and not has_user_text else self.get_output_author()
        return None

    def get_output_author(self) -> SidecarAuthor:
        return (self.item_state.provenance or "user") if self.item_state.user_output is not None else "model"

    def find_pending_edit(self) -> ItemState | None:
        """Return the item's new state, if the file holds a change that the run has not imported."""
        if self.file.error:
            return None
        if not self.file.text:
            was_deleted = self.item_state.provenance == "user" and any(v.author == "user" for v in self.own_versions)
            return ItemState() if was_deleted else None
        author = self.find_author()
        if author is None:
            return ItemState(self.file.text, "user")
        if author == "model" or (author == "input" and self.reads_captions):
            return None
        if self.item_state.user_output is not None or self.describes_other_image():
            return None
        return ItemState(self.file.text, "review" if author == "review" else "user", self.item_state.decision)

    def describes_other_image(self) -> bool:
        """Whether a known image was moved onto another image's sidecar. A retouched image is not a known one."""
        sources = {one.source_digest for one in self.related_versions if one.digest == self.file.digest}
        is_known_image = any(one.source_digest == self.source_digest for one in self.related_versions)
        return is_known_image and bool(sources) and not sources & {None, self.source_digest}

    def create_version(self, file: SidecarFile, author: SidecarAuthor) -> SidecarVersion:
        return SidecarVersion(self.row_id, self.source_digest, file.name, file.digest, author)

    def _is_renamed(self) -> bool:
        return any(version.row_id is None and version.source_digest for version in self.related_versions)
