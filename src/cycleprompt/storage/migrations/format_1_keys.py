"""The digests of format 1, which hashed values that it did not store. Lookups try them beside the present ones."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from cycleprompt.models.protocols import ModelRequest, SamplingOptions


def compute_format_1_input_digest(job_digest: str, source_digest: str, inputs: Mapping[str, Any]) -> str:
    return _hash_text(json.dumps([job_digest, source_digest, inputs]))


def compute_format_1_request_digest(
    source_digest: str, model: str, address: str, sampling: SamplingOptions, request: ModelRequest
) -> str:
    """Reproduce the `repr` of format 1's classes. Its keys for hosted models omitted the decoding options."""
    if address:
        request_text = repr((request.prompt_name, request.prompt, request.sample_index))
    else:
        request_text = (
            f"Request(step={request.prompt_name!r}, prompt={request.prompt!r}, image=None, "
            f"sample={request.sample_index}, max_tokens={request.max_tokens}, begin={request.prefill!r}, "
            f"until={request.stop_sequences!r}, yes_no={request.yes_no}, schema={request.schema!r})"
        )
    sampling_text = (
        f"Sampling(temperature={sampling.temperature}, max_tokens={sampling.max_tokens}, seed={sampling.seed})"
    )
    images = " ".join(image.digest for image in request.images) or None
    return _hash_text(f"({source_digest!r}, {model!r}, {address!r}, {sampling_text}, {request_text}, {images!r})")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
