"""One item's model calls. Each is looked up, reserved, retried, and recorded before the pipeline sees its response."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from cycleprompt.errors import CallDeferred, ItemError, TransientError, UnusableResponseError
from cycleprompt.execution.coordinator import Coordinator, Timestamp
from cycleprompt.execution.job import Job
from cycleprompt.execution.resources import ResourcePool
from cycleprompt.items import Item
from cycleprompt.models.capabilities import ModelCapabilities
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.results import Usage
from cycleprompt.storage.calls import RecordedCall
from cycleprompt.storage.keys import compute_digest, compute_request_digest
from cycleprompt.storage.migrations.format_1_keys import compute_format_1_request_digest
from cycleprompt.storage.records import CallMetadata

ASSUMED_MAX_TOKENS = 4096  # for the maximum cost of a request that has no length limit
SendRequest = Callable[[ModelRequest], Awaitable[ModelResponse]]
# Takes a call and its request body. Returns the recorded response, or None after queueing the call for a batch.
DeferCall = Callable[[CallMetadata, Endpoint, dict[str, Any]], RecordedCall | None]


class CallRecorder:
    """Makes the calls of one item.

    Attributes:
        usage: The total of the responses used, including replayed ones.
        keys_by_role: The keys of those responses.
    """

    def __init__(
        self, job: Job, item: Item, resources: ResourcePool, coordinator: Coordinator, defer_call: DeferCall | None
    ) -> None:
        self.job = job
        self._item, self._resources, self._coordinator, self._defer_call = item, resources, coordinator, defer_call
        self._request_counts: Counter[str] = Counter()
        self.usage = Usage()
        self.keys_by_role: dict[str, list[str]] = defaultdict(list)

    async def make_call(self, role: str, model: Any, request: ModelRequest, send: SendRequest) -> ModelResponse:
        endpoint = self.job.endpoints[role]
        call = self._create_metadata(role, endpoint, request, self._get_length_limit(role, model, request))
        if self._defer_call and endpoint.address and role != "image":
            recorded = self._defer_call(call, endpoint, model.build_request_body(request))
            if recorded is None:
                raise CallDeferred
        else:
            async with model.schedule_request(request) if hasattr(model, "schedule_request") else nullcontext():
                recorded = await self._send_with_retries(call, endpoint, request, send)
        response, usage = recorded
        self.keys_by_role[role] += filter(None, (call.key, call.format_1_key))
        self.usage += usage
        if response.error:
            raise ItemError(response.error)
        if response.refusal:
            raise UnusableResponseError(response.refusal)
        return response

    async def _send_with_retries(
        self, call: CallMetadata, endpoint: Endpoint, request: ModelRequest, send: SendRequest
    ) -> RecordedCall:
        while isinstance(start := await self._coordinator.begin_call(call), Timestamp):
            try:
                response = await send(request)
                cost = self._resources.pricing.compute_cost(endpoint, response, call.role == "image")
                if call.max_cost and not (response.input_tokens or response.image or response.billed_cost):
                    cost = None  # the service reported no usage
            except UnusableResponseError as refusal:
                response, cost = ModelResponse(refusal=str(refusal)), 0.0
            except Exception as error:
                await self._coordinator.abort_call(call, start, error)
                if isinstance(error, TransientError):
                    continue
                raise
            return response, await self._coordinator.commit_call(call, start, response, cost)
        return start

    def _get_length_limit(self, role: str, model: Any, request: ModelRequest) -> int:
        if hasattr(model, "request_builder"):
            return model.request_builder.get_length_limit(request) or ASSUMED_MAX_TOKENS
        return self._resources.get_sampling(role).max_tokens or ASSUMED_MAX_TOKENS

    def _create_metadata(self, role: str, endpoint: Endpoint, request: ModelRequest, max_tokens: int) -> CallMetadata:
        sampling = self._resources.get_sampling(role)
        identity = (self._item.source_digest, endpoint.model, endpoint.address, sampling, request)
        digest = compute_request_digest(*identity)
        if options := self._resources.get_response_affecting_options(endpoint, role):
            digest = compute_digest({"request": digest, "options": options})
        self._request_counts[digest] += 1  # a repeated request is a separate call
        count = self._request_counts[digest]
        return CallMetadata(
            key=f"{digest}-{count}",
            format_1_key=None if options else f"{compute_format_1_request_digest(*identity)}-{count}",
            job=self.job.name,
            item=self._item.id,
            role=role,
            model=endpoint.model,
            prompt_name=request.prompt_name,
            prompt=request.prompt,
            images=" ".join(image.digest for image in request.images) or None,
            address=endpoint.address,
            max_cost=self._resources.pricing.compute_max_cost(endpoint, request, max_tokens, role == "image"),
        )


@dataclass(frozen=True)
class RecordingModel:
    """Wraps a role's model, whether it was given by name or as an object."""

    recorder: CallRecorder
    role: str
    model: Any

    @property
    def model_id(self) -> str:
        return self.recorder.job.endpoints[self.role].model

    @property
    def capabilities(self) -> ModelCapabilities:
        capabilities: ModelCapabilities = self.model.capabilities
        tier = self.recorder.job.settings.instruction_tier
        return replace(capabilities, instruction_tier=tier) if tier and self.role != "reader" else capabilities

    @property
    def can_compute_logprobs(self) -> bool:
        return hasattr(self.model, "compute_logprobs")

    async def generate(self, request: ModelRequest) -> ModelResponse:
        return await self.recorder.make_call(self.role, self.model, request, self.model.generate)

    async def generate_image(self, request: ModelRequest) -> ModelResponse:
        return await self.recorder.make_call(self.role, self.model, request, self.model.generate_image)

    async def compute_logprobs(self, request: ModelRequest) -> ModelResponse:
        return await self.recorder.make_call(self.role, self.model, request, self.model.compute_logprobs)
