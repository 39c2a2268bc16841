"""Settings of a run. None of them affects a result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

from cycleprompt.settings.definition import define_setting

EngineName = Literal["local", "ray"]


def _define(help: str, default: Any = None, **info: Any) -> Any:
    return define_setting(help, default, affects_results=False, **info)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    out: Path | None = _define("The run directory (default: one inside .cycleprompt/).")
    limit: int | None = _define("Process only this many items.", minimum=1)
    redo: bool = _define("Process finished items again, with new calls.", False)
    concurrency: int = _define("Maximum concurrent items, and calls to one service.", 64, minimum=1, maximum=4096)
    max_cost: float | None = _define("Stop before this command spends more, in US dollars.", minimum=0)
    max_calls: int | None = _define("Stop before this command makes more calls.", minimum=0)
    price: tuple[str, ...] = _define("MODEL=IN,OUT in dollars a million tokens, or MODEL=EACH an image.", ())
    timeout: float = _define("Timeout of one hosted call, in seconds.", 300.0, minimum=0.01)
    engine: EngineName = _define("Run in this process or on Ray.", "local")
    ray_address: str | None = _define("An existing Ray cluster (default: start one).", requires_trust=True)
    workers: int | None = _define("Ray actors (default: one a GPU, or else one a node).", minimum=1)
    batch: bool = _define("Use OpenAI's Batch API: half the price, up to a day a batch.", False)


class RunKeywords(TypedDict, total=False):
    out: str | os.PathLike[str] | None
    limit: int | None
    redo: bool
    concurrency: int
    max_cost: float | None
    max_calls: int | None
    price: str | Sequence[str]
    timeout: float
    engine: EngineName
    ray_address: str | None
    workers: int | None
    batch: bool
