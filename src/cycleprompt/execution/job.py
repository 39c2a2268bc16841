"""A job is a pipeline with its resolved models, under a name in a run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.models.endpoints import Endpoint, resolve_endpoint
from cycleprompt.pipelines.base import Pipeline, Requirements
from cycleprompt.settings import Settings
from cycleprompt.storage.jobs import JobRecord
from cycleprompt.storage.keys import compute_settings_digest

MAIN_JOB = "main"


@dataclass(frozen=True)
class Job:
    """A command runs one job. An evaluation runs one for each method and each scorer."""

    pipeline: Pipeline[Any]
    name: str = MAIN_JOB

    def __post_init__(self) -> None:
        is_all_local = self.endpoints and all(endpoint.is_local for endpoint in self.endpoints.values())
        if self.settings.base_url and is_all_local and self.name == MAIN_JOB:
            raise SetupError("`base_url` needs a model at that address: set `model` to openai:NAME.")

    @property
    def settings(self) -> Settings:
        return self.pipeline.settings

    @cached_property
    def requirements(self) -> Requirements:
        return self.pipeline.get_requirements()

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        """The endpoint of each required role."""
        default_model = self.pipeline.get_default_model()
        return {role: resolve_endpoint(self.settings, role, default_model) for role in self.requirements.roles}

    @cached_property
    def settings_digest(self) -> str:
        return compute_settings_digest(self.pipeline.name, self.pipeline.get_result_affecting_values())

    def to_record(self) -> JobRecord:
        roles = {role: str(endpoint) for role, endpoint in self.endpoints.items()}
        # `extra_body` can hold a gateway's credentials.
        settings = {name: value for name, value in self.settings.to_dict().items() if not name.endswith("extra_body")}
        return JobRecord(self.name, self.pipeline.name, settings, roles, self.pipeline.is_scorer)
