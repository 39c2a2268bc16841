"""Resolves each role to a model, a base URL and a key."""

import ipaddress
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cycleprompt.errors import SetupError
from cycleprompt.settings import Settings
from cycleprompt.settings.combined import OBJECT_PROVIDER
from cycleprompt.settings.models import get_connection_settings, uses_main_base_url

DEFAULT_READER = "local:google/flan-t5-base"
OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Provider:
    """A prefix of model names.

    Attributes:
        get_default_url: Returns the provider's own base URL.
        key_variable: The environment variable whose key is sent to that URL and to no other.
        price_id: The provider's id in the `genai-prices` package.
    """

    get_default_url: Callable[[], str]
    key_variable: str = ""
    price_id: str = ""


def _get_ollama_url() -> str:
    """Read `OLLAMA_HOST` as Ollama's own client does: the scheme, the host and the port are all optional."""
    value = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'").rstrip("/")
    if "://" not in value:
        authority, slash, path = value.partition("/")
        if authority.count(":") > 1 and not authority.startswith("["):
            authority = f"[{authority}]"
        if ":" not in authority.rpartition("]")[2]:
            authority += f":{OLLAMA_PORT}"
        value = f"http://{authority}{slash}{path}"
    for wildcard in ("//0.0.0.0:", "//[::]:", "//:"):
        value = value.replace(wildcard, "//localhost:")
    return value.removesuffix("/v1") + "/v1"


def _get_azure_url() -> str:
    resource_url = os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip().rstrip("/")
    return resource_url and resource_url.removesuffix("/openai/v1") + "/openai/v1"


PROVIDERS = {
    "openai": Provider(lambda: "https://api.openai.com/v1", "OPENAI_API_KEY", "openai"),
    "anthropic": Provider(lambda: "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "anthropic"),
    "gemini": Provider(lambda: "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "google"),
    "openrouter": Provider(lambda: "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
    "azure": Provider(_get_azure_url, "AZURE_OPENAI_API_KEY", "azure"),
    "ollama": Provider(_get_ollama_url),
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    name: str
    address: str = ""
    key_variable: str = ""
    key: str = field(default="", repr=False, compare=False)

    @property
    def model(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def is_local(self) -> bool:
        return self.provider == "local"

    @property
    def uses_default_url(self) -> bool:
        return self.provider in PROVIDERS and self.address == PROVIDERS[self.provider].get_default_url()

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.address).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    @property
    def is_ollama_cloud(self) -> bool:
        """Whether ollama.com runs the model. A local Ollama forwards models with a `cloud` tag to it."""
        is_forwarded = self.name.endswith(("-cloud", ":cloud"))
        return self.provider == "ollama" and (is_forwarded or urlsplit(self.address).hostname == "ollama.com")

    def require_key(self) -> None:
        if self.key_variable and not self.key:
            raise SetupError(f"{self.model} needs a key: set the environment variable {self.key_variable}.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise SetupError(f"The key in {self.key_variable} has non-ASCII or control characters. Copy it again.")

    def __str__(self) -> str:
        if not self.address:
            return f"{self.model} in this process"
        if self.is_ollama_cloud:
            return f"{self.model} hosted by ollama.com, through {self.address}"
        return f"{self.model} at {self.address}"


def resolve_endpoint(settings: Settings, role: str, default_model: str) -> Endpoint:
    values = settings.to_dict()
    model, base_url, key_variable = (values[name] for name in get_connection_settings(role))
    main_model = settings.model or default_model
    model = model or (DEFAULT_READER if role == "reader" else main_model)
    provider, _, name = model.partition(":")
    if provider == OBJECT_PROVIDER and settings.get_model_object(role) is not None:
        return Endpoint(provider, name)
    if not name or provider not in ("local", *PROVIDERS):
        hosted_forms = ", ".join(f"{prefix}:NAME" for prefix in PROVIDERS)
        raise SetupError(f"Unknown model '{model}'. Write local:HUB_ID_OR_DIRECTORY, or one of {hosted_forms}.")
    if provider == "local":
        return Endpoint(provider, os.path.expanduser(name))
    if not base_url and uses_main_base_url(model, main_model):
        base_url, key_variable = settings.base_url, key_variable or settings.api_key_env
    default_url = PROVIDERS[provider].get_default_url()
    if not (base_url or default_url):
        raise SetupError(f"{model} needs your resource's URL: set the environment variable AZURE_OPENAI_ENDPOINT.")
    address = _validate_url(base_url or default_url)
    key_variable = key_variable or (PROVIDERS[provider].key_variable if address == default_url else "")
    if key_variable and not key_variable.isidentifier():
        raise SetupError("`api_key_env` takes the name of an environment variable, not the key itself.")
    return Endpoint(provider, name, address, key_variable, os.environ.get(key_variable, "").strip())


def _validate_url(address: str) -> str:
    try:
        parts = urlsplit(address)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SetupError("A base URL must look like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise SetupError("A base URL is shown and stored, so it cannot hold a password or a query. Use `api_key_env`.")
    return address.rstrip("/")
