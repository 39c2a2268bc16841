"""The `caption` command."""

from typing import Annotated

from typer import Option

from cycleprompt.cli.inputs import CaptionsOption, ContextFieldOption, ExcludeOption, FieldOption, PathsArgument
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.settings.captions import CaptionSettings, TilingSettings
from cycleprompt.settings.loop import LoopSettings, MethodSettings
from cycleprompt.settings.models import ImageModelSettings


@add_setting_flags(MethodSettings, LoopSettings, CaptionSettings, TilingSettings, ImageModelSettings)
def caption(
    options: CommandOptions,
    paths: PathsArgument,
    sidecar: Annotated[bool, Option("--sidecar", help="Write name.txt beside each image.")] = False,
    sidecar_extension: Annotated[str | None, Option(help="Another extension for sidecars.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace sidecars that this run did not write.")] = False,
    captions: CaptionsOption = None,
    field: FieldOption = None,
    context_field: ContextFieldOption = None,
    exclude: ExcludeOption = None,
) -> None:
    """Caption images, directories, Parquet files and WebDataset shards."""
    from cycleprompt.api.caption import plan_captions
    from cycleprompt.cli.display import execute_plan
    from cycleprompt.readers.registry import create_image_reader

    reader = create_image_reader(
        paths,
        captions=captions,
        field=field,
        context_field=context_field,
        exclude=exclude or (),
        sidecar_extension=sidecar_extension,
    )
    settings = options.resolve_settings("caption", paths, reader)
    execute_plan(plan_captions(reader, settings, sidecar_extension or sidecar, overwrite), options)
