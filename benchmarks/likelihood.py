"""Does ranking a local model's samples by likelihood (Coder-Reviewer) beat `best-of`, which asks it to rate them?

    python -m benchmarks.likelihood --out likelihood

Both rank the same samples. Coder-Reviewer adds log P(code | description) and log P(description | code), at two scoring
calls for each sample, and `best-of` makes one.
"""

import argparse
import ast
from pathlib import Path

import numpy as np

import cycleprompt
from benchmarks.selection import format_mean, grade_solutions, read_problems
from cycleprompt.concurrency import gather
from cycleprompt.parsing.python import anonymize_code, strip_documentation
from cycleprompt.pipelines.base import PipelineOutput
from cycleprompt.pipelines.code.pipeline import CodePipeline
from cycleprompt.pipelines.code.task import find_functions, get_description, parse_task

SAMPLE_COUNT = 4
TEMPLATES = {"review_code": "Write the docstring of this Python function.\n\n{{ code }}"}


class LikelihoodPipeline(CodePipeline):
    """Runs `best-of`, and adds each usable sample's scores as details."""

    def __init__(self, settings):
        super().__init__(settings)
        self.prompts = type(self.prompts)(None, TEMPLATES)

    async def process_item(self, item, context):
        trace = (await super().process_item(item, context)).trace
        task = parse_task(item.text, item.attributes["entry_point"])
        description = " ".join(get_description(task.only_function).split())

        async def score_sample(step):
            function = find_functions(ast.parse(strip_documentation(step.output)))[task.only_function.name]
            body = "\n" + ast.unparse(function).partition("\n")[2]
            values = {"task": item.text, "hints": [], "previous": "", "signature": task.signature}
            coder = await context.forward.compute_logprobs("code_write", values, continuation=body)
            values = {"code": anonymize_code(ast.unparse(function))}
            reviewer = await context.forward.compute_logprobs("review_code", values, continuation=description)
            scores = {"random": 0, "best-of": step.score or 0, "coder-reviewer": sum(coder) + sum(reviewer)}
            return {"code": step.output, "scores": {**scores, "normalized": np.mean(coder) + np.mean(reviewer)}}

        usable = [step for step in trace.steps if not task.find_static_error(step.output)]
        return PipelineOutput("", trace, {"samples": await gather(map(score_sample, usable))})


def select_samples(result, rule):
    samples = result.details.get("samples", [])
    best = max((sample["scores"][rule] for sample in samples), default=None)
    return [sample["code"] for sample in samples if sample["scores"][rule] == best]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="../shared/data", help="the public data")
    parser.add_argument("--out", type=Path, required=True, help="the run directory; a second run resumes")
    parser.add_argument("--items", type=int, help="only the first tasks")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=128)
    options = parser.parse_args()
    tasks = options.data / "code/HumanEval.jsonl.gz"
    results = cycleprompt.run(
        LikelihoodPipeline,
        tasks,
        method="best-of",
        control_calls=2 * SAMPLE_COUNT,
        model=options.model,
        max_tokens=options.max_tokens,
        out=options.out,
        limit=options.items,
    )
    problems, scores = read_problems(tasks), {}
    for rule in ("best-of", "random", "coder-reviewer", "normalized"):
        scores[rule] = grade_solutions(problems, {result.id: select_samples(result, rule) for result in results})
        difference = format_mean(np.subtract(scores[rule], scores["best-of"]))
        print(f"{rule}: {format_mean(scores[rule])} of {len(results)} tasks; against best-of {difference}", flush=True)


if __name__ == "__main__":
    main()
