"""The `run` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cycleprompt.cli.inputs import (
    FieldOption,
    SpecOption,
    TasksOption,
    select_text_source,
)
from cycleprompt.cli.options import CommandOptions, add_setting_flags
from cycleprompt.errors import SetupError
from cycleprompt.settings.loop import LoopSettings, MethodSettings


@add_setting_flags(MethodSettings, LoopSettings)
def run(
    options: CommandOptions,
    cycle: Annotated[str, Argument(metavar="CYCLE.toml")],
    text: Annotated[str | None, Argument(metavar="[TEXT|PATH]", show_default=False)] = None,
    spec: SpecOption = None,
    tasks: TasksOption = None,
    field: FieldOption = None,
) -> None:
    """Run a cycle of your own, from a file of three prompts. A cycle on images takes a PATH."""
    from cycleprompt.api.custom import plan_cycle
    from cycleprompt.cli.display import execute_plan
    from cycleprompt.pipelines.registry import create_pipeline

    source: str | Path
    if create_pipeline(cycle, options.settings).source_type == "text":
        source = select_text_source(text, spec, tasks)
    elif text and not (spec or tasks):
        source = Path(text)
    else:
        raise SetupError(f"{cycle} takes images. Give the PATH of an image or a directory.")
    settings = options.resolve_settings("run", [Path(cycle), spec or source])
    execute_plan(plan_cycle(cycle, source, {**settings.to_dict(), "field": field})[0], options)
