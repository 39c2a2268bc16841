"""The entry points of the local provider. Importing this module does not import torch."""

import ctypes
import os
import platform
import sys

from cycleprompt.errors import require_extra
from cycleprompt.models.options import ProviderOptions
from cycleprompt.models.protocols import ImageModel, Model, ModelRequest, ModelResponse

# Parameter numbers of glibc's mallopt, with their values in bytes.
MALLOC_OPTIONS = {"M_TRIM_THRESHOLD": (-1, 1024 << 20), "M_TOP_PAD": (-2, 64 << 20), "M_MMAP_THRESHOLD": (-3, 32 << 20)}


def create_model(name: str, options: ProviderOptions) -> Model:
    """Load the chat model `name`, or reuse it if it is loaded. Blocks until it is ready."""
    with require_extra("local", f"local:{name}"):
        from cycleprompt.providers.local.chat import LocalModel

        return LocalModel(name, options)


def create_image_model(name: str, options: ProviderOptions) -> ImageModel:
    """Load the text-to-image model `name`, or reuse it if it is loaded. Blocks until it is ready."""
    with require_extra("local", f"local:{name}"):
        from cycleprompt.providers.local.diffusion import DiffusionModel

        return DiffusionModel(name, options)


async def measure(name: str, request: ModelRequest, options: ProviderOptions | None = None) -> ModelResponse:
    """Return BLIP-VQA's probabilities if `request.prompt_name` is "vqa", and otherwise an embedding, in `values`."""
    with require_extra("local", f"Measuring with {name}"):
        from cycleprompt.providers.local import embeddings
    return await embeddings.measure(name, request, options or ProviderOptions())


def unload_models() -> None:
    """Free the memory of every local model that no run is using. A later run loads its models again."""
    if loading := sys.modules.get("cycleprompt.providers.local.loading"):
        loading.unload_models()


def tune_process() -> None:
    """Apply process-wide settings that suit local models. The command calls this; the library never does."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("DIFFUSERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if platform.libc_ver()[0] == "glibc":
        # By default, glibc returns each batch's tensors to the kernel, and the next batch page-faults them in again.
        for parameter, value in MALLOC_OPTIONS.values():
            ctypes.CDLL(None).mallopt(parameter, value)
