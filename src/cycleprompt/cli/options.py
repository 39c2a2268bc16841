"""The flags that commands share, generated from the groups of settings."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer

from cycleprompt.cli.run_directory import get_default_run_directory
from cycleprompt.config import merge_settings
from cycleprompt.settings import Settings
from cycleprompt.settings.definition import format_flag, get_info, get_value_type
from cycleprompt.settings.models import ModelSettings
from cycleprompt.settings.run import RunSettings

if TYPE_CHECKING:
    from cycleprompt.readers.base import Reader

Command = Callable[..., None]
_OUTPUT_OPTIONS = {
    "json": (bool, False, typer.Option("--json", help="Print one JSON object a line.")),
    "steps": (bool, False, typer.Option("--steps", help="Show every step of every item.")),
    "dry_run": (bool, False, typer.Option("--dry-run", help="Count the items and calls, and estimate the cost.")),
    "config": (
        Path | None,
        None,
        typer.Option("--config", envvar="CYCLEPROMPT_CONFIG", help="A settings file that you trust."),
    ),
}


@dataclass(frozen=True)
class CommandOptions:
    settings: Settings
    json: bool
    steps: bool
    dry_run: bool

    def resolve_settings(self, command: str, inputs: Iterable[object] = (), images: "Reader | None" = None) -> Settings:
        """Return the settings with a run directory: by default, that of an earlier run on `images` or `inputs`."""
        return replace(self.settings, out=self.settings.out or get_default_run_directory(command, inputs, images))


def add_setting_flags(*groups: Any) -> Callable[[Command], Command]:
    """Add the flags of these settings classes, and of the model and run settings, to a command.

    The command receives them as its first argument, a `CommandOptions`.
    """
    settings = [setting for group in (*groups, ModelSettings, RunSettings) for setting in fields(group)]
    added_options = {setting.name: _create_option(setting) for setting in settings} | _OUTPUT_OPTIONS

    def decorate_command(command: Command) -> Command:
        def run_command(**values: Any) -> None:
            flags = {setting.name: values.pop(setting.name) for setting in settings}
            given_flags = {name: value for name, value in flags.items() if value is not None}
            merged = merge_settings(given_flags, values.pop("config"))
            parsed = Settings.from_keywords({name: value for name, value in merged.items() if name in flags})
            command(CommandOptions(parsed, values.pop("json"), values.pop("steps"), values.pop("dry_run")), **values)

        parameters = list(inspect.signature(command).parameters.values())[1:] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
            for name, (kind, default, option) in added_options.items()
        ]
        run_command.__name__, run_command.__doc__ = command.__name__, command.__doc__
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run_command

    return decorate_command


def _create_option(setting: Field[Any]) -> tuple[Any, None, Any]:
    value_type, info, flag = get_value_type(setting), get_info(setting), format_flag(setting.name)
    container, metavar = get_origin(value_type), None
    if container is Literal:
        value_type, metavar = str, "|".join(get_args(value_type))
    elif container is Mapping:
        value_type, metavar = str, "JSON"
    elif container is tuple:
        value_type = list[str]
    elif value_type is bool and not info.requires_trust:
        flag += f"/--no-{flag[2:]}"  # to override a settings file
    help_text = f"{info.help} [default: {setting.default}]" if setting.default else info.help
    return value_type | None, None, typer.Option(flag, help=help_text, metavar=metavar, show_default=False)
