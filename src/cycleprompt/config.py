"""Settings in `cycleprompt.toml`. A file that is merely in the working directory cannot say where data is sent."""

import logging
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, format_one_line, reject_unknown_names
from cycleprompt.settings.combined import SETTINGS
from cycleprompt.settings.definition import get_info, get_value_type
from cycleprompt.settings.models import ROLE_MODEL_SETTINGS, get_connection_settings, uses_main_base_url

logger = logging.getLogger(__name__)

CONFIG_NAME = "cycleprompt.toml"


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return a file's settings as keywords for the library's functions. Its paths are relative to its directory."""
    try:
        entries = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"Cannot read {path}: {format_one_line(error)}") from error
    values = {name.replace("-", "_").lower(): value for name, value in entries.items()}
    reject_unknown_names(values, SETTINGS, "setting", str(path))
    for name, value in values.items():
        if get_value_type(SETTINGS[name]) is Path and isinstance(value, str):
            values[name] = Path(path).parent / os.path.expanduser(value)
    return values


def merge_settings(flags: Mapping[str, Any], trusted_path: Path | None) -> dict[str, Any]:
    """Flags override `trusted_path`, or else the working directory's file, which overrides the personal file."""
    personal_path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "cycleprompt", CONFIG_NAME)
    personal = read_config(personal_path) if personal_path.is_file() else {}
    if trusted_path:
        return _override_settings(_override_settings(personal, read_config(trusted_path)), flags)
    untrusted = read_config(CONFIG_NAME) if Path(CONFIG_NAME).is_file() else {}
    if rejected_names := [
        name
        for name, value in untrusted.items()
        if name not in flags and value != personal.get(name) and _requires_trust(name, value)
    ]:
        raise SetupError(
            f"{CONFIG_NAME} in this directory sets {', '.join(rejected_names)}, which can send your data or keys "
            f"elsewhere, or run code unconfined. If you trust it, add --config {CONFIG_NAME} or set CYCLEPROMPT_CONFIG."
        )
    return _override_settings(_override_settings(personal, untrusted), flags)


def _override_settings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge, so that no model is sent to another model's server, and no key to another key's server."""
    merged = dict(base)
    for role in ROLE_MODEL_SETTINGS:
        stale_names = _find_stale_settings(role, base, overrides)
        if "base_url" in stale_names:
            merged |= _copy_main_connection_to_roles(base, overrides)
        for name in stale_names:
            merged.pop(name)
        if ignored_names := [f"`{name}`" for name in stale_names if name not in overrides]:
            logger.info(
                "Ignoring %s from the settings file: another model or server was named.", ", ".join(ignored_names)
            )
    return merged | dict(overrides)


def _find_stale_settings(role: str, base: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[str]:
    """A role's model, base URL and key variable are a group. Return those in `base` that `overrides` invalidates."""
    group = model_name, url_name, key_name = get_connection_settings(role)
    base_model, model = base.get(model_name), overrides.get(model_name)
    if role in ("backward", "discriminator") and not base_model:  # they default to the main model
        base_model, model = base.get("model"), model or overrides.get("model")
    # A server that the file names without a model serves any `openai:` model.
    is_model_changed = model and (model != base_model if base_model else not str(model).startswith("openai:"))
    is_url_changed = url_name in overrides and not _is_same_url(overrides[url_name], base.get(url_name))
    if is_model_changed or (is_url_changed and base.get(url_name)):
        return [name for name in group if name in base]
    return [key_name] if is_url_changed and key_name in base else []


def _copy_main_connection_to_roles(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings that keep the file's other models on its server, when the main model leaves that server."""
    settings: dict[str, Any] = {}
    for role in ROLE_MODEL_SETTINGS.keys() - {"forward"}:
        model_name, url_name, key_name = get_connection_settings(role)
        if model_name not in base or url_name in base or overrides.keys() & {model_name, url_name}:
            continue
        if uses_main_base_url(str(base[model_name]), str(base.get("model", "local"))):
            settings |= {url_name: base["base_url"], key_name: base.get(key_name, base.get("api_key_env"))}
    return settings


def _is_same_url(first: Any, second: Any) -> bool:
    return str(first).rstrip("/") == str(second).rstrip("/")


def _requires_trust(name: str, value: Any) -> bool:
    info = get_info(SETTINGS[name])
    return not str(value).startswith("local:") if info.names_model else info.requires_trust and bool(value)
