"""Recorded assertions for tasks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cycleprompt.items import Item
from cycleprompt.readers.base import Reader, SequenceReader
from cycleprompt.readers.tasks import CandidateReader


class CandidateTestReader(Reader):
    """Adds each task's samples from `path`, which hold assertions, as its attribute `candidate_tests`."""

    def __init__(self, tasks: Reader, path: Path) -> None:
        self.notes = tasks.notes
        self._tasks = tasks if tasks.is_repeatable else SequenceReader(list(tasks))
        self._samples = CandidateReader(self._tasks, path)

    def __iter__(self) -> Iterator[Item]:
        for task, sampled in zip(self._tasks, self._samples, strict=True):
            yield replace(task, attributes={**task.attributes, "candidate_tests": list(sampled.existing_outputs)})
