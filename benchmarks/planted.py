"""How many planted faults does `check` find in HumanEvalFix, and how many right functions does it report?

    python -m benchmarks.planted --out planted --model openai:NAME

The docstrings are CodeT's, which have no examples. The functions form two halves, each with one version of every
function, so that a model with a memory of earlier requests can be kept from seeing both versions.
"""

import argparse
import ast
import asyncio
import gzip
import json
from pathlib import Path

import cycleprompt
from cycleprompt.api.check import plan_check
from cycleprompt.api.common import collect_results
from cycleprompt.execution.job import Job
from cycleprompt.execution.runner import RunPlan
from cycleprompt.parsing.python import strip_documentation
from cycleprompt.pipelines.check.findings import Finding
from cycleprompt.pipelines.check.pipeline import CheckPipeline
from cycleprompt.pipelines.check.verification import verify_finding
from cycleprompt.pipelines.code.task import get_description, parse_task
from cycleprompt.prompts.templates import read_templates
from cycleprompt.readers.python.subject import CheckSubject
from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox
from cycleprompt.settings import Settings

VERSIONS = ("buggy", "fixed")
MODES = {"without verify": {}, "verify": {"verify": True}, "rebuild": {"rebuild": True}}
DIRECT_INSTRUCTION = (
    "Decide whether the {{ kind }} below does what its documentation says. "
    "Confirm any difference by following one concrete input through the code.\n"
)


class DirectPipeline(CheckPipeline):
    """The control: the discriminator's prompt without the backward step."""

    def __init__(self, settings):
        template = read_templates(Path(cycleprompt.__file__).parent / "prompts")["check_compare"]
        template = DIRECT_INSTRUCTION + template.partition("\n")[2].partition("\nDescription:")[0]
        super().__init__(settings, {"check_direct": template})

    def estimate_max_calls(self, item=None):
        return {"discriminator": 1}

    async def compare_subject(self, subject, documentation, context):
        values = {"kind": subject.kind, "context": subject.context, "code": subject.code}
        return "", await self.request_finding("check_direct", documentation, values, context)


def write_functions(data, directory, limit):
    """Write directory/HALF/task_N/function.py, and return the version in each file."""
    with gzip.open(data / "codet/problems.jsonl.gz") as file:
        problems = {row["task_id"].partition("/")[2]: row for row in map(json.loads, file)}
    rows = [json.loads(line) for line in (data / "code/humanevalfix.jsonl").read_text().splitlines()]
    versions = {}
    for index, row in enumerate(rows[:limit]):
        number = row["id"].partition("/")[2]
        stub = parse_task(problems[number]["prompt"], row["name"]).stubs[row["name"]]
        for half in (0, 1):
            version = VERSIONS[(index + half) % 2]
            tree = ast.parse(strip_documentation(row[version]))
            function = next(node for node in tree.body if getattr(node, "name", "") == row["name"])
            function.body.insert(0, ast.Expr(ast.Constant(get_description(stub))))
            path = directory / str(half) / f"task_{number}" / "function.py"
            if not path.exists():
                path.parent.mkdir(parents=True)
                path.write_text(ast.unparse(tree) + "\n")
            versions[path] = version
    return versions


async def check_half(directory, pipeline_class, keywords):
    settings = Settings.from_keywords(keywords)
    reader = plan_check([directory], settings).reader
    return await collect_results(RunPlan(Job(pipeline_class(settings)), reader), {})


async def rerun_findings(results, directory):
    """Run each confirmed input again in a new sandbox, on its own version and on the other one."""
    items = plan_check([directory], Settings(verify=True)).reader
    subjects = {item.origin.path: CheckSubject.from_attributes(item.attributes) for item in items}
    outcomes = []
    with BubblewrapSandbox() as sandbox:
        for result in results:
            half, *rest = result.origin.path.relative_to(directory).parts
            paths = (result.origin.path, directory.joinpath(str(1 - int(half)), *rest))
            finding = Finding(**result.details["finding"])
            outcomes.append([(await verify_finding(sandbox, subjects[path], finding)).verification for path in paths])
    return outcomes


async def print_row(label, results, versions, directory):
    reported = {
        version: [
            result for result in results if versions[result.origin.path] == version and result.consistent is False
        ]
        for version in VERSIONS
    }
    confirmed = [result for result in reported["buggy"] if result.details["finding"]["verification"] == "confirmed"]
    outcomes = await rerun_findings(confirmed, directory)
    print(
        f"{label}: of {len(results) // 2} each, reports {len(reported['buggy'])} wrong and {len(reported['fixed'])} "
        f"right functions; {len(confirmed)} faults confirmed, of which "
        f"{[own for own, _ in outcomes].count('confirmed')} reproduce and "
        f"{[other for _, other in outcomes].count('refuted')} disappear in the right version; "
        f"{[result.status for result in results].count('failed')} failed; "
        f"{sum(result.calls for result in results)} calls",
        flush=True,
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="../shared/data", help="the public data")
    parser.add_argument("--out", type=Path, required=True, help="the working directory; a second run resumes")
    parser.add_argument("--items", type=int, help="fewer functions")
    parser.add_argument("--model", required=True, help="{role} and {half} in the name select separate models")
    parser.add_argument("--base-url")
    options = parser.parse_args()
    directory = options.out.resolve() / "functions"
    versions = write_functions(options.data, directory, options.items)

    async def measure_pipeline(name, pipeline_class, modes):
        async def run_half(half, mode):
            roles = {"model": "forward", "backward_model": "backward", "discriminator_model": name}
            models = {key: options.model.format(role=role, half=half) for key, role in roles.items()}
            run = {
                "out": options.out / f"{name}-{half}",
                "base_url": options.base_url,
                "timeout": 3600.0,
                "concurrency": 256,
            }
            return await check_half(directory / str(half), pipeline_class, {**models, **run, **MODES[mode]})

        for mode in modes:  # each mode replays the calls of the one before
            halves = await asyncio.gather(run_half(0, mode), run_half(1, mode))
            await print_row(f"{name}, {mode}", [*halves[0], *halves[1]], versions, directory)

    await asyncio.gather(
        measure_pipeline("check", CheckPipeline, MODES), measure_pipeline("direct", DirectPipeline, list(MODES)[:2])
    )


if __name__ == "__main__":
    asyncio.run(main())
