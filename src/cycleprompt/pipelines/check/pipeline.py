"""Half a cycle: describe existing code without its documentation, and compare the two."""

import textwrap
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from cycleprompt.items import Item
from cycleprompt.loop import Step, StopReason, Trace, Verdict
from cycleprompt.parsing.python import anonymize_code
from cycleprompt.pipelines.base import Pipeline, PipelineOutput, Requirements
from cycleprompt.pipelines.check.findings import FINDING_SCHEMA, Finding, parse_finding
from cycleprompt.pipelines.check.verification import MAX_REBUILD_INPUTS, find_differences, verify_finding
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.readers.python.subject import CheckSubject
from cycleprompt.results import Result

MAX_DESCRIPTION_TOKENS = 640
MAX_RESPONSE_TOKENS = 1536


class CheckPipeline(Pipeline[str]):
    """An item's source is the documentation, and its attributes are a `CheckSubject`."""

    name = "check"
    shows_live_steps = False

    @property
    def verifies(self) -> bool:
        return self.settings.verify or self.settings.rebuild

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        if self.settings.rebuild:
            return {"forward": 1, "backward": 1, "discriminator": 2}
        return {"backward": 1, "discriminator": 1}

    def get_requirements(self) -> Requirements:
        return replace(super().get_requirements(), sandbox=self.verifies)

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[str]:
        subject = CheckSubject.from_attributes(item.attributes)
        description, finding = await self.compare_subject(subject, item.text, context)
        findings = [finding] if finding else []
        if finding and self.verifies:
            findings = [await verify_finding(context.sandbox, subject, finding)]
        if self.settings.rebuild and subject.signature and not (findings and findings[0].verification == "confirmed"):
            findings += await self._compare_with_rebuilt(subject, item.text, context)
        refuted = [finding for finding in findings if finding.verification == "refuted"]
        standing = [finding for finding in findings if finding.verification != "refuted"]
        finding = max(standing, key=lambda finding: finding.verification == "confirmed", default=None)

        verdict = Verdict(False, 0.0, finding.to_text()) if finding else Verdict(True, 1.0)
        stop = StopReason.LIMIT if finding else StopReason.CONSISTENT
        trace = Trace([Step(subject.source, description, verdict)], stop=stop, cycles=1)
        details = {
            **{name: vars(subject)[name] for name in ("file", "line", "first_line", "cell", "name", "fingerprint")},
            "difference": verdict.hint,
            "finding": finding and asdict(finding),
            "refuted": [asdict(finding) for finding in refuted],
            "omitted_context": subject.omitted_count,
        }
        return PipelineOutput(subject.source, trace, details)

    async def compare_subject(
        self, subject: CheckSubject, documentation: str, context: PipelineContext
    ) -> tuple[str, Finding | None]:
        """Return the backward model's description, and the discriminator's finding."""
        # A function's name would tell the backward model what it is meant to do.
        hidden_names = {"function": [subject.name.rpartition(".")[2]], "module": None}.get(subject.kind, [])
        values = {"kind": subject.kind, "context": subject.context, "code": anonymize_code(subject.code, hidden_names)}
        stop_sequences = ("\n\n",) if context.backward.is_basic else ()
        response = await context.backward.generate(
            "check_describe", values, max_tokens=MAX_DESCRIPTION_TOKENS, stop_sequences=stop_sequences
        )
        description = response.require_complete_text("description")
        values |= {"code": subject.code, "description": description}
        return description, await self.request_finding("check_compare", documentation, values, context)

    async def request_finding(
        self, prompt_name: str, documentation: str, values: Mapping[str, Any], context: PipelineContext
    ) -> Finding | None:
        client, form = context.discriminator, self.prompts.render("finding_form", {}).prompt
        values = {**values, "task": documentation, "form": form, "small": client.is_basic}
        response = await client.generate(prompt_name, values, schema=FINDING_SCHEMA, max_tokens=MAX_RESPONSE_TOKENS)
        return parse_finding(response, documentation)

    async def _compare_with_rebuilt(
        self, subject: CheckSubject, documentation: str, context: PipelineContext
    ) -> list[Finding]:
        values = {
            "task": documentation,
            "signature": subject.signature,
            "context": subject.context,
            "input_count": MAX_REBUILD_INPUTS,
        }
        response = await context.forward.generate("check_rebuild", values, max_tokens=MAX_RESPONSE_TOKENS)
        if not (differences := await find_differences(context.sandbox, subject, response.text)):
            return []
        values = {"code": subject.code, "differences": differences}
        finding = await self.request_finding("check_differences", documentation, values, context)
        return [await verify_finding(context.sandbox, subject, finding)] if finding else []

    def format_result(self, result: Result[str], is_only_item: bool) -> str:
        if not self.is_finding(result):
            return ""
        subject = result.details["name"] or "the file"
        lines = textwrap.indent(result.details["difference"], "    ")
        return f"{result.id}: {subject} does not do what its documentation says\n{lines}\n"

    def is_finding(self, result: Result[str]) -> bool:
        return result.consistent is False
