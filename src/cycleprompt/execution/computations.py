"""Sandbox programs and measurements. Their results are recorded, so that a resumed item takes the same path."""

from dataclasses import dataclass

from cycleprompt.execution.coordinator import Coordinator
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.providers.local import provider as local
from cycleprompt.sandbox.protocol import ExecutionResult, ProjectMount
from cycleprompt.storage.keys import compute_digest


@dataclass(frozen=True)
class RecordingSandbox:
    resources: ResourcePool
    coordinator: Coordinator

    async def run(self, program: str, timeout: float, project: ProjectMount | None = None) -> ExecutionResult:
        key = compute_digest({"program": program, "timeout": timeout, "project": project and project.digest})
        if recorded := await self.coordinator.find_computation(key):
            return ExecutionResult(recorded["error"], recorded["result"])
        execution = await self.resources.get_sandbox().run(program, timeout, project)
        await self.coordinator.save_computation(key, {"error": execution.error, "result": execution.result})
        return execution


@dataclass(frozen=True)
class RecordingMeasurer:
    coordinator: Coordinator
    options: ProviderOptions

    async def measure(self, model_name: str, request: ModelRequest) -> list[float]:
        images = [image.digest for image in request.images]
        key = compute_digest({"model": model_name, "prompt": request.prompt, "images": images})
        values: list[float] | None = await self.coordinator.find_computation(key)
        if values is None:
            values = (await local.measure(model_name, request, self.options)).values or []
            await self.coordinator.save_computation(key, values)
        return values
