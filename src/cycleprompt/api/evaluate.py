"""Comparing methods on a benchmark, and grading samples."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cycleprompt.api.common import CommonKeywords, observe_progress, parse_settings
from cycleprompt.evaluation.benchmarks.registry import BENCHMARK_OPTIONS
from cycleprompt.evaluation.comparison import DEFAULT_METHODS, Evaluation
from cycleprompt.evaluation.grading import Grades, grade_samples
from cycleprompt.evaluation.scorers.metric import Metric
from cycleprompt.execution.blocking import run_blocking
from cycleprompt.files import FilePath
from cycleprompt.pipelines.registry import CycleDefinition
from cycleprompt.settings.captions import CaptionKeywords, TilingKeywords
from cycleprompt.settings.code import CodeKeywords, SandboxKeywords
from cycleprompt.settings.loop import LoopKeywords
from cycleprompt.settings.models import ImageModelKeywords, ReaderKeywords


class EvaluateOptions(
    CommonKeywords,
    LoopKeywords,
    CaptionKeywords,
    TilingKeywords,
    ImageModelKeywords,
    CodeKeywords,
    SandboxKeywords,
    ReaderKeywords,
    total=False,
):
    """The keywords of `evaluate`.

    Attributes:
        methods: The methods to compare. `once` always runs, as the baseline.
        da_score: Add DA-Score to a benchmark of questions about images.
        candidates: A samples file to start from, for a code benchmark.
        cycle: For `custom`, anything that `run` takes as its cycle.
        metric: For `custom`, a built-in metric's name, or a function of `(output, reference)` that returns 0 to 1.
        field: For `custom`, the column of sources.
        reference_field: For `custom`, the column of references.
    """

    methods: Iterable[str]
    da_score: bool
    candidates: FilePath | None
    cycle: CycleDefinition | None
    metric: Metric | str | None
    field: str | None
    reference_field: str | None


async def aevaluate(benchmark: str, data: FilePath, **keywords: Unpack[EvaluateOptions]) -> list[dict[str, Any]]:
    """The async form of `evaluate`."""
    methods = keywords.pop("methods", DEFAULT_METHODS)
    options = {name: value for name, value in keywords.items() if name in BENCHMARK_OPTIONS}
    settings = parse_settings({name: value for name, value in keywords.items() if name not in options})
    evaluation = Evaluation(benchmark, Path(data).expanduser(), methods, settings, options)
    with observe_progress(keywords.get("progress", False)) as observer:
        return (await evaluation.run(observer)).rows


def evaluate(benchmark: str, data: FilePath, **keywords: Unpack[EvaluateOptions]) -> list[dict[str, Any]]:
    """Compare methods on humaneval, mbpp, vqav2, figureqa, chartqa or custom, and return the table's rows."""
    return run_blocking(aevaluate(benchmark, data, **keywords))


class GradeOptions(TypedDict, total=False):
    """The keywords of `grade`.

    Attributes:
        seconds: The timeout of each sample. The default is 3, or 20 for HumanEval+.
        workers: The number of concurrent sandboxes. The default is one for each core.
        unsafe_no_sandbox: Run the samples without isolation.
    """

    seconds: float | None
    workers: int | None
    unsafe_no_sandbox: bool


async def agrade(samples: FilePath, problems: FilePath, **keywords: Unpack[GradeOptions]) -> Grades:
    """The async form of `grade`."""
    return await grade_samples(Path(samples), Path(problems), **keywords)


def grade(samples: FilePath, problems: FilePath, **keywords: Unpack[GradeOptions]) -> Grades:
    """Run each sample's hidden tests in the sandbox, and return the pass counts, pass@k and every verdict."""
    return run_blocking(agrade(samples, problems, **keywords))
