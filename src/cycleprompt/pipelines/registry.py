"""The pipelines that `run` and `stream` accept by name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cycleprompt.files import FilePath
from cycleprompt.pipelines.base import Pipeline
from cycleprompt.pipelines.caption.pipeline import CaptionPipeline
from cycleprompt.pipelines.caption.scoring import ScorePipeline
from cycleprompt.pipelines.code.pipeline import CodePipeline
from cycleprompt.pipelines.custom.functions import FunctionPipeline, Functions
from cycleprompt.pipelines.custom.templates import TemplatePipeline
from cycleprompt.pipelines.imagine import ImaginePipeline
from cycleprompt.settings import Settings

PipelineFactory = Callable[[Settings], Pipeline[Any]]

PIPELINES: dict[str, PipelineFactory] = {
    "caption": CaptionPipeline,
    "score": ScorePipeline,
    "code": CodePipeline,
    "imagine": ImaginePipeline,
}

CycleDefinition = Functions[Any] | PipelineFactory | FilePath


def create_pipeline(cycle: CycleDefinition, settings: Settings) -> Pipeline[Any]:
    """Create the pipeline for `Functions`, a `Pipeline` class, a name in `PIPELINES`, or the path of a TOML file."""
    if isinstance(cycle, Functions):
        return FunctionPipeline(settings, cycle)
    if callable(cycle):
        return cycle(settings)
    if isinstance(cycle, str) and cycle in PIPELINES:
        return PIPELINES[cycle](settings)
    return TemplatePipeline(settings, Path(cycle))
