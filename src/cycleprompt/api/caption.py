"""Captioning images."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from cycleprompt.api.common import CommonKeywords, collect_outcome, parse_settings
from cycleprompt.errors import SetupError
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.files import FilePath
from cycleprompt.pipelines.caption.pipeline import CaptionPipeline
from cycleprompt.readers.base import Reader
from cycleprompt.readers.image_file import ImageFileReader
from cycleprompt.readers.registry import ImageSource, ImageSources, create_image_reader, get_reader_class
from cycleprompt.results import Result, Results
from cycleprompt.settings import Settings
from cycleprompt.settings.captions import CaptionKeywords, TilingKeywords
from cycleprompt.settings.loop import LoopKeywords, MethodKeywords
from cycleprompt.settings.models import ImageModelKeywords
from cycleprompt.writers.sidecar_files import SidecarOptions


class ImageInputKeywords(TypedDict, total=False):
    """Where an image's existing caption and context are, and which images to leave out."""

    captions: FilePath | None
    field: str | None
    context_field: str | None
    exclude: Sequence[str]


class CaptionOptions(
    CommonKeywords,
    MethodKeywords,
    LoopKeywords,
    CaptionKeywords,
    TilingKeywords,
    ImageModelKeywords,
    ImageInputKeywords,
    total=False,
):
    """The keywords of `caption`."""

    sidecar: bool | str
    overwrite: bool


def read_images(images: ImageSource | ImageSources, options: dict[str, Any]) -> tuple[Reader, bool]:
    """Return the reader of `images`, and whether they are one image. Removes its keywords from `options`."""
    reader_options = {name: options.pop(name) for name in ImageInputKeywords.__annotations__ if name in options}
    if isinstance(options.get("sidecar"), str):
        reader_options["sidecar_extension"] = options["sidecar"]
    if isinstance(images, Iterable) and not isinstance(images, str | bytes):
        return create_image_reader(images, **reader_options), False
    reader = create_image_reader([images], **reader_options)
    if isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        return reader, not path.is_dir() and get_reader_class(path) is ImageFileReader
    return reader, True


def plan_captions(reader: Reader, settings: Settings, sidecar: bool | str = False, overwrite: bool = False) -> RunPlan:
    job = Job(CaptionPipeline(settings))
    if not sidecar:
        return RunPlan(job, reader)
    if not settings.out:
        raise SetupError("Sidecars need a run directory (`out`), which records the files that it wrote.")
    extension = "txt" if sidecar is True else sidecar
    return RunPlan(job, reader, sidecars=SidecarOptions(extension, overwrite))


@overload
async def acaption(images: ImageSource, **keywords: Unpack[CaptionOptions]) -> Result[str]: ...


@overload
async def acaption(images: ImageSources, **keywords: Unpack[CaptionOptions]) -> Results[str]: ...


async def acaption(images: ImageSource | ImageSources, **keywords: Unpack[CaptionOptions]) -> Any:
    """The async form of `caption`."""
    options: dict[str, Any] = dict(keywords)
    reader, is_single_image = read_images(images, options)
    sidecar, overwrite = options.pop("sidecar", False), options.pop("overwrite", False)
    return await collect_outcome(
        plan_captions(reader, parse_settings(options), sidecar, overwrite), options, is_single_image
    )


@overload
def caption(images: ImageSource, **keywords: Unpack[CaptionOptions]) -> Result[str]: ...


@overload
def caption(images: ImageSources, **keywords: Unpack[CaptionOptions]) -> Results[str]: ...


def caption(images: ImageSource | ImageSources, **keywords: Unpack[CaptionOptions]) -> Any:
    """Caption images.

    Args:
        images: A file, bytes or a Pillow image gives one `Result`. A directory, a Parquet file, a WebDataset shard,
            an iterable or a `Reader` gives `Results`. For a type checker, pass a directory inside a list.
        keywords: Settings. `sidecar` is True or an extension, and writes each caption beside its image.
            `overwrite` replaces sidecars that the user wrote.

    Raises:
        ItemError: A single image failed.
        SetupError: The settings or the inputs are wrong.
        RunStoppedError: The run stopped early. The exception's `results` holds the finished results.
    """
    return run_blocking(acaption(images, **keywords))
