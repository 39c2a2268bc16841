"""The `score` command."""

from cycleprompt.cli.inputs import CaptionsOption, ContextFieldOption, ExcludeOption, FieldOption, PathsArgument
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.settings.captions import TilingSettings


@add_setting_flags(TilingSettings)
def score(
    options: CommandOptions,
    paths: PathsArgument,
    captions: CaptionsOption = None,
    field: FieldOption = None,
    context_field: ContextFieldOption = None,
    exclude: ExcludeOption = None,
) -> None:
    """Check existing captions against their images. Changes no file."""
    from cycleprompt.api.score import plan_scores
    from cycleprompt.cli.display import execute_plan
    from cycleprompt.readers.registry import create_image_reader

    reader = create_image_reader(
        paths, captions=captions, field=field, context_field=context_field, exclude=exclude or ()
    )
    execute_plan(plan_scores(reader, options.resolve_settings("score", paths, reader)), options)
