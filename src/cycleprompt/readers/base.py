"""The `Reader` interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from cycleprompt.items import Item


class Reader(ABC):
    """A stream of items. A subclass needs only `__iter__`, which must yield the same items each time.

    Attributes:
        root: The data set's directory. A run stores origins relative to it.
        skipped: Counts of the inputs that yielded no item, by a plural description such as "other files".
        notes: What the user should know about how the inputs were read, such as the column.
        caption_field: The column of existing captions, if the user named one. An export replaces that column.
        is_repeatable: False if the items can be iterated only once.
    """

    root: Path | None = None
    skipped: Mapping[str, int] = MappingProxyType({})
    notes: Sequence[str] = ()
    caption_field: str | None = None
    is_repeatable: bool = True

    @abstractmethod
    def __iter__(self) -> Iterator[Item]: ...

    def list_items(self) -> Iterator[Item]:
        """Yield the same items, of which only `id` and `origin` are required. Override it if that is faster."""
        return iter(self)

    def retains_file(self, path: Path) -> bool:
        """Whether a file from an earlier command, which this reader does not yield, is still in the data set."""
        return False


class SequenceReader(Reader):
    """Items that are in memory."""

    def __init__(self, items: Sequence[Item], root: Path | None = None) -> None:
        self._items, self.root = items, root

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)


class IteratorReader(Reader):
    """Items from a lazy iterable, which is consumed only as workers become free."""

    is_repeatable = False

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)
