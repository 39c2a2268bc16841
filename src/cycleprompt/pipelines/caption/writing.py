"""The forward step: a first caption, a revision that follows a hint, and further sentences."""

from dataclasses import replace
from itertools import starmap

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.pipelines.caption.cleanup import extract_text
from cycleprompt.pipelines.caption.client import VisionClient
from cycleprompt.pipelines.caption.language import require_language
from cycleprompt.pipelines.caption.segmentation import is_complete_sentence, split_sentences
from cycleprompt.pipelines.caption.sensitive_traits import remove_sensitive_traits, requests_sensitive_traits
from cycleprompt.pipelines.context import RequestOptions

CONTINUATION_TOKENS = (44, 24)  # the length limit for each `index` of `caption_continue`
MAX_OPENING_TOKENS = 48
TAG_LABEL = "Keywords:"  # the prefill of `caption_small` for tags


async def write_caption(client: VisionClient, sample_index: int = 0, prompt_name: str | None = None) -> str:
    """`prompt_name` replaces the template that suits the model."""
    prompt_name = prompt_name or ("caption_small" if client.role.is_basic else "caption")
    options: RequestOptions = {"sample_index": sample_index, "max_tokens": client.spec.response_tokens}
    response = await client.generate(prompt_name, {}, **options)
    if client.spec.is_photograph and _is_unfinished_sentence(response):  # usually a list that repeats without end
        response = await client.generate(prompt_name, {"photograph": False}, **options)
    return _extract_compliant_caption(client, replace(response, text=response.text.removeprefix(TAG_LABEL)))


async def revise_caption(client: VisionClient, caption: str, hint: str) -> str:
    values = {"caption": caption, "hint": hint}
    response = await client.generate("caption_revise", values, max_tokens=client.spec.response_tokens)
    return _extract_compliant_caption(client, response)


async def write_opening(client: VisionClient) -> list[str]:
    """Return another first sentence, or none if the response is unusable."""
    values = {"style": "short", "photograph": False}
    try:
        text = extract_text(await client.generate("caption_small", values, max_tokens=MAX_OPENING_TOKENS))
        return split_sentences(_filter_text(client, text))[:1]
    except UnusableResponseError:
        return []


async def write_continuations(client: VisionClient, caption: str) -> list[str]:
    """Return sentences that continue `caption`. A model that reads the caption as its own seldom repeats it."""
    role = client.role
    if not role.capabilities.prefill or (role.is_basic and not client.spec.is_photograph):
        return []

    async def continue_caption(index: int, max_tokens: int) -> list[str]:
        try:
            response = await client.generate(
                "caption_continue", {"caption": caption, "index": index}, max_tokens=max_tokens
            )
            text = _filter_text(client, extract_text(response))
        except UnusableResponseError:
            return []
        return [sentence for sentence in split_sentences(text) if sentence not in caption]

    continuations = await gather(starmap(continue_caption, enumerate(CONTINUATION_TOKENS)))
    return [sentence for sentences in continuations for sentence in sentences]


def _is_unfinished_sentence(response: ModelResponse) -> bool:
    return response.truncated and not any(map(is_complete_sentence, split_sentences(response.text)))


def _extract_compliant_caption(client: VisionClient, response: ModelResponse) -> str:
    caption = _filter_text(client, client.spec.extract_caption(response))
    require_language(caption, client.spec.settings)
    return caption


def _filter_text(client: VisionClient, text: str) -> str:
    if not client.role.is_basic or requests_sensitive_traits(client.spec.settings.instruction):
        return text
    if filtered := remove_sensitive_traits(text, client.spec.user_text):
        return filtered
    raise UnusableResponseError("the caption stated nothing but a sensitive trait of a person")
