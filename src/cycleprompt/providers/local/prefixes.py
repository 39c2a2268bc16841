"""Computing and caching the prefixes that prompts share: images, or the first paragraph of a text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from cycleprompt.providers.local.language_model import LanguageModel
from cycleprompt.providers.local.prefill import Segment
from cycleprompt.providers.local.state import SequenceState
from cycleprompt.providers.local.vision import PreparedPrefix, VisionEncoder

TextKey = tuple[int, ...]


@dataclass(frozen=True)
class Prefix:
    """For `boundary`, see `PromptFormatter.split_after_last_special_token`."""

    state: SequenceState
    boundary: str = ""


class PrefixCache:
    def __init__(self, language_model: LanguageModel, max_bytes: int) -> None:
        self._language_model = language_model
        self._prefixes: LRUCache[Hashable, Prefix] = LRUCache(max_bytes, lambda prefix: prefix.state.total_bytes)

    def get_prefix(self, key: Hashable) -> Prefix | None:
        return self._prefixes.get(key)

    def clear(self) -> None:
        self._prefixes.clear()

    def compute_text_prefixes(self, keys: set[TextKey]) -> dict[TextKey, Prefix]:
        empty_state = self._language_model.empty_state
        prefixes = {key: self._prefixes[key] for key in keys if key in self._prefixes} | {(): Prefix(empty_state)}
        if segments := {key: Segment(list(key), empty_state) for key in keys - prefixes.keys()}:
            _, states = self._language_model.prefill(list(segments.values()))
            prefixes |= {key: self._store_prefix(key, Prefix(states[segment])) for key, segment in segments.items()}
        return prefixes

    def compute_image_prefixes(
        self, encoder: VisionEncoder, entries: Sequence[tuple[Hashable, PreparedPrefix]]
    ) -> list[Prefix]:
        features = encoder.encode_images([pixels for _, prepared in entries for pixels in prepared.pixels])
        segments = [
            Segment(
                prepared.token_ids,
                self._language_model.empty_state,
                images=[features[pixels.key] for pixels in prepared.pixels],
                positions=prepared.positions,
                bidirectional=prepared.bidirectional,
            )
            for _, prepared in entries
        ]
        _, states = self._language_model.prefill(segments)
        return [
            self._store_prefix(key, Prefix(states[segment], prepared.boundary))
            for (key, prepared), segment in zip(entries, segments, strict=True)
        ]

    def _store_prefix(self, key: Hashable, prefix: Prefix) -> Prefix:
        if prefix.state.total_bytes <= self._prefixes.maxsize:
            self._prefixes[key] = prefix
        return prefix
