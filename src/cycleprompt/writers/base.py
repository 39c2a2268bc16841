"""The `Writer` interface."""

from abc import ABC, abstractmethod
from typing import Any

from cycleprompt.items import Item
from cycleprompt.results import Result


class Writer(ABC):
    """A destination for results, during a run or in an export. A subclass needs only `write_result`."""

    def should_skip_item(self, item: Item) -> bool:
        """Whether a run leaves `item` unprocessed, for example to protect an output that the user wrote."""
        return False

    @abstractmethod
    def write_result(self, result: Result[Any]) -> None:
        """Write one result, which may be a failure. `ItemError` fails that item alone."""

    def close(self) -> None:  # noqa: B027  (optional to override)
        """Flush and release the destination. It is also called when a run stops early."""
