"""Loading that the code benchmarks share."""

from collections.abc import Sequence
from pathlib import Path

from cycleprompt.evaluation.benchmarks.base import Dataset, sample_entries
from cycleprompt.evaluation.problems import Problem
from cycleprompt.evaluation.scorers.hidden_tests import HiddenTestScorer
from cycleprompt.files import FilePath
from cycleprompt.pipelines.code.pipeline import CodePipeline
from cycleprompt.readers.base import SequenceReader
from cycleprompt.readers.tasks import CandidateReader
from cycleprompt.settings import Settings


def create_code_dataset(problems: Sequence[Problem], settings: Settings, candidates: FilePath | None) -> Dataset:
    problems = sample_entries(problems, settings.limit, settings.seed)
    items = [problem.item for problem in problems]
    if candidates:
        items = list(CandidateReader(SequenceReader(items), Path(candidates)))
    return Dataset(items, CodePipeline, HiddenTestScorer(problems))
