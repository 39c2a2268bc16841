"""DA-Score: a caption is split into yes/no questions, which a VQA model answers from the image."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean

from pydantic import BaseModel

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError
from cycleprompt.evaluation import statistics
from cycleprompt.evaluation.rows import BASELINE_METHOD, Row, summarize_usage
from cycleprompt.evaluation.scorers.base import ScoringContext, ScoringPipeline
from cycleprompt.images import EncodedImage
from cycleprompt.items import Item
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.parsing.structured import build_schema, parse_json_response
from cycleprompt.pipelines.base import PipelineOutput
from cycleprompt.pipelines.caption.segmentation import split_sentences
from cycleprompt.pipelines.context import PipelineContext, RoleClient

JOB_NAME = "da-score"
BASELINE_ROW = "da-baseline"
VQA_MODEL = "Salesforce/blip-vqa-base"  # it reads English only
_AUXILIARY_VERBS = frozenset({"is", "are", "does", "do", "has", "have", "can"})
_IGNORED_WORDS = _AUXILIARY_VERBS | {"there", "a", "an", "the"}


class _QuestionList(BaseModel):
    questions: list[str]


class DaScorePipeline(ScoringPipeline[list[list[float]]]):
    """Returns `[p, n]` for each caption, and last for the benchmark's own questions."""

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        return {"reader": sum(len(split_sentences(text)) for text in item.attributes["outputs"]) if item else 1}

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[list[list[float]]]:
        image, reader = await context.load_image(item), context.roles["reader"]
        question_lists = await gather(write_questions(reader, caption) for caption in item.attributes["outputs"])
        scores = await _measure_questions(context, image, [*question_lists, item.attributes.get("questions", [])])
        return PipelineOutput(scores, details={"questions": question_lists})


async def write_questions(reader: RoleClient, caption: str) -> list[str]:
    """Return one yes/no question for each assertion in `caption`."""
    sentences = split_sentences(caption)
    if reader.is_basic or not sentences:  # a basic model cannot split a caption, so a sentence is one assertion
        return await gather(_rephrase_as_question(reader, sentence) for sentence in sentences)
    questions: list[str] = []
    with suppress(UnusableResponseError):
        schema = build_schema(_QuestionList)
        response = await reader.generate("da_split", {"caption": caption}, max_tokens=1024, schema=schema)
        questions = parse_json_response(response.require_complete_text("list"), _QuestionList, "list").questions
    return [question for question in questions if question.strip()] or [*map(_format_template_question, sentences)]


async def _rephrase_as_question(reader: RoleClient, sentence: str) -> str:
    """Use the reader's question only if it is a yes/no question with the content words of `sentence`."""
    response = await reader.generate("da_question", {"sentence": sentence}, max_tokens=64, stop_sequences=("\n",))
    question = response.text.strip()
    is_yes_no = question.lower().partition(" ")[0] in _AUXILIARY_VERBS
    if is_yes_no and _get_content_words(question) == _get_content_words(sentence):
        return question
    return _format_template_question(sentence)


def _get_content_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if word not in _IGNORED_WORDS}


def _format_template_question(sentence: str) -> str:
    return f"Does the image show that {sentence[0].lower()}{sentence[1:].rstrip('.')}?"


async def _measure_questions(
    context: PipelineContext, image: EncodedImage, question_lists: Sequence[Sequence[str]]
) -> list[list[float]]:
    """Return the mean of P(yes) and of P(yes) - P(no) for each list. An empty list scores 0."""
    question_lists = [[" ".join(question.split()) for question in questions] for questions in question_lists]
    distinct = list(dict.fromkeys(question for questions in question_lists for question in questions))
    values = await context.measurer.measure(VQA_MODEL, ModelRequest("vqa", "\n".join(distinct), (image,)))
    p_yes, p_no = (dict(zip(distinct, values[start::2], strict=False)) for start in (0, 1))
    return [
        [fmean([p_yes[text] for text in texts] or [0]), fmean([p_yes[text] - p_no[text] for text in texts] or [0])]
        for texts in question_lists
    ]


async def add_da_scores(rows: Sequence[Row], context: ScoringContext, question_texts: list[list[str]]) -> list[Row]:
    """Return `rows` with the DA-Score of each method, and with `BASELINE_ROW`."""
    attributes = [
        {"questions": texts, "outputs": [result.output or "" for result in item_results]}
        for texts, *item_results in zip(question_texts, *context.results.values(), strict=True)
    ]
    scores = await context.require_outputs(JOB_NAME, attributes)
    baseline_row = {"method": BASELINE_ROW, "accuracy": None, "n": rows[0]["n"], **summarize_usage([])}
    rows_by_name = {row["method"]: dict(row) for row in (*rows, baseline_row)}
    names = [*context.results, BASELINE_ROW]
    for key_index, key in enumerate(("da_p", "da_n")):
        groups = {name: [[item[index][key_index]] for item in scores] for index, name in enumerate(names)}
        for name, values in groups.items():
            row = rows_by_name[name]
            row |= {key: statistics.compute_mean(values), f"{key}_interval": statistics.compute_interval(values)}
            if name not in (BASELINE_METHOD, BASELINE_ROW):
                differences = statistics.compute_differences(values, groups[BASELINE_METHOD])
                row[f"{key}_difference_interval"] = statistics.compute_interval(differences)
    return list(rows_by_name.values())
