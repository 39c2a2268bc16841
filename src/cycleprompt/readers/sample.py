"""Reading an item's image and its other data again, for review and export."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cycleprompt.items import Origin


@dataclass(frozen=True)
class Sample:
    """An image as its data set stores it.

    Attributes:
        name: The image's file name. Empty if the data set has none.
        image_column: The column, or the member extension, that holds the image.
        columns: The other columns of a metadata file's row.
        row: The whole Parquet row, as an Arrow record batch.
        members: The other members of a WebDataset sample, by extension.
    """

    name: str
    image: bytes
    image_column: str = "image"
    columns: Mapping[str, Any] = field(default_factory=dict)
    row: Any = None
    members: Mapping[str, bytes] = field(default_factory=dict)


class SampleLoader(ABC):
    """Reads samples by origin, fastest in their stored order. A missing or unreadable one raises `ItemError`."""

    @abstractmethod
    def load_sample(self, origin: Origin) -> Sample: ...

    def load_image_bytes(self, origin: Origin) -> bytes:
        return self.load_sample(origin).image

    def close(self) -> None:  # noqa: B027  (optional to override)
        """Close the current file."""
