"""Settings of the loop."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from cycleprompt.settings.definition import define_setting

MethodName = Literal["cycle", "paper", "once", "self-refine", "best-of"]


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    method: MethodName = define_setting("This project's method, the paper's, or a control.", "cycle")


class MethodKeywords(TypedDict, total=False):
    method: MethodName


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    cycles: int = define_setting("Maximum number of compare-and-refine iterations.", 4, minimum=0, maximum=1000)
    control_calls: int | None = define_setting("Calls an item for self-refine and best-of (3 a cycle).", minimum=1)


class LoopKeywords(TypedDict, total=False):
    cycles: int
    control_calls: int | None
