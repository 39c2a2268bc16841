"""The models and the sandbox of one process, each created on first use."""

import asyncio
from typing import TYPE_CHECKING, Any

from cycleprompt.errors import SetupError, reject_unknown_names
from cycleprompt.execution.job import Job
from cycleprompt.models.capabilities import CAPABILITY_FLAGS
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.pricing import create_pricing
from cycleprompt.models.protocols import SamplingOptions
from cycleprompt.providers.registry import create_model
from cycleprompt.settings import Settings

if TYPE_CHECKING:
    from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox


class ResourcePool:
    def __init__(self, settings: Settings) -> None:
        reject_unknown_names(settings.capabilities or {}, CAPABILITY_FLAGS, "capability", "`capabilities`")
        reserved_fields = {"model", "messages", "stream", "n"} & set(settings.extra_body or {})
        if reserved_fields:
            raise SetupError(f"`extra_body` cannot set '{min(reserved_fields)}', on which the client depends.")
        self._settings = settings
        self.pricing = create_pricing(settings)
        self._models: dict[tuple[Endpoint, ProviderOptions, bool], Any] = {}
        self._models_by_role: dict[tuple[Endpoint, str], Any] = {}
        self._setup_errors: dict[Endpoint, SetupError] = {}
        self._loading_lock = asyncio.Lock()
        self._sandbox: BubblewrapSandbox | None = None

    def get_sampling(self, role: str) -> SamplingOptions:
        """The sampling settings are for the methods under test, so they do not apply to an evaluation's reader."""
        if role == "reader":
            return SamplingOptions()
        return SamplingOptions(self._settings.temperature, self._settings.max_tokens, self._settings.seed)

    async def prepare_job(self, job: Job) -> dict[str, Any]:
        """Return the job's models by role. Raise `SetupError` if any requirement is not met."""
        if job.requirements.sandbox:
            self.get_sandbox()
        models = {role: await self.get_model(endpoint, role) for role, endpoint in job.endpoints.items()}
        for role, model in models.items():
            needs_images = role in job.requirements.vision_roles
            if hasattr(model, "check_requirements"):
                model.check_requirements(needs_images)
            elif needs_images and not model.capabilities.images:
                raise SetupError(f"{job.endpoints[role].model} reads only text. Name a vision model for images.")
        return models

    async def get_model(self, endpoint: Endpoint, role: str) -> Any:
        if (model_object := self._settings.get_model_object(role)) is not None:
            return model_object
        if (endpoint, role) not in self._models_by_role:
            async with self._loading_lock:
                self._models_by_role[endpoint, role] = await self._load_model(endpoint, role)
        return self._models_by_role[endpoint, role]

    async def get_endpoint_model(self, endpoint: Endpoint) -> Any:
        """Return the chat model at `endpoint`, even if the forward role was given an object."""
        async with self._loading_lock:
            return await self._load_model(endpoint, "forward")

    def get_response_affecting_options(self, endpoint: Endpoint, role: str) -> dict[str, Any]:
        """Return the settings, other than sampling, that the user set and that change this model's responses."""
        settings = self._settings
        options: dict[str, Any] = {}
        if endpoint.is_local:
            options["dtype"] = settings.dtype
            if role == "image":
                options |= {"image_steps": settings.image_steps, "image_guidance": settings.image_guidance}
        elif endpoint.address and role == "image":
            options["extra_body"] = settings.image_extra_body
        elif endpoint.address:
            options |= {"extra_body": settings.extra_body, "capabilities": settings.capabilities}
        return {name: value for name, value in options.items() if value is not None}

    def get_sandbox(self) -> "BubblewrapSandbox":
        from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox

        self._sandbox = self._sandbox or BubblewrapSandbox(unconfined=self._settings.unsafe_no_sandbox)
        return self._sandbox

    async def aclose(self) -> None:
        for model in self._models.values():
            if hasattr(model, "aclose"):
                await model.aclose()
        if self._sandbox:
            self._sandbox.close()

    async def _load_model(self, endpoint: Endpoint, role: str) -> Any:
        """Roles with equal options share a model. A failure is remembered, so that no other item repeats the load."""
        key = (endpoint, self._build_options(endpoint, role), role == "image")
        if endpoint in self._setup_errors:
            raise SetupError(*self._setup_errors[endpoint].args)
        if key not in self._models:
            try:
                self._models[key] = await create_model(*key)
            except SetupError as error:
                self._setup_errors[endpoint] = error
                raise
        return self._models[key]

    def _build_options(self, endpoint: Endpoint, role: str) -> ProviderOptions:
        settings = self._settings
        capabilities: dict[str, Any] = dict(settings.capabilities or {})
        if settings.instruction_tier and role != "reader":
            capabilities["instruction_tier"] = settings.instruction_tier
        return ProviderOptions(
            sampling=self.get_sampling(role),
            timeout=settings.timeout,
            max_cost_enabled=settings.max_cost is not None and not self.pricing.is_free(endpoint),
            extra_body=settings.extra_body or {},
            image_extra_body=settings.image_extra_body or {},
            capabilities=capabilities,
            device=settings.device,
            dtype=settings.dtype,
            image_steps=settings.image_steps,
            image_guidance=settings.image_guidance,
        )
