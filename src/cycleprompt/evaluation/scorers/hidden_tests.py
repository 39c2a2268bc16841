"""Scoring of code with a benchmark's hidden tests, in the sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cycleprompt.concurrency import gather
from cycleprompt.evaluation.problems import Problem
from cycleprompt.evaluation.rows import build_method_rows
from cycleprompt.evaluation.scorers.base import Scorer, ScoringContext, ScoringPipeline, ScoringResult
from cycleprompt.evaluation.scores import ItemScores, Question, ScoredAnswer, collect_outputs
from cycleprompt.items import Item
from cycleprompt.pipelines.base import PipelineOutput, Requirements
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.settings import Settings

JOB_NAME = "tests"


class HiddenTestPipeline(ScoringPipeline[list[str]]):
    """Returns the error of each output, which is empty if it passes."""

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        return {}

    def get_requirements(self) -> Requirements:
        return Requirements((), sandbox=True)

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[list[str]]:
        problem = Problem(item, *item.attributes["problem"])
        programs = map(problem.build_solution_program, item.attributes["outputs"])
        runs = await gather(context.sandbox.run(program, problem.timeout) for program in programs)
        return PipelineOutput([run.error for run in runs])


@dataclass(frozen=True)
class HiddenTestScorer(Scorer):
    problems: Sequence[Problem]

    def create_pipelines(self, settings: Settings) -> Mapping[str, ScoringPipeline[Any]]:
        return {JOB_NAME: HiddenTestPipeline(settings)}

    async def score_results(self, context: ScoringContext) -> ScoringResult:
        outputs = collect_outputs(context.results)
        attributes = [
            {"outputs": solutions, "problem": [problem.prompt, problem.tests, problem.timeout]}
            for problem, solutions in zip(self.problems, outputs, strict=True)
        ]
        item_scores = []
        all_errors = await context.require_outputs(JOB_NAME, attributes)
        for item, solutions, errors in zip(context.items, outputs, all_errors, strict=True):
            answers = [[ScoredAnswer(error, 0.0) if error else ScoredAnswer("passed", 1.0)] for error in errors]
            by_output = dict(zip(solutions, answers, strict=True))
            item_scores.append(ItemScores(item.id, [Question("Passes the tests")], by_output))
        return ScoringResult(build_method_rows(context.results, item_scores), item_scores)
