"""Text, code, text: write the code, describe it without the task, and compare the description with the task."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cycleprompt.loop import Step, Verdict, collect_hints
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.names import select_reachable
from cycleprompt.parsing.python import anonymize_code, parse_strictly, strip_documentation
from cycleprompt.parsing.verdicts import VERDICT_SCHEMA, parse_verdict
from cycleprompt.pipelines.code.evidence import Evidence
from cycleprompt.pipelines.code.extraction import extract_module
from cycleprompt.pipelines.code.task import Task
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.pipelines.methods import get_method

# Where a basic model has finished the function and starts a demonstration.
_END_OF_FUNCTION = ("\n```", "\n#", "\nprint(", "\nassert ", "\nif __name__")
MAX_BASIC_CODE_TOKENS = 512  # a basic model that writes more is repeating itself
MAX_CODE_TOKENS = 1024  # in addition to the stub file, which a model may repeat
MAX_DESCRIPTION_TOKENS = 320  # for each stub


class CodeCycle:
    def __init__(self, context: PipelineContext, task: Task, evidence: Evidence) -> None:
        self._context, self._task, self._evidence = context, task, evidence
        self._follows_paper = get_method(context.settings).follows_paper

    async def forward(self, task: str, history: Sequence[Step[str, Any]]) -> str:
        previous = history[-1].output if history and not self._follows_paper else ""
        if previous and not self._task.find_static_error(previous):
            previous = strip_documentation(previous)
        return await self._write_code(task, collect_hints(history), previous, 0)

    async def sample_output(self, task: str, sample_index: int) -> str:
        return await self._write_code(task, [], "", sample_index)

    async def backward(self, code: str) -> str | None:
        if await self._find_failure(code):
            return None
        client, code = self._context.backward, self._select_solution(code)
        response = await client.generate(
            "code_describe",
            {"code": code if self._follows_paper else anonymize_code(code)},
            max_tokens=MAX_DESCRIPTION_TOKENS * max(1, len(self._task.stubs)),
            stop_sequences=("\n\n",) if client.is_basic else (),
        )
        return response.require_complete_text("description")

    async def discriminate(self, task: str, description: str | None, code: str) -> Verdict:
        if failure := await self._find_failure(code):
            return failure
        client = self._context.discriminator
        values = {"task": task, "code": self._select_solution(code), "description": description}
        if self._follows_paper:
            return parse_verdict(await client.generate("code_compare_paper", values))
        response = await client.generate("code_compare", {**values, "small": client.is_basic}, schema=VERDICT_SCHEMA)
        verdict = parse_verdict(response)
        if any(outcome.total for outcome in (await self._evidence.run_tests(code)).values()):
            return replace(verdict, score=0.5 + (verdict.score or 0) / 2)  # passing the tests is half of the score
        return verdict

    async def request_critique(self, task: str, code: str) -> ModelResponse:
        return await self._context.discriminator.generate("code_critique", {"task": task, "output": code})

    async def request_rating(self, task: str, code: str) -> ModelResponse:
        client = self._context.discriminator
        yes_no = client.is_basic and client.capabilities.logprobs
        return await client.generate("code_rate", {"task": task, "output": code, "small": yes_no}, yes_no=yes_no)

    async def _write_code(self, task: str, hints: list[str], previous: str, sample_index: int) -> str:
        client = self._context.forward
        signature = self._task.signature if client.is_basic else ""
        if client.is_basic:
            max_tokens = MAX_BASIC_CODE_TOKENS * max(1, len(self._task.stubs))
        else:
            max_tokens = MAX_CODE_TOKENS * max(1, len(self._task.stubs), len(task) // 2000)
        response = await client.generate(
            "code_write",
            {"task": task, "hints": hints, "previous": previous, "signature": signature},
            sample_index=sample_index,
            stop_sequences=_END_OF_FUNCTION if signature else ("\n```",),
            max_tokens=max_tokens,
        )
        if not response.text.strip():
            response.require_complete_text("code")
        return extract_module(response, self._task)

    def _select_solution(self, code: str) -> str:
        """Return the stubs and what they use, without documentation and without the rest of their file."""
        if self._task.stubs:
            statements = select_reachable(parse_strictly(code).body, self._task.top_level_names)
            code = "\n".join(map(ast.unparse, statements))
        return strip_documentation(code)

    async def _find_failure(self, code: str) -> Verdict | None:
        """Return the verdict on code that is invalid or fails a test, which costs no model call."""
        if error := self._task.find_static_error(code):
            return Verdict(False, 0.0, error)
        outcomes = (await self._evidence.run_tests(code)).values()
        failures = [failure for outcome in outcomes for failure in outcome.to_dict()["failures"]]
        if not failures:
            return None
        failed_count = sum(len(outcome.failures) for outcome in outcomes)
        pass_rate = 1 - failed_count / sum(outcome.total for outcome in outcomes)
        return Verdict(False, round(pass_rate / 2, 4), "\n".join(failures))
