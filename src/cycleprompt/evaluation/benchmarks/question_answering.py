"""Loading that the image question benchmarks share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.evaluation.benchmarks.base import Dataset, sample_entries
from cycleprompt.evaluation.metrics import AnswerMetric
from cycleprompt.evaluation.scorers.text_qa import TextQaScorer
from cycleprompt.evaluation.scores import Question
from cycleprompt.items import Item, Origin
from cycleprompt.pipelines.caption.pipeline import CaptionPipeline
from cycleprompt.settings import Settings

DEFAULT_IMAGE_COUNT = 200


@dataclass(frozen=True)
class QuestionLoader:
    """`read_questions` yields each question with the path of its image, relative to the data file's directory."""

    read_questions: Callable[[Path], Iterable[tuple[str, Question]]]
    metric: AnswerMetric
    note: str
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def __call__(self, path: Path, settings: Settings, da_score: bool = False) -> Dataset:
        questions = defaultdict(list)
        try:
            for image_name, question in self.read_questions(path):
                questions[image_name].append(question)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {format_one_line(error)}"
            raise SetupError(f"{path} is not in the benchmark's format ({cause}).") from error
        if not questions:
            raise SetupError(f"{path} holds no questions.")
        names = sample_entries(sorted(questions), settings.limit or DEFAULT_IMAGE_COUNT, settings.seed)
        items = create_image_items(path, {name: name for name in names})
        scorer = TextQaScorer([questions[name] for name in names], self.metric, da_score)
        return Dataset(items, CaptionPipeline, scorer, [self.note], self.published)


def create_image_items(data_path: Path, image_names: Mapping[str, str]) -> list[Item]:
    """`image_names` maps an item id to a path relative to the directory of `data_path`."""
    paths = {item_id: (data_path.parent / name).absolute() for item_id, name in image_names.items()}
    if missing := [path for path in paths.values() if not path.is_file()]:
        raise SetupError(f"{len(missing)} of the images that {data_path} names are missing, such as {missing[0]}.")
    return [Item(item_id, path, origin=Origin(path)) for item_id, path in paths.items()]
