"""Scoring existing captions."""

from typing import Any, Unpack, overload

from cycleprompt.api.caption import ImageInputKeywords, read_images
from cycleprompt.api.common import CommonKeywords, collect_outcome, parse_settings
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.pipelines.caption.scoring import ScorePipeline
from cycleprompt.readers.base import Reader
from cycleprompt.readers.registry import ImageSource, ImageSources
from cycleprompt.results import Result, Results
from cycleprompt.settings import Settings
from cycleprompt.settings.captions import TilingKeywords


class ScoreOptions(CommonKeywords, TilingKeywords, ImageInputKeywords, total=False):
    """The keywords of `score`."""


def plan_scores(reader: Reader, settings: Settings) -> RunPlan:
    return RunPlan(Job(ScorePipeline(settings)), reader)


@overload
async def ascore(images: ImageSource, **keywords: Unpack[ScoreOptions]) -> Result[str]: ...


@overload
async def ascore(images: ImageSources, **keywords: Unpack[ScoreOptions]) -> Results[str]: ...


async def ascore(images: ImageSource | ImageSources, **keywords: Unpack[ScoreOptions]) -> Any:
    """The async form of `score`."""
    options: dict[str, Any] = dict(keywords)
    reader, is_single_image = read_images(images, options)
    return await collect_outcome(plan_scores(reader, parse_settings(options)), options, is_single_image)


@overload
def score(images: ImageSource, **keywords: Unpack[ScoreOptions]) -> Result[str]: ...


@overload
def score(images: ImageSources, **keywords: Unpack[ScoreOptions]) -> Results[str]: ...


def score(images: ImageSource | ImageSources, **keywords: Unpack[ScoreOptions]) -> Any:
    """Check each image's existing caption. A result's `output` is that caption, verbatim, and no file is changed.

    Args:
        images: As for `caption`.
        keywords: Settings. A caption comes from `captions`, the column `field`, a sidecar or `metadata.jsonl`.

    Raises:
        ItemError: A single image failed, or has no caption.
        SetupError: The settings or the inputs are wrong.
        RunStoppedError: The run stopped early. The exception's `results` holds the finished results.
    """
    return run_blocking(ascore(images, **keywords))
