"""The `code` pipeline: sample or take solutions, run what evidence there is, refine, and choose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cycleprompt.errors import ItemError, SetupError, UnusableResponseError
from cycleprompt.items import Item
from cycleprompt.loop import Step
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.python import strip_documentation
from cycleprompt.pipelines import methods
from cycleprompt.pipelines.base import Pipeline, PipelineOutput, Requirements
from cycleprompt.pipelines.code.assertions import collect_assertions
from cycleprompt.pipelines.code.cycle import CodeCycle
from cycleprompt.pipelines.code.environment import ExecutionEnvironment, Workspace
from cycleprompt.pipelines.code.evidence import Evidence, select_best
from cycleprompt.pipelines.code.extraction import extract_module
from cycleprompt.pipelines.code.generation import (
    TEST_RESPONSE_COUNT,
    find_interface,
    request_assertions,
    sample_solutions,
)
from cycleprompt.pipelines.code.task import Task, parse_task
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.results import Result
from cycleprompt.settings import Settings


class CodePipeline(Pipeline[str]):
    """An item's `existing_outputs` are candidate solutions, and its attribute `candidate_tests` holds assertions."""

    name = "code"

    def __init__(
        self,
        settings: Settings,
        has_candidates: bool = False,
        has_candidate_tests: bool = False,
        workspace: Workspace | None = None,
    ) -> None:
        super().__init__(settings)
        self._has_candidates = has_candidates
        self._uses_assertions = has_candidate_tests or settings.generate_tests
        self._workspace = workspace or Workspace()
        if self._uses_assertions and methods.get_method(settings).feedback == "rating":
            raise SetupError("`method` best-of chooses by rating, and assertions choose by execution. Use one of them.")

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        calls = methods.estimate_method_calls(self.settings, {"backward": 1, "discriminator": 1})
        if self._has_candidates and not methods.get_max_cycles(self.settings):
            calls = {"forward": 0}
        elif self._uses_assertions:
            calls["forward"] += self.settings.samples - 1
        elif item:  # every candidate is evaluated
            calls |= {role: calls[role] + len(item.existing_outputs) for role in calls if role != "forward"}
        if self.settings.generate_tests:
            calls["forward"] += TEST_RESPONSE_COUNT
        return {role: count for role, count in calls.items() if count}

    def get_requirements(self) -> Requirements:
        runs_code = self.settings.run_examples or self._uses_assertions or bool(self._workspace.test_path)
        return replace(super().get_requirements(), sandbox=runs_code)

    def get_item_inputs(self, item: Item) -> dict[str, Any]:
        inputs = super().get_item_inputs(item)
        if self._workspace.project:
            inputs |= {"project": self._workspace.project.digest, "tests": self._workspace.test_path}
        return inputs | {"candidates": list(item.existing_outputs)} if self._has_candidates else inputs

    def format_result(self, result: Result[str], is_only_item: bool) -> str:
        code = result.output.rstrip("\n")
        return f"{code}\n" if is_only_item else f"# {' '.join(result.id.split())}\n{code}\n"

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[str]:
        if not (context.roles or item.existing_outputs):
            raise ItemError("`candidates` has no sample for this task. Add one, or allow `cycles`.")
        task = parse_task(item.text, item.attributes.get("entry_point", ""))
        environment = ExecutionEnvironment(context.sandbox, self._workspace)
        evidence = Evidence(environment, task, self.settings.run_examples)
        cycle = CodeCycle(context, task, evidence)
        modules = {text: extract_module(ModelResponse(text), task) for text in set(item.existing_outputs)}
        candidates = [modules[text] for text in item.existing_outputs]
        if self._uses_assertions:
            pool = candidates or await sample_solutions(cycle, task, self.settings.samples)
            best = await self._select_by_assertions(item, context, task, evidence, pool)
            candidates = best[:1] if methods.get_max_cycles(self.settings) else best  # each one costs calls
        config = await methods.configure_method(context, cycle, item.text, candidates)

        async def choose_step(steps: Sequence[Step[str, Any]]) -> int:
            indexes = await _find_best_steps(steps, task, evidence)
            return indexes[await config.policy.choose([steps[index] for index in indexes])]

        trace = await context.run_loop(replace(config, policy=replace(config.policy, choose=choose_step)), item.text)
        summary = await evidence.summarize_tests(trace.chosen_step.output)
        return PipelineOutput(
            task.add_docstring(trace.chosen_step.output), trace, {"evidence": summary} if summary else {}
        )

    async def _select_by_assertions(
        self, item: Item, context: PipelineContext, task: Task, evidence: Evidence, pool: list[str]
    ) -> list[str]:
        usable = [code for code in pool if not task.find_static_error(code)]
        if not usable:
            return pool[:1]
        interface = find_interface(task, usable[0])
        responses = list(item.attributes.get("candidate_tests", ()))
        if self.settings.generate_tests and interface:
            responses += await request_assertions(context.forward, task, interface)
        names = {definition.name for definition in interface}
        return await evidence.select_by_assertions(usable, collect_assertions(responses, names), names)


async def _find_best_steps(steps: Sequence[Step[str, Any]], task: Task, evidence: Evidence) -> list[int]:
    """Narrow the usable steps by tests passed, by a consistent verdict, by agreement, and by frequency."""
    indexes = [index for index, step in enumerate(steps) if not task.find_static_error(step.output)]
    if not indexes:
        raise UnusableResponseError(f"no usable code was written. {task.find_static_error(steps[-1].output)}")

    def get_solutions() -> list[str]:
        return [steps[index].output for index in indexes]

    pass_rates = await evidence.get_pass_rates(get_solutions())
    if any(pass_rates):
        indexes = select_best(indexes, pass_rates)
        verdicts = [steps[index].verdict for index in indexes]
        indexes = select_best(indexes, [bool(verdict and verdict.consistent) for verdict in verdicts])
        indexes = select_best(indexes, await evidence.count_agreements(get_solutions()))
    if not any(step.verdict for step in steps):
        normalized = [strip_documentation(code) for code in get_solutions()]
        indexes = select_best(indexes, [normalized.count(code) for code in normalized])
    return indexes
