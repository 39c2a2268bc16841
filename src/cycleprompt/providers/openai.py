"""Chat and image generation on any OpenAI-compatible server."""

import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Any

from cycleprompt.errors import SetupError
from cycleprompt.models.capabilities import ModelCapabilities
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.providers.hosted import profiles
from cycleprompt.providers.hosted.client import HttpClient
from cycleprompt.providers.hosted.completions import parse_completion
from cycleprompt.providers.hosted.discovery import discover_profile
from cycleprompt.providers.hosted.failures import ServerError, classify_error
from cycleprompt.providers.hosted.images import request_image
from cycleprompt.providers.hosted.probes import probe_json_schema, probe_logprobs
from cycleprompt.providers.hosted.profiles import ServerProfile
from cycleprompt.providers.hosted.requests import RequestBuilder
from cycleprompt.providers.hosted.scheduling import FirstRequestScheduler, ImageScheduler, SlotScheduler

# The tokens for a built-in prompt and its response, by instruction tier and by whether the request has an image.
MIN_CONTEXT_LENGTHS = {
    ("basic", False): 1024,
    ("basic", True): 1024,
    ("advanced", False): 2048,
    ("advanced", True): 3072,
}


async def create_model(endpoint: Endpoint, options: ProviderOptions) -> "OpenAIModel":
    """Check that the server has the chat model, and find out what it can do."""
    client = HttpClient(endpoint, options.timeout)
    try:
        profile, needs_probes = await discover_profile(client, endpoint)
        model = OpenAIModel(endpoint, client, profile.with_capabilities(**options.capabilities), options)
        if needs_probes:
            await model.probe_capabilities()
    except BaseException:
        await client.aclose()
        raise
    return model


async def create_image_model(endpoint: Endpoint, options: ProviderOptions) -> "OpenAIModel":
    """Return a text-to-image model. It is not probed, because every request to it costs an image."""
    profile = profiles.build_generic_profile(endpoint.name)
    return OpenAIModel(endpoint, HttpClient(endpoint, options.timeout), profile, options)


class OpenAIModel:
    def __init__(
        self, endpoint: Endpoint, client: HttpClient, profile: ServerProfile, options: ProviderOptions
    ) -> None:
        self.endpoint, self.client, self._options = endpoint, client, options
        self.request_builder = RequestBuilder(endpoint, profile, options)
        self._scheduler: ImageScheduler | None = None
        if profile.slot_count:
            self._scheduler = SlotScheduler(profile.slot_count)
        elif profile.caches_prefixes:
            self._scheduler = FirstRequestScheduler()

    @property
    def model_id(self) -> str:
        return self.endpoint.model

    @property
    def profile(self) -> ServerProfile:
        return self.request_builder.profile

    @property
    def capabilities(self) -> ModelCapabilities:
        return self.profile.capabilities

    def build_request_body(self, request: ModelRequest) -> dict[str, Any]:
        return self.request_builder.build_body(request)

    def schedule_request(self, request: ModelRequest) -> AbstractAsyncContextManager[None]:
        """Enter this around `generate`, and around any other wait for permission to send, to use the prompt cache."""
        if request.images and self._scheduler:
            return self._scheduler.schedule(request.images[0].digest)
        return nullcontext()

    async def generate(self, request: ModelRequest) -> ModelResponse:
        self.check_requirements(bool(request.images))
        expects_p_yes = request.yes_no and self.capabilities.logprobs
        response = await self._request_completion(request)
        if expects_p_yes and response.p_yes is None:  # the server stopped giving logprobs during the run
            response = replace(response, p_yes=_parse_yes_no(response.text))
        if self.capabilities.stop_sequences and request.stop_sequences:
            response = _apply_stop_sequences(response, request)
        return response

    async def generate_image(self, request: ModelRequest) -> ModelResponse:
        try:
            return await request_image(self.client, self.endpoint, request, self._options.image_extra_body)
        except ServerError as error:
            raise classify_error(error, self.endpoint, self.profile) from None

    def check_requirements(self, needs_images: bool) -> None:
        """Raise `SetupError` if the model cannot serve a role. Ollama would drop an image, or cut a prompt."""
        profile = self.profile
        if needs_images and not self.capabilities.images:
            raise SetupError(f"{self.model_id} reads only text. {profile.vision_advice}")
        token_count = MIN_CONTEXT_LENGTHS[self.capabilities.instruction_tier, needs_images]
        if profile.context_length and profile.context_length < token_count:
            raise SetupError(
                f"{self.model_id} has a context of {profile.context_length:,} tokens, and this run needs at least "
                f"{token_count:,}. {profile.context_advice}"
            )

    async def probe_capabilities(self) -> None:
        """Turn off the capabilities that the server accepts but ignores, unless the user has set them."""
        probes = {"logprobs": probe_logprobs}
        if self.profile.server == profiles.GENERIC_SERVER:
            probes["json_schema"] = probe_json_schema
        for name, probe in probes.items():
            if name not in self._options.capabilities and await probe(self._request_completion) is False:
                self.request_builder.profile = self.profile.with_capabilities(**{name: False})

    async def aclose(self) -> None:
        await self.client.aclose()

    async def _request_completion(self, request: ModelRequest) -> ModelResponse:
        while True:
            body = self.build_request_body(request)
            try:
                completion = await self.client.post_json("/chat/completions", body, request.prompt_name)
                return self.parse_response(completion, body)
            except ServerError as error:
                if not self.request_builder.drop_rejected_field(error, body):
                    raise classify_error(error, self.endpoint, self.profile) from None

    def parse_response(self, completion: Any, body: Mapping[str, Any]) -> ModelResponse:
        response, profile = parse_completion(completion, body), self.profile
        if profile.truncates_prompts and profile.context_length and response.input_tokens >= profile.context_length:
            message = f"{profile.server} truncated the prompt to its context of {profile.context_length:,} tokens."
            return replace(response, error=f"{message} {profile.context_advice}")
        if response.truncated and (limit := self.request_builder.find_cost_cap_limit(body)):
            message = f"The response reached the limit of {limit:,} tokens that `max_cost` adds. Set `max_tokens`."
            return replace(response, error=message)
        return response


def _parse_yes_no(text: str) -> float | None:
    match = re.match(r"\W*(yes|no)\b", text.lower())
    return {"yes": 1.0, "no": 0.0}[match[1]] if match else None


def _apply_stop_sequences(response: ModelResponse, request: ModelRequest) -> ModelResponse:
    """Apply the stop sequences that were not sent: those past the server's limit, or all if the model may reason."""
    start = len(request.prefill) if response.text.startswith(request.prefill) else 0
    indexes = [index for stop in request.stop_sequences if (index := response.text.find(stop, start)) >= 0]
    return replace(response, text=response.text[: min(indexes)], truncated=False) if indexes else response
