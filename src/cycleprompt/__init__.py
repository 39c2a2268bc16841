"""Better captions and code from the same model: map the output back to its source, compare, refine."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so that importing the package is fast.
_NAMES_BY_MODULE = {
    "api.caption": "caption acaption",
    "api.check": "check acheck",
    "api.code": "code acode",
    "api.custom": "run arun",
    "api.evaluate": "evaluate aevaluate grade agrade",
    "api.imagine": "imagine aimagine",
    "api.load": "load",
    "api.score": "score ascore",
    "api.stream": "stream astream",
    "config": "read_config",
    "errors": "CyclePromptError ItemError RunStoppedError SetupError TransientError UnusableResponseError",
    "execution.progress": "JobProgress",
    "images": "EncodedImage",
    "items": "Item Origin",
    "loop": "Verdict",
    "models.capabilities": "ModelCapabilities",
    "models.protocols": "ImageModel Model ModelRequest ModelResponse",
    "pipelines.base": "Pipeline PipelineOutput",
    "pipelines.context": "PipelineContext",
    "pipelines.custom.functions": "Functions",
    "providers.local.provider": "unload_models",
    "readers.base": "Reader",
    "results": "Result Results StepRecord Usage",
    "review.report": "write_report",
    "review.server": "serve_review",
    "writers.base": "Writer",
    "writers.export": "export",
}

__all__ = [
    "CyclePromptError",
    "EncodedImage",
    "Functions",
    "ImageModel",
    "Item",
    "ItemError",
    "JobProgress",
    "Model",
    "ModelCapabilities",
    "ModelRequest",
    "ModelResponse",
    "Origin",
    "Pipeline",
    "PipelineContext",
    "PipelineOutput",
    "Reader",
    "Result",
    "Results",
    "RunStoppedError",
    "SetupError",
    "StepRecord",
    "TransientError",
    "UnusableResponseError",
    "Usage",
    "Verdict",
    "Writer",
    "__version__",
    "acaption",
    "acheck",
    "acode",
    "aevaluate",
    "agrade",
    "aimagine",
    "arun",
    "ascore",
    "astream",
    "caption",
    "check",
    "code",
    "evaluate",
    "export",
    "grade",
    "imagine",
    "load",
    "read_config",
    "run",
    "score",
    "serve_review",
    "stream",
    "unload_models",
    "write_report",
]
__version__ = "0.2.0"

if TYPE_CHECKING:
    from cycleprompt.api.caption import acaption, caption
    from cycleprompt.api.check import acheck, check
    from cycleprompt.api.code import acode, code
    from cycleprompt.api.custom import arun, run
    from cycleprompt.api.evaluate import aevaluate, agrade, evaluate, grade
    from cycleprompt.api.imagine import aimagine, imagine
    from cycleprompt.api.load import load
    from cycleprompt.api.score import ascore, score
    from cycleprompt.api.stream import astream, stream
    from cycleprompt.config import read_config
    from cycleprompt.errors import (
        CyclePromptError,
        ItemError,
        RunStoppedError,
        SetupError,
        TransientError,
        UnusableResponseError,
    )
    from cycleprompt.execution.progress import JobProgress
    from cycleprompt.images import EncodedImage
    from cycleprompt.items import Item, Origin
    from cycleprompt.loop import Verdict
    from cycleprompt.models.capabilities import ModelCapabilities
    from cycleprompt.models.protocols import ImageModel, Model, ModelRequest, ModelResponse
    from cycleprompt.pipelines.base import Pipeline, PipelineOutput
    from cycleprompt.pipelines.context import PipelineContext
    from cycleprompt.pipelines.custom.functions import Functions
    from cycleprompt.providers.local.provider import unload_models
    from cycleprompt.readers.base import Reader
    from cycleprompt.results import Result, Results, StepRecord, Usage
    from cycleprompt.review.report import write_report
    from cycleprompt.review.server import serve_review
    from cycleprompt.writers.base import Writer
    from cycleprompt.writers.export import export
else:  # hidden from type checkers, so that they reject an unknown name

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return vars(import_module(f"cycleprompt.{module}"))[name]
        raise AttributeError(f"module 'cycleprompt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
