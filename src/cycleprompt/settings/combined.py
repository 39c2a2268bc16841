"""All groups of settings in one validated object."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

from cycleprompt.errors import SetupError, reject_unknown_names
from cycleprompt.settings.captions import CaptionSettings, TilingSettings
from cycleprompt.settings.code import CheckSettings, CodeSettings, SandboxSettings
from cycleprompt.settings.definition import get_info, validate_value
from cycleprompt.settings.loop import LoopSettings, MethodSettings
from cycleprompt.settings.models import ROLE_MODEL_SETTINGS, ImageModelSettings, ModelSettings, ReaderSettings
from cycleprompt.settings.run import RunSettings

OBJECT_PROVIDER = "object"


@dataclass(frozen=True, kw_only=True)
class Settings(
    RunSettings,
    SandboxSettings,
    CheckSettings,
    CodeSettings,
    TilingSettings,
    CaptionSettings,
    LoopSettings,
    MethodSettings,
    ReaderSettings,
    ImageModelSettings,
    ModelSettings,
):
    """Every setting. A model that is passed as an object is named `object:MODEL_ID`, and kept in `model_objects`."""

    model_objects: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate `keywords`. A value of None selects the default."""
        reject_unknown_names(keywords, SETTINGS, "setting")
        values = {name: value for name, value in keywords.items() if value is not None}
        model_objects = {
            name: value
            for name, value in values.items()
            if get_info(SETTINGS[name]).names_model and not isinstance(value, str)
        }
        values |= {name: _name_model_object(name, model) for name, model in model_objects.items()}
        validated = {name: validate_value(SETTINGS[name], value) for name, value in values.items()}
        settings = cls(**validated, model_objects=model_objects)
        if settings.batch and settings.engine == "ray":
            raise SetupError("`batch` leaves the work to the service, so it cannot be used with `engine` ray.")
        return settings

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in SETTINGS}

    def get_result_affecting_values(self) -> dict[str, Any]:
        """Defaults are omitted, so that a release that changes or adds one leaves finished items finished."""
        return {
            name: value
            for name, value in self.to_dict().items()
            if get_info(SETTINGS[name]).affects_results and value != SETTINGS[name].default
        }

    def get_model_object(self, role: str) -> Any:
        """Return the object that was passed for `role`, or None if its model is given by name."""
        name = ROLE_MODEL_SETTINGS[role]
        uses_main_model = role in ("backward", "discriminator") and vars(self)[name] is None
        return self.model_objects.get("model" if uses_main_model else name)


SETTINGS: dict[str, Field[Any]] = {setting.name: setting for setting in fields(Settings) if setting.metadata}


def _name_model_object(setting_name: str, model: Any) -> str:
    required = (
        ("model_id", "generate_image") if setting_name == "image_model" else ("model_id", "capabilities", "generate")
    )
    if missing := [attribute for attribute in required if not hasattr(model, attribute)]:
        raise SetupError(
            f"`{setting_name}` takes a model's name or a model object, and {type(model).__name__} has no {missing[0]}."
        )
    return f"{OBJECT_PROVIDER}:{model.model_id}"
