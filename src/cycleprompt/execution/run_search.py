"""Finding the earlier run on a data set that has since grown, moved or been named differently."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from cycleprompt.errors import CyclePromptError, ItemError
from cycleprompt.execution.job import MAIN_JOB
from cycleprompt.readers.base import Reader
from cycleprompt.storage.jobs import make_absolute
from cycleprompt.storage.store import Store

MAX_HASHED_INPUTS = 64


def find_earlier_run(candidates: Sequence[Path], reader: Reader) -> Path | None:
    """Return the candidate that shares the most inputs with `reader`, or None if none shares any.

    An input is shared if it has the same path, or if its file is gone and has reappeared among the inputs. A copy is
    not shared: two data sets can hold the same image.
    """
    inputs = _Inputs(reader)
    shared_counts = {}
    for directory in candidates:
        with suppress(CyclePromptError), Store.open_for_reading(directory) as store:
            shared_counts[directory] = inputs.count_shared(store)
    best = max(shared_counts, key=shared_counts.__getitem__, default=None)
    return best if best and shared_counts[best] else None


class _Inputs:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def count_shared(self, store: Store) -> int:
        root = store.jobs.find_root(MAIN_JOB)
        has_moved = root is not None and not os.path.exists(root)
        shared_count = 0
        for stored_path, source_digest in store.items.iterate_sources(MAIN_JOB):
            path = make_absolute(stored_path, root)
            moved_path = make_absolute(stored_path, self._reader.root) if has_moved else path
            if {path, moved_path} & self._paths or (not os.path.exists(path) and source_digest in self._digests):
                shared_count += 1
        return shared_count

    @cached_property
    def _paths(self) -> set[Path]:
        return {item.origin.path for item in self._reader.list_items() if item.origin}

    @cached_property
    def _digests(self) -> set[str]:
        return set(self._hash_sample())

    def _hash_sample(self) -> Iterator[str]:
        """Hash the first inputs, and others at even intervals."""
        interval = max(1, len(self._paths) // MAX_HASHED_INPUTS)
        for position, item in enumerate(islice(self._reader, interval * MAX_HASHED_INPUTS * 2)):
            if not item.error and (position < MAX_HASHED_INPUTS or position % interval == 0):
                with suppress(ItemError):
                    yield item.load().source_digest
