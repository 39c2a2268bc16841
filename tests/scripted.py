"""A deterministic OpenAI-compatible server on loopback, for protocol tests and overhead benchmarks."""

import asyncio
import base64
import inspect
import io
import math
import sys
import threading
from dataclasses import dataclass
from functools import cached_property, partial

from aiohttp import web
from PIL import Image

from cycleprompt.images import EncodedImage
from responses import compute_checksum, get_default_response, select_response


@dataclass
class ReceivedRequest:
    prompt_name: str
    body: dict
    headers: dict
    transport: asyncio.Transport | None = None

    @property
    def parts(self):
        content = self.body["messages"][0]["content"] if "messages" in self.body else self.body["prompt"]
        return [{"text": content}] if isinstance(content, str) else content

    @cached_property
    def prompt(self):
        return "".join(part.get("text", "") for part in self.parts)

    @cached_property
    def images(self):
        urls = [part["image_url"]["url"] for part in self.parts if "image_url" in part]
        return tuple(EncodedImage(base64.b64decode(url.partition(",")[2])) for url in urls)


def build_completion(content, finish_reason="stop", **message_fields):
    choice = {"message": {"role": "assistant", "content": content, **message_fields}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def build_logprobs_completion(probabilities):
    """Return a completion of one token, with these probabilities by token."""
    alternatives = [{"token": token, "logprob": math.log(value)} for token, value in probabilities.items()]
    completion = build_completion(alternatives[0]["token"], "length")
    completion["choices"][0]["logprobs"] = {"content": [alternatives[0] | {"top_logprobs": alternatives}]}
    return completion


def answer_probe(request):
    """Answer as a server that honours logprobs and schemas."""
    return build_logprobs_completion({"Yes": 0.9}) if "logprobs" in request.body else build_completion('{"a": "b"}')


def build_error(status, code="", message="no", **headers):
    return web.json_response({"error": {"code": code, "message": message}}, status=status, headers=headers)


def drop_connection(request):
    request.transport.abort()
    return web.Response()


class ScriptedServer:
    """`responder(request)` returns text, a whole JSON body, a `web.Response`, or None for the default response.

    Attributes:
        requests: The requests for completions and images, without the client's capability probes.
        probes: Those probes. `probe_responder` answers them.
        metadata: JSON bodies or functions by path, such as `/v1/models`. Any other path is not found.
    """

    def __init__(self, responder=None, delay=0.0, records_requests=True):
        self.responder, self.delay, self.records_requests = responder, delay, records_requests
        self.requests, self.probes, self.metadata = [], [], {}
        self.probe_responder = answer_probe
        self.in_flight = self.max_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def get_routes(self):
        return [web.post(path, self._handle_request) for path in ("/v1/chat/completions", "/v1/images/generations")]

    @property
    def options(self):
        return {"model": "openai:scripted", "base_url": self.url}

    @property
    def flags(self):
        return ["--model", "openai:scripted", "--base-url", self.url]

    @property
    def prompt_names(self):
        return [request.prompt_name for request in self.requests]

    def set_responses(self, **responses):
        """Set, by prompt name, a response, a function of the request, or a list whose last element repeats."""
        self.responder = partial(select_response, responses)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def respond(self, request):
        if request.prompt_name == "preflight":
            self.probes.append(request)
            return self.probe_responder(request)
        if self.records_requests:
            self.requests.append(request)
        await asyncio.sleep(self.delay)
        response = self.responder(request) if self.responder else None
        if inspect.isawaitable(response):
            response = await response
        if response is None:
            response = get_default_response(request) if "messages" in request.body else build_image(request)
        return build_completion(response) if isinstance(response, str) else response

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.add_routes([*self.get_routes(), web.route("*", "/{path:.*}", self._handle_metadata)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle_metadata(self, http_request):
        response = self.metadata.get(http_request.path, web.HTTPNotFound)
        response = response() if callable(response) else response
        if isinstance(response, web.HTTPException):
            raise response
        return web.json_response(response) if isinstance(response, dict) else response

    async def _handle_request(self, http_request):
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            prompt_name, body = http_request.headers.get("X-Cycleprompt-Prompt", ""), await http_request.json()
            request = ReceivedRequest(prompt_name, body, dict(http_request.headers), http_request.transport)
            response = await self.respond(request)
        finally:
            self.in_flight -= 1
        return web.json_response(response) if isinstance(response, dict) else response


def build_image(request):
    checksum, buffer = compute_checksum(request), io.BytesIO()
    Image.new("RGB", (1024, 1024), (checksum % 100, checksum % 97, 255)).save(buffer, "PNG")
    return {"data": [{"b64_json": base64.b64encode(buffer.getvalue()).decode()}]}


if __name__ == "__main__":  # serves with the given delay until standard input closes
    print(ScriptedServer(delay=float(sys.argv[1]), records_requests=False).url, flush=True)
    sys.stdin.read()
