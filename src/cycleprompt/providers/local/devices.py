"""Choosing a device and a data type, and sizing batches and caches from free memory."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from cycleprompt.errors import SetupError, format_one_line

FLOAT_TYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DTYPE_NAMES = ("auto", "int8", *FLOAT_TYPES)
CPU_WORKING_BYTES = 3 * 2**30  # for a small model, larger batches than fit in this are no faster


@dataclass(frozen=True)
class Limits:
    """Limits for one model.

    Attributes:
        decode_bytes: The cache of the responses in progress.
        prefix_bytes: The cache of shared prefixes.
        feature_bytes: The cache of the vision encoder's outputs.
        decode_rows: The responses in progress.
        prefill_tokens: The prompt tokens in one forward pass.
        encoder_bytes: The pixel values in one pass of the vision encoder, which takes at least one tile.
        prefetched_images: The images that are preprocessed ahead of the encoder.
        overhead_tokens: The fixed cost of a decode pass, as the number of tokens that would cost the same.
        block_tokens: Responses whose lengths round up to the same multiple of this share an attention call.
    """

    decode_bytes: int
    prefix_bytes: int
    feature_bytes: int
    decode_rows: int
    prefill_tokens: int
    encoder_bytes: int
    prefetched_images: int
    overhead_tokens: int
    block_tokens: int


def select_device(name: str | None) -> Any:
    if name in (None, "auto"):
        available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        name = next(device for device, is_available in available.items() if is_available)
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SetupError(
            f"`device` {name!r} cannot be used ({format_one_line(error, 100)}). Use cpu, cuda, cuda:INDEX or mps."
        ) from error
    return probe.device


def select_float_type(name: str | None, device: Any) -> Any:
    """Return the type called `name`, or the fastest floating-point type on `device` if `name` is not one."""
    if name not in (None, *DTYPE_NAMES):
        raise SetupError(f"`dtype` must be one of {', '.join(DTYPE_NAMES)}, not {name!r}.")
    if name in FLOAT_TYPES:
        return FLOAT_TYPES[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    features = torch.cpu.get_capabilities()
    has_bfloat16 = features.get("avx512_bf16") or features.get("amx_bf16")
    return torch.bfloat16 if has_bfloat16 else torch.float32  # emulated bfloat16 is several times slower


def get_free_bytes(device: Any) -> int:
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        allowed = torch.cuda.get_per_process_memory_fraction(device) * torch.cuda.mem_get_info(device)[1]
        return int(min(torch.cuda.mem_get_info(device)[0] + unused, allowed - torch.cuda.memory_allocated(device)))
    free_bytes = int(psutil.virtual_memory().available)
    if device.type == "mps":
        return min(free_bytes, int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()))
    with suppress(OSError, ValueError):  # not in a container, or its limit is "max"
        container_limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free_bytes = min(free_bytes, container_limit - psutil.Process().memory_info().rss)
    return free_bytes


def compute_limits(device: Any, parameter_count: int) -> Limits:
    """Divide the memory that is free once the weights are loaded. What is not assigned is left for activations."""
    free_bytes = max(get_free_bytes(device), 2**28)
    if device.type == "cpu":
        # Small passes keep activations in the processor's cache, and padding costs as much as real tokens.
        usable = int(min(0.6 * free_bytes, CPU_WORKING_BYTES + parameter_count))
        return Limits(
            decode_bytes=usable * 2 // 3,
            prefix_bytes=usable // 4,
            feature_bytes=usable // 32,
            decode_rows=128,
            prefill_tokens=768,
            encoder_bytes=1,
            prefetched_images=2,
            overhead_tokens=16,
            block_tokens=128,
        )
    return Limits(
        decode_bytes=free_bytes // 4,
        prefix_bytes=min(free_bytes // 4, 24 * 2**30),
        feature_bytes=min(free_bytes // 20, 2 * 2**30),
        decode_rows=256,
        prefill_tokens=min(max(free_bytes >> 20, 1024), 16384),
        encoder_bytes=min(free_bytes // 100, 2**28),
        prefetched_images=32,
        overhead_tokens=128,
        block_tokens=512,
    )
