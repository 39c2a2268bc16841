"""Generating images from text."""

from typing import Any, Unpack, overload

from cycleprompt.api.common import CommonKeywords, collect_outcome, parse_settings
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.images import EncodedImage
from cycleprompt.pipelines.imagine import ImaginePipeline
from cycleprompt.readers.registry import TextSources, create_text_reader
from cycleprompt.results import Result, Results
from cycleprompt.settings.loop import LoopKeywords, MethodKeywords
from cycleprompt.settings.models import ImageModelKeywords


class ImagineOptions(CommonKeywords, MethodKeywords, LoopKeywords, ImageModelKeywords, total=False):
    """The settings of `imagine`."""


@overload
async def aimagine(
    texts: str, *, field: str | None = None, **keywords: Unpack[ImagineOptions]
) -> Result[EncodedImage]: ...


@overload
async def aimagine(
    texts: TextSources, *, field: str | None = None, **keywords: Unpack[ImagineOptions]
) -> Results[EncodedImage]: ...


async def aimagine(texts: str | TextSources, *, field: str | None = None, **keywords: Unpack[ImagineOptions]) -> Any:
    """The async form of `imagine`."""
    plan = RunPlan(Job(ImaginePipeline(parse_settings(keywords))), create_text_reader(texts, field=field))
    return await collect_outcome(plan, keywords, isinstance(texts, str))


@overload
def imagine(texts: str, *, field: str | None = None, **keywords: Unpack[ImagineOptions]) -> Result[EncodedImage]: ...


@overload
def imagine(
    texts: TextSources, *, field: str | None = None, **keywords: Unpack[ImagineOptions]
) -> Results[EncodedImage]: ...


def imagine(texts: str | TextSources, *, field: str | None = None, **keywords: Unpack[ImagineOptions]) -> Any:
    """Generate the most faithful image for a text, for several, or for the task file that a `Path` names."""
    return run_blocking(aimagine(texts, field=field, **keywords))
