"""Running any cycle or pipeline."""

from typing import Any, TypeVar, Unpack, overload

from PIL import Image

from cycleprompt.api.caption import ImageInputKeywords, read_images
from cycleprompt.api.common import CommonKeywords, collect_outcome, parse_settings
from cycleprompt.errors import SetupError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.pipelines.custom.functions import Functions
from cycleprompt.pipelines.registry import CycleDefinition, create_pipeline
from cycleprompt.readers.registry import ImageSources, TextSources, create_text_reader
from cycleprompt.results import Result, Results
from cycleprompt.settings.captions import CaptionKeywords
from cycleprompt.settings.code import CodeKeywords, SandboxKeywords
from cycleprompt.settings.loop import LoopKeywords, MethodKeywords
from cycleprompt.settings.models import ImageModelKeywords

OutputT = TypeVar("OutputT")
Sources = TextSources | ImageSources
SingleSource = str | bytes | Image.Image


class RunOptions(
    CommonKeywords,
    MethodKeywords,
    LoopKeywords,
    CaptionKeywords,
    ImageModelKeywords,
    CodeKeywords,
    SandboxKeywords,
    ImageInputKeywords,
    total=False,
):
    """The keywords of `run` and `stream`."""


def plan_cycle(cycle: CycleDefinition, texts: Any, options: dict[str, Any]) -> tuple[RunPlan, bool]:
    """Return the plan, and whether `texts` is a single input."""
    reader_options = {name: options[name] for name in ImageInputKeywords.__annotations__ if name in options}
    settings = parse_settings({name: value for name, value in options.items() if name not in reader_options})
    job = Job(create_pipeline(cycle, settings))
    if job.pipeline.source_type == "image":
        reader, is_single_input = read_images(texts, reader_options)
        return RunPlan(job, reader), is_single_input
    if isinstance(texts, bytes | Image.Image):
        raise SetupError('The input is an image, and the cycle takes text. Define it with source_type "image".')
    return RunPlan(job, create_text_reader(texts, field=options.get("field"))), isinstance(texts, str)


@overload
async def arun(cycle: Functions[OutputT], texts: SingleSource, **keywords: Unpack[RunOptions]) -> Result[OutputT]: ...


@overload
async def arun(cycle: Functions[OutputT], texts: Sources, **keywords: Unpack[RunOptions]) -> Results[OutputT]: ...


@overload
async def arun(cycle: CycleDefinition, texts: SingleSource, **keywords: Unpack[RunOptions]) -> Result[Any]: ...


@overload
async def arun(cycle: CycleDefinition, texts: Sources, **keywords: Unpack[RunOptions]) -> Results[Any]: ...


async def arun(cycle: CycleDefinition, texts: SingleSource | Sources, **keywords: Unpack[RunOptions]) -> Any:
    """The async form of `run`."""
    plan, is_single_input = plan_cycle(cycle, texts, dict(keywords))
    return await collect_outcome(plan, keywords, is_single_input)


@overload
def run(cycle: Functions[OutputT], texts: SingleSource, **keywords: Unpack[RunOptions]) -> Result[OutputT]: ...


@overload
def run(cycle: Functions[OutputT], texts: Sources, **keywords: Unpack[RunOptions]) -> Results[OutputT]: ...


@overload
def run(cycle: CycleDefinition, texts: SingleSource, **keywords: Unpack[RunOptions]) -> Result[Any]: ...


@overload
def run(cycle: CycleDefinition, texts: Sources, **keywords: Unpack[RunOptions]) -> Results[Any]: ...


def run(cycle: CycleDefinition, texts: SingleSource | Sources, **keywords: Unpack[RunOptions]) -> Any:
    """Run a cycle of your own.

    Args:
        cycle: `Functions`, the path of a TOML file of three prompts, a `Pipeline` class, or a pipeline's name.
        texts: The inputs, as for `code`; or as for `caption`, if the cycle takes images.
    """
    return run_blocking(arun(cycle, texts, **keywords))
