"""Loading each model once, directly onto its device, with progress messages."""

import gc
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from huggingface_hub import constants, try_to_load_from_cache

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.models.options import ProviderOptions
from cycleprompt.providers.local import architectures, int8_kernels, quantization
from cycleprompt.providers.local.devices import select_device, select_float_type
from cycleprompt.settings.models import ALTERNATIVE_TEXT_MODEL, DEFAULT_TEXT_MODEL

T = TypeVar("T")

PROGRESS_INTERVAL_SECONDS = 5.0
MIN_QUANTIZED_PARAMETERS = 100_000_000  # a smaller model is no faster in 8 bits

logger = logging.getLogger(__name__)
_models: dict[tuple[Any, ...], Any] = {}
_lock = threading.Lock()


def get_shared_model(factory: Callable[[str, Any, str], T], name: str, options: ProviderOptions) -> T:
    """Return `factory(name, device, dtype_name)`, which is called once for each set of arguments."""
    device, dtype_name = select_device(options.device), options.dtype or "auto"
    key = (factory, name, device, dtype_name)
    with _lock:
        if key not in _models:
            with _log_progress(name, device), _explain_errors(name, device):
                _models[key] = factory(name, device, dtype_name)
        model: T = _models[key]
        return model


def unload_models() -> None:
    with _lock:
        _models.clear()
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained`, without contacting the hub if the model is on disk."""
    if _is_on_disk(name):
        with suppress(OSError, ValueError):
            return loader.from_pretrained(name, local_files_only=True, **options)
    return loader.from_pretrained(name, **options)


def load_weights(loader: Any, name: str, device: Any, dtype_name: str) -> Any:
    """By default, transformers would download compiled kernels from the hub, and replace layers with them."""
    dtype = select_float_type(dtype_name, device)
    return load_pretrained(loader, name, dtype=dtype, device_map=device, use_kernels=False)


def load_chat_weights(loader: Any, name: str, config: Any, device: Any, dtype_name: str) -> tuple[Any, int]:
    """Return the model, quantized if `dtype_name` selects that, and its original parameter count."""
    is_prequantized = getattr(config, "quantization_config", None) is not None
    can_quantize = device.type == "cpu" and not is_prequantized and architectures.supports_quantization(config)
    kernel = int8_kernels.select_kernel() if can_quantize and dtype_name in ("auto", "int8") else None
    if dtype_name == "int8" and not kernel:
        raise SetupError(
            f"`dtype` int8 is not available for local:{name} on {device}. It needs an x86 CPU with AVX2 and an "
            "unquantized model of a supported family. On a GPU, use a pre-quantized checkpoint."
        )
    if not kernel:
        model = load_weights(loader, name, device, dtype_name)
        return model, model.num_parameters()
    model = load_pretrained(loader, name, dtype="auto", use_kernels=False)  # memory-mapped: there is no float32 copy
    parameter_count = model.num_parameters()
    if dtype_name == "int8" or parameter_count >= MIN_QUANTIZED_PARAMETERS:
        quantization.quantize_model(model, kernel)
    return model.float(), parameter_count


def _is_on_disk(name: str) -> bool:
    """The weights are fetched last. Without this check, a tokenizer whose files are missing would load as empty."""

    def is_any_cached(*filenames: str) -> bool:
        return any(isinstance(try_to_load_from_cache(name, filename), str) for filename in filenames)

    return os.path.isdir(name) or (
        is_any_cached("model.safetensors", "model.safetensors.index.json")
        and is_any_cached("tokenizer_config.json", "preprocessor_config.json")
    )


@contextmanager
def _explain_errors(name: str, device: Any) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise SetupError(
            f"local:{name} does not fit in the memory of {device}. Use a smaller or pre-quantized checkpoint, "
            "or another `device`."
        ) from error
    except ImportError as error:
        raise SetupError(f"local:{name} needs a package that is not installed: {format_one_line(error)}") from error
    except (OSError, ValueError) as error:
        if f"local:{name}" == DEFAULT_TEXT_MODEL:
            raise SetupError(
                f"Cannot load the default model, local:{name} ({format_one_line(error, 140)}). Check the network, or "
                f"set `model` to {ALTERNATIVE_TEXT_MODEL} or to a hosted model such as openai:NAME."
            ) from error
        raise SetupError(
            f"Cannot load local:{name} ({format_one_line(error, 140)}). Check the name and the network, or set "
            "`model` to local:HUB_ID, local:DIRECTORY, openai:NAME, anthropic:NAME, gemini:NAME or ollama:NAME."
        ) from error


def _count_cached_bytes(name: str) -> int:
    total = 0
    for path in Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "blobs").glob("*"):
        with suppress(FileNotFoundError):  # renamed as its download finished
            total += path.stat().st_size
    return total


@contextmanager
def _log_progress(name: str, device: Any) -> Iterator[None]:
    finished, start_time = threading.Event(), time.monotonic()

    def log_periodically(previous_bytes: int) -> None:
        while not finished.wait(PROGRESS_INTERVAL_SECONDS):
            cached_bytes, seconds = _count_cached_bytes(name), time.monotonic() - start_time
            if cached_bytes > previous_bytes:
                logger.info("Downloading %s: %d MB after %d s", name, cached_bytes // 10**6, seconds)
            else:
                logger.info("Loading %s: %d s", name, seconds)
            previous_bytes = cached_bytes

    logger.info("Loading %s on %s", name, device)
    threading.Thread(target=log_periodically, args=(_count_cached_bytes(name),), daemon=True).start()
    try:
        yield
    finally:
        finished.set()
    logger.info("Loaded %s in %.1f s", name, time.monotonic() - start_time)
