"""HTTP through the `openai` package's public methods, with its failures as this package's exceptions."""

import json
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import httpx2
import openai

from cycleprompt.errors import RequestTimeoutError, TransientError, format_one_line
from cycleprompt.models.endpoints import Endpoint
from cycleprompt.providers.hosted.failures import ServerError
from cycleprompt.providers.hosted.timeouts import QueueAwareTimeout

CONNECT_TIMEOUT_SECONDS = 10
MAX_CONNECTIONS = 4096
PROMPT_NAME_HEADER = "X-Cycleprompt-Prompt"
_STANDARD_HEADERS = {"accept", "content-type", "user-agent"}


class HttpClient:
    """The connection to one endpoint. `sdk` is for the calls that have no method here."""

    def __init__(self, endpoint: Endpoint, timeout_seconds: float) -> None:
        self._endpoint = endpoint
        self._timeout = QueueAwareTimeout(timeout_seconds, str(endpoint))
        self._headers: dict[str, Any] = {} if endpoint.key else {"Authorization": openai.omit}
        connect_timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
        self._http = openai.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, max_keepalive_connections=MAX_CONNECTIONS),
            timeout=connect_timeout,
            follow_redirects=False,
            trust_env=not endpoint.is_loopback,  # a proxy cannot reach this machine's loopback interface
        )
        self.sdk = openai.AsyncOpenAI(
            api_key=endpoint.key or "none",  # with None, the SDK would read OPENAI_API_KEY
            base_url=endpoint.address,
            max_retries=0,  # the SDK would retry an empty account, and each call would back off alone
            timeout=connect_timeout,
            http_client=self._http,
        )
        if not (endpoint.provider == "openai" and endpoint.uses_default_url):
            self.sdk = _restrict_headers(self.sdk)

    async def post_json(self, path: str, body: Mapping[str, Any], prompt_name: str) -> Any:
        """Post to `path`, which is an absolute URL or is relative to the base URL."""
        options: openai.RequestOptions = {"headers": self._headers | {PROMPT_NAME_HEADER: quote(prompt_name)}}
        async with self.translate_errors():
            response = await self.sdk.post(
                self._resolve_url(path), cast_to=httpx2.Response, content=json.dumps(body).encode(), options=options
            )
        return _parse_json(response)

    async def get_json(self, path: str) -> Any:
        async with self.translate_errors():
            options: openai.RequestOptions = {"headers": self._headers}
            return _parse_json(await self.sdk.get(self._resolve_url(path), cast_to=httpx2.Response, options=options))

    async def download(self, url: str) -> bytes:
        """Fetch a file that the server left at `url`. The key is not sent."""
        async with self.translate_errors():
            return (await self._http.get(url)).raise_for_status().content

    async def aclose(self) -> None:
        await self.sdk.close()

    @asynccontextmanager
    async def translate_errors(self) -> AsyncIterator[None]:
        """Apply the timeout, and raise `ServerError` for an error status and `TransientError` for no response."""
        try:
            async with self._timeout.limit():
                yield
        except openai.APIStatusError as error:
            raise ServerError(error.status_code, error.body, error.response.headers) from None
        except TimeoutError:
            raise RequestTimeoutError(f"no response within {self._timeout.seconds:g} s", billed=True) from None
        except (openai.APIConnectionError, httpx2.HTTPError, ssl.SSLError) as error:
            cause = (isinstance(error, openai.APIConnectionError) and error.__cause__) or error
            is_refused = _is_connect_failure(cause)
            raise TransientError(format_one_line(cause, 120), billed=not is_refused, refused=is_refused) from None

    def _resolve_url(self, path: str) -> str:
        return f"{self._endpoint.address}{path}" if path.startswith("/") else path


def _restrict_headers(sdk: openai.AsyncOpenAI) -> openai.AsyncOpenAI:
    """Return a client without the headers that the SDK takes from OPENAI_* variables, which are for OpenAI alone."""
    names = {name.lower(): name for name in sdk.default_headers}
    headers: dict[str, Any] = {names[name]: openai.omit for name in names.keys() - _STANDARD_HEADERS}
    headers[names.get("authorization", "Authorization")] = f"Bearer {sdk.api_key}"
    return sdk.with_options(default_headers=headers)


def _is_connect_failure(error: BaseException) -> bool:
    """The SDK's transport also reports a dropped connection as `ConnectTimeout`, so this tests aiohttp's error."""
    causes = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
    return isinstance(error.__cause__, causes)


def _parse_json(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        raise TransientError("the response was not JSON; check that the base URL is that of the API") from None
