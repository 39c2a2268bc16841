"""The user's settings that a provider applies to every request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cycleprompt.models.protocols import SamplingOptions


@dataclass(frozen=True)
class ProviderOptions:
    """Settings for a model. A provider ignores those that do not apply to it, and None selects its default.

    Attributes:
        timeout: Seconds to wait for one hosted call.
        max_cost_enabled: The run has a cost cap, so every hosted request needs a length limit.
        extra_body: Fields to add to the body of every hosted chat request.
        image_extra_body: The same for hosted image requests.
        capabilities: Fields of `ModelCapabilities` that override what is known about a hosted model.
        device: The torch device of a local model.
        dtype: The data type of a local model's weights.
        image_steps: The number of denoising steps of a local image model.
        image_guidance: The guidance scale of a local image model.
    """

    sampling: SamplingOptions = field(default_factory=SamplingOptions)
    timeout: float = 300.0
    max_cost_enabled: bool = False
    extra_body: Mapping[str, Any] = field(default_factory=dict, hash=False)
    device: str | None = None
    dtype: str | None = None
    image_steps: int | None = None
    image_guidance: float | None = None
    image_extra_body: Mapping[str, Any] = field(default_factory=dict, hash=False)
    capabilities: Mapping[str, Any] = field(default_factory=dict, hash=False)
