"""Declaration and validation of one setting."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from cycleprompt.errors import SetupError


@dataclass(frozen=True)
class SettingInfo:
    """The metadata of a setting.

    Attributes:
        affects_results: A change makes a run process its finished items again.
        requires_trust: It can send data elsewhere or run code unconfined, so an untrusted file cannot set it.
        names_model: Its value is a model name, which requires trust unless the model is local.
    """

    help: str
    minimum: float | None = None
    maximum: float | None = None
    affects_results: bool = True
    requires_trust: bool = False
    names_model: bool = False


def define_setting(help: str, default: Any = None, **info: Any) -> Any:
    """Declare a dataclass field as a setting. `info` holds the other attributes of `SettingInfo`."""
    return field(default=default, metadata={"info": SettingInfo(help, **info)})


def get_info(setting: Field[Any]) -> SettingInfo:
    info: SettingInfo = setting.metadata["info"]
    return info


def get_value_type(setting: Field[Any]) -> Any:
    """Return the setting's type without None."""
    if get_origin(setting.type) not in (Union, UnionType):
        return setting.type
    return next(member for member in get_args(setting.type) if member is not NoneType)


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validate_value(setting: Field[Any], value: Any) -> Any:
    """Return `value` as the setting's type, or raise `SetupError`."""
    import pydantic  # imported here to keep `--help` fast

    value_type, adapter = get_value_type(setting), _create_adapter(setting)
    container = get_origin(value_type)
    try:
        if value_type is Path:
            return adapter.validate_python(value).expanduser()
        if container is tuple:
            return adapter.validate_python([value] if isinstance(value, str) else value)
        if container is Mapping and isinstance(value, str):
            return adapter.validate_json(value)
        return adapter.validate_python(value, strict=True)
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise SetupError(f"`{setting.name}` cannot be {value!r}: {reason}.") from None


@cache
def _create_adapter(setting: Field[Any]) -> Any:
    import pydantic

    info = get_info(setting)
    bounded_type: Any = Annotated[get_value_type(setting), pydantic.Field(ge=info.minimum, le=info.maximum)]
    return pydantic.TypeAdapter(bounded_type)
