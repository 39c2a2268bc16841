"""The definition of a benchmark."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from cycleprompt.errors import SetupError
from cycleprompt.evaluation.scorers.base import Scorer
from cycleprompt.items import Item
from cycleprompt.pipelines.registry import PipelineFactory

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """A loaded benchmark. The pipeline receives only `items`, and `scorer` holds the references."""

    items: Sequence[Item]
    create_pipeline: PipelineFactory
    scorer: Scorer
    notes: Sequence[str] = ()
    # By row name, the paper's `accuracy`, `da_p` and `da_n`.
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Benchmark:
    """A kind of data set.

    Attributes:
        load: Takes the data file, the settings, and those of `options` that the user gave, as keywords.
        file_patterns: Globs for the data file, in order of preference, for when `data` is a directory.
        download_hint: A sentence that says where to get the data.
        unit: What is scored.
    """

    load: Callable[..., Dataset]
    file_patterns: Sequence[str]
    download_hint: str
    unit: str
    options: Sequence[str] = ()

    def find_data_file(self, data: Path | None) -> Path:
        if data is None or not data.exists():
            cause = f"There is no {data}." if data else "`data` is required."
            raise SetupError(f"{cause} {self.download_hint}")
        if not data.is_dir():
            return data
        for pattern in self.file_patterns:
            if matches := sorted(data.glob(pattern)):
                return matches[0]
        raise SetupError(f"{data} holds no {self.file_patterns[0]}. {self.download_hint}")


def sample_entries(entries: Sequence[T], limit: int | None, seed: int | None) -> list[T]:
    """A larger `limit` selects a superset, so the calls of a trial run are reused."""
    indices = list(range(len(entries)))
    random.Random(seed or 0).shuffle(indices)
    return [entries[index] for index in sorted(indices[:limit])]
