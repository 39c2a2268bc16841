"""The cost of a call in US dollars. An unknown price is None, never 0."""

import math
from collections.abc import Sequence

from cycleprompt.errors import SetupError
from cycleprompt.models.endpoints import PROVIDERS, Endpoint
from cycleprompt.models.image_tokens import estimate_image_tokens
from cycleprompt.models.protocols import ModelRequest, ModelResponse
from cycleprompt.settings import Settings

BATCH_PRICE_FACTOR = 0.5
SERVICE_TIER_PRICE_FACTORS = {"flex": 0.5, "priority": 2.0}
CACHE_WRITE_PRICE_FACTOR = 1.25
TEMPLATE_TOKENS = 50  # for the chat template around a prompt
IMAGE_TOKEN_MARGIN = 1.5
MIN_RESERVED_IMAGE_TOKENS = 2500  # some models scale a small image up to a fixed size


class Pricing:
    """Prices from the `price` setting, or else from the `genai-prices` package.

    Args:
        prices: Entries of the form `MODEL=IN,OUT[,CACHED]` or `MODEL=EACH`.
        service_tier: The `service_tier` field of `extra_body`, which scales OpenAI's prices.
    """

    def __init__(self, prices: Sequence[str], service_tier: object = None) -> None:
        self._user_prices = dict(map(_parse_price, prices))
        self._tier_factor = SERVICE_TIER_PRICE_FACTORS.get(str(service_tier), 1.0)
        self._unlisted_endpoints: set[Endpoint] = set()

    def compute_cost(self, endpoint: Endpoint, response: ModelResponse, is_image: bool = False) -> float | None:
        amounts = self._user_prices.get(endpoint.model) or self._user_prices.get(endpoint.name) or []
        if is_image and len(amounts) == 1:
            return amounts[0]
        if not is_image and len(amounts) > 1:
            return _apply_token_prices(amounts, response)
        if response.billed_cost is not None:
            return response.billed_cost
        if endpoint.is_local or (endpoint.provider == "ollama" and not endpoint.is_ollama_cloud):
            return 0.0
        if is_image or not endpoint.uses_default_url or endpoint in self._unlisted_endpoints:
            return None
        return self._look_up_cost(endpoint, response)

    def is_free(self, endpoint: Endpoint) -> bool:
        return self.compute_cost(endpoint, ModelResponse(input_tokens=1, output_tokens=1)) == 0

    def compute_max_cost(
        self, endpoint: Endpoint, request: ModelRequest, max_tokens: int, is_image: bool = False
    ) -> float | None:
        """Return an upper bound on the cost of `request`, whose response has at most `max_tokens` tokens.

        It counts one token for each byte of text, and prices all input as written to the provider's cache.
        """
        if not (endpoint.address or self._user_prices):
            return self.compute_cost(endpoint, ModelResponse(), is_image)
        text = f"{request.prompt}{request.prefill}{request.schema or ''}"
        input_tokens = len(text.encode(errors="replace")) + TEMPLATE_TOKENS
        for image in request.images:
            image_tokens = IMAGE_TOKEN_MARGIN * estimate_image_tokens(endpoint.name, *image.open().size)
            input_tokens += max(MIN_RESERVED_IMAGE_TOKENS, math.ceil(image_tokens))
        usage = ModelResponse(input_tokens=input_tokens, cache_write_tokens=input_tokens, output_tokens=max_tokens)
        return self.compute_cost(endpoint, usage, is_image)

    def _look_up_cost(self, endpoint: Endpoint, response: ModelResponse) -> float | None:
        price_id = PROVIDERS[endpoint.provider].price_id
        if not price_id:
            return None
        import genai_prices

        cached_tokens, written_tokens = _get_cache_token_counts(response)
        usage = genai_prices.Usage(
            input_tokens=response.input_tokens,
            cache_read_tokens=cached_tokens,
            cache_write_tokens=written_tokens,
            output_tokens=response.output_tokens,
        )
        try:
            cost = float(genai_prices.calc_price(usage, endpoint.name, provider_id=price_id).total_price)
        except LookupError:
            self._unlisted_endpoints.add(endpoint)
            return None
        return cost * self._tier_factor if endpoint.provider == "openai" else cost


def create_pricing(settings: Settings) -> Pricing:
    return Pricing(settings.price, (settings.extra_body or {}).get("service_tier"))


def _get_cache_token_counts(response: ModelResponse) -> tuple[int, int]:
    """Return the tokens read from and written to the cache, limited so that their sum is at most `input_tokens`."""
    cached_tokens = min(response.cached_tokens, response.input_tokens)
    return cached_tokens, min(response.cache_write_tokens, response.input_tokens - cached_tokens)


def _apply_token_prices(amounts: Sequence[float], response: ModelResponse) -> float:
    input_price, output_price, cached_price = (*amounts, amounts[0])[:3]
    cached_tokens, written_tokens = _get_cache_token_counts(response)
    uncached_tokens = response.input_tokens - cached_tokens - written_tokens
    input_cost = input_price * (uncached_tokens + CACHE_WRITE_PRICE_FACTOR * written_tokens)
    return (input_cost + cached_price * cached_tokens + output_price * response.output_tokens) / 1e6


def _parse_price(entry: str) -> tuple[str, list[float]]:
    model, _, text = entry.rpartition("=")
    try:
        amounts = [float(amount) for amount in text.split(",")]
    except ValueError:
        amounts = []
    if not model or not 1 <= len(amounts) <= 3 or not all(0 <= amount < math.inf for amount in amounts):
        raise SetupError(
            f"`price` {entry}: write MODEL=IN,OUT or MODEL=IN,OUT,CACHED (dollars per million tokens), "
            "or MODEL=EACH (dollars per image)."
        )
    return model.strip(), amounts
