"""Settings that select and configure models."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from cycleprompt.settings.definition import define_setting

if TYPE_CHECKING:
    from cycleprompt.models.protocols import ImageModel, Model

DEFAULT_VISION_MODEL = "local:HuggingFaceTB/SmolVLM-500M-Instruct"
DEFAULT_TEXT_MODEL = "local:Qwen/Qwen2.5-Coder-1.5B-Instruct"
ALTERNATIVE_TEXT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"  # suggested if the default cannot be loaded

# The setting that names each role's model. A role whose setting is unset uses `model`.
ROLE_MODEL_SETTINGS = {
    "forward": "model",
    "backward": "backward_model",
    "discriminator": "discriminator_model",
    "image": "image_model",
    "reader": "reader",
}


def get_connection_settings(role: str) -> tuple[str, str, str]:
    """Return the names of the settings for the role's model, base URL and key variable."""
    prefix = "" if role == "forward" else f"{role}_"
    return ROLE_MODEL_SETTINGS[role], f"{prefix}base_url", f"{prefix}api_key_env"


def uses_main_base_url(model: str, main_model: str | None) -> bool:
    """`base_url` serves the provider of the main model, or `openai:` if that model is in this process."""
    main_provider = (main_model or "local").partition(":")[0]
    return model.partition(":")[0] == ("openai" if main_provider in ("local", "object") else main_provider)


def _define_model(help: str) -> Any:
    return define_setting(help, names_model=True)


def _define_base_url(help: str) -> Any:
    return define_setting(help, requires_trust=True)


def _define_key_variable(help: str) -> Any:
    return define_setting(help, requires_trust=True, affects_results=False)


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    model: str | None = _define_model(
        "local:HUB_ID_OR_DIRECTORY, or openai:, anthropic:, gemini:, openrouter:, azure:, ollama: + name."
    )
    base_url: str | None = _define_base_url("URL of an OpenAI-compatible server.")
    api_key_env: str | None = _define_key_variable("Environment variable that holds the key for --base-url.")
    backward_model: str | None = _define_model("Model for the backward step (default: --model).")
    backward_base_url: str | None = _define_base_url("Base URL of the backward model.")
    backward_api_key_env: str | None = _define_key_variable("Key variable of the backward model.")
    discriminator_model: str | None = _define_model("Model for the discriminator (default: --model).")
    discriminator_base_url: str | None = _define_base_url("Base URL of the discriminator.")
    discriminator_api_key_env: str | None = _define_key_variable("Key variable of the discriminator.")
    instruction_tier: Literal["basic", "advanced"] | None = define_setting(
        "Override whether the models can follow long instructions (default: by model)."
    )
    capabilities: Mapping[str, bool] | None = define_setting(
        'JSON object that overrides what a server supports, such as {"logprobs": false}.'
    )
    temperature: float | None = define_setting("Sampling temperature.", minimum=0, maximum=2)
    max_tokens: int | None = define_setting("Maximum length of a response, in tokens.", minimum=1)
    seed: int | None = define_setting("Seed for sampling and for choosing an evaluation's items.")
    extra_body: Mapping[str, Any] | None = define_setting(
        "JSON object to merge into each hosted chat request.", requires_trust=True
    )
    device: str | None = define_setting("Device for local models, such as cpu or cuda:1.", affects_results=False)
    dtype: str | None = define_setting("Number format for local models, such as bfloat16 or float32.")
    # The templates' contents affect results, and the directory's path does not.
    prompts: Path | None = define_setting(
        "Directory of NAME.j2 files that replace built-in prompts.", affects_results=False
    )


class ModelKeywords(TypedDict, total=False):
    model: "str | Model | None"
    base_url: str | None
    api_key_env: str | None
    backward_model: "str | Model | None"
    backward_base_url: str | None
    backward_api_key_env: str | None
    discriminator_model: "str | Model | None"
    discriminator_base_url: str | None
    discriminator_api_key_env: str | None
    instruction_tier: Literal["basic", "advanced"] | None
    capabilities: Mapping[str, bool] | None
    temperature: float | None
    max_tokens: int | None
    seed: int | None
    extra_body: Mapping[str, Any] | None
    device: str | None
    dtype: str | None
    prompts: str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class ImageModelSettings:
    image_model: str | None = _define_model("Text-to-image model: openai:NAME, gemini:NAME or local:HUB_ID.")
    image_base_url: str | None = _define_base_url("Base URL of the image model.")
    image_api_key_env: str | None = _define_key_variable("Key variable of the image model.")
    image_extra_body: Mapping[str, Any] | None = define_setting(
        "JSON object to merge into each hosted image request, for quality and size.", requires_trust=True
    )
    image_steps: int | None = define_setting("Denoising steps of a local image model.", minimum=1)
    image_guidance: float | None = define_setting("Guidance scale of a local image model.", minimum=0)
    drift: bool = define_setting("Measure each step's similarity to the source and to the previous step.", False)


class ImageModelKeywords(TypedDict, total=False):
    image_model: "str | ImageModel | None"
    image_base_url: str | None
    image_api_key_env: str | None
    image_extra_body: Mapping[str, Any] | None
    image_steps: int | None
    image_guidance: float | None
    drift: bool


@dataclass(frozen=True, kw_only=True)
class ReaderSettings:
    reader: str | None = _define_model("Model that answers from captions (default: local:google/flan-t5-base).")
    reader_base_url: str | None = _define_base_url("Base URL of the reader.")
    reader_api_key_env: str | None = _define_key_variable("Key variable of the reader.")


class ReaderKeywords(TypedDict, total=False):
    reader: "str | Model | None"
    reader_base_url: str | None
    reader_api_key_env: str | None
