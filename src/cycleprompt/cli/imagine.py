"""The `imagine` command."""

from cycleprompt.cli.inputs import FieldOption, SpecOption, TasksOption, TextArgument, select_text_source
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.settings.loop import LoopSettings, MethodSettings
from cycleprompt.settings.models import ImageModelSettings


@add_setting_flags(MethodSettings, LoopSettings, ImageModelSettings)
def imagine(
    options: CommandOptions,
    text: TextArgument = None,
    spec: SpecOption = None,
    tasks: TasksOption = None,
    field: FieldOption = None,
) -> None:
    """Generate images from a text, and keep the most faithful one."""
    from cycleprompt.api.custom import plan_cycle
    from cycleprompt.cli.display import execute_plan

    source = select_text_source(text, spec, tasks)
    settings = options.resolve_settings("imagine", [spec or source])
    execute_plan(plan_cycle("imagine", source, {**settings.to_dict(), "field": field})[0], options)
