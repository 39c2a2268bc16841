"""Text QA: a reader answers the benchmark's questions from a caption alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.evaluation.metrics import AnswerMetric
from cycleprompt.evaluation.rows import build_method_rows, build_row
from cycleprompt.evaluation.scorers import da_score
from cycleprompt.evaluation.scorers.base import Scorer, ScoringContext, ScoringPipeline, ScoringResult
from cycleprompt.evaluation.scores import ItemScores, Question, ScoredAnswer, collect_outputs
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item
from cycleprompt.pipelines.base import PipelineOutput
from cycleprompt.pipelines.caption.pipeline import load_views
from cycleprompt.pipelines.context import PipelineContext, RoleClient
from cycleprompt.settings import Settings

IMAGE_JOB = "image"
READER_JOB = "reader"
NO_CAPTION = ""
MAX_ANSWER_TOKENS = 12


class ImageQaPipeline(ScoringPipeline[list[str]]):
    """Answers each question from the image."""

    source_type = "image"

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        return {"forward": len(item.attributes["questions"]) if item else 1}

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[list[str]]:
        _, views = await load_views(item, context)
        images = views.get_images(context.forward.capabilities)
        answers = await _answer_questions(context.forward, "qa_image", item, {}, *images, max_tiles=views.max_tiles)
        return PipelineOutput(answers)


class CaptionQaPipeline(ScoringPipeline[list[list[str]]]):
    """Answers each question from each caption."""

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        return {"reader": len(item.attributes["questions"]) * len(item.attributes["outputs"]) if item else 1}

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[list[list[str]]]:
        reader, captions = context.roles["reader"], item.attributes["outputs"]
        answers = await gather(_answer_questions(reader, "qa_text", item, {"caption": text}) for text in captions)
        return PipelineOutput(answers)


async def _answer_questions(
    client: RoleClient,
    prompt_name: str,
    item: Item,
    values: Mapping[str, Any],
    *images: EncodedImage,
    max_tiles: int = 1,
) -> list[str]:
    async def answer_question(question: str) -> str:
        all_values = {**values, "question": question, "small": client.is_basic}
        try:
            response = await client.generate(
                prompt_name,
                all_values,
                *images,
                max_tokens=MAX_ANSWER_TOKENS,
                stop_sequences=("\n",),
                max_image_tiles=max_tiles,
            )
        except UnusableResponseError:  # a refusal is a wrong answer
            return ""
        return response.text

    return await gather(map(answer_question, item.attributes["questions"]))


@dataclass(frozen=True)
class TextQaScorer(Scorer):
    """Adds the rows `no-caption` and `image`, the lower and upper references for the methods."""

    questions: Sequence[Sequence[Question]]
    metric: AnswerMetric
    with_da_score: bool = False

    def create_pipelines(self, settings: Settings) -> Mapping[str, ScoringPipeline[Any]]:
        pipelines: dict[str, ScoringPipeline[Any]] = {
            IMAGE_JOB: ImageQaPipeline(settings),
            READER_JOB: CaptionQaPipeline(settings),
        }
        if self.with_da_score:
            pipelines[da_score.JOB_NAME] = da_score.DaScorePipeline(settings)
        return pipelines

    async def score_results(self, context: ScoringContext) -> ScoringResult:
        question_texts = [[question.text for question in questions] for questions in self.questions]
        image_results = await context.collect_results(IMAGE_JOB, [{"questions": texts} for texts in question_texts])
        image_scores = [
            [answer.score for answer in self._score_answers(questions, result.output or [""] * len(questions))]
            for questions, result in zip(self.questions, image_results, strict=True)
        ]
        item_scores = await self._score_captions(context, question_texts)
        rows = [
            build_row("no-caption", [scores.get_scores(NO_CAPTION) for scores in item_scores], item_scores),
            *build_method_rows(context.results, item_scores),
            build_row("image", image_scores, item_scores, image_results),
        ]
        if self.with_da_score:
            rows = await da_score.add_da_scores(rows, context, question_texts)
        return ScoringResult(rows, item_scores)

    async def _score_captions(self, context: ScoringContext, question_texts: list[list[str]]) -> list[ItemScores]:
        outputs = [[NO_CAPTION, *captions] for captions in collect_outputs(context.results)]
        attributes = [
            {"questions": texts, "outputs": captions} for texts, captions in zip(question_texts, outputs, strict=True)
        ]
        all_answers = await context.require_outputs(READER_JOB, attributes)
        item_scores = []
        for item, questions, captions, answers in zip(context.items, self.questions, outputs, all_answers, strict=True):
            scored = [self._score_answers(questions, texts) for texts in answers]
            item_scores.append(ItemScores(item.id, questions, dict(zip(captions, scored, strict=True))))
        return item_scores

    def _score_answers(self, questions: Sequence[Question], answers: Sequence[str]) -> list[ScoredAnswer]:
        return [
            ScoredAnswer(answer, self.metric(answer, question.references))
            for question, answer in zip(questions, answers, strict=True)
        ]
