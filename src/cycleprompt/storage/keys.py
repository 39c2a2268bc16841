"""Canonical digests of calls, inputs and settings.

They hash JSON with explicit field names, and omit default values. Renaming a class, or adding a field, changes no key.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from cycleprompt.models.protocols import ModelRequest, SamplingOptions

_DEFAULT_REQUEST = ModelRequest("", "")


def compute_digest(value: Any) -> str:
    """Return the digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def compute_input_digest(source_digest: str, inputs: Mapping[str, Any]) -> str:
    """Identify an item by its source and by its other inputs to the pipeline."""
    return compute_digest({"source": source_digest, "inputs": inputs})


def compute_settings_digest(pipeline_name: str, values: Mapping[str, Any]) -> str:
    """Identify what the user chose for a job."""
    return compute_digest({"pipeline": pipeline_name, "settings": values})


def compute_request_digest(
    source_digest: str, model: str, address: str, sampling: SamplingOptions, request: ModelRequest
) -> str:
    """Identify a request. A call's key is this digest and the number of times that the item has made the request."""
    identity = {
        "source": source_digest,
        "model": model,
        "address": address,
        "temperature": sampling.temperature,
        "max_tokens": sampling.max_tokens,
        "seed": sampling.seed,
    }
    default_fields = _get_request_fields(_DEFAULT_REQUEST)
    fields = {name: value for name, value in _get_request_fields(request).items() if value != default_fields[name]}
    return compute_digest({name: value for name, value in identity.items() if value is not None} | {"request": fields})


def _get_request_fields(request: ModelRequest) -> dict[str, Any]:
    return {
        "prompt": request.prompt,
        "images": [image.digest for image in request.images],
        "sample_index": request.sample_index,
        "max_tokens": request.max_tokens,
        "prefill": request.prefill,
        "stop_sequences": request.stop_sequences,
        "yes_no": request.yes_no,
        "schema": request.schema,
        "max_image_tiles": request.max_image_tiles,
        "continuation": request.continuation,
    }
