"""Grading of a samples file with a benchmark's hidden tests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import TypedDict

from cycleprompt.concurrency import gather
from cycleprompt.errors import SetupError
from cycleprompt.evaluation.benchmarks import humaneval
from cycleprompt.evaluation.problems import Problem, read_problems
from cycleprompt.evaluation.statistics import estimate_pass_at_k
from cycleprompt.readers.tasks import read_samples_with_columns
from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox

K_VALUES = (1, 5, 10, 100)


class SampleVerdict(TypedDict):
    """`result` is "passed" or the error."""

    task_id: str
    passed: bool
    result: str


Grades = TypedDict(
    "Grades",
    {
        "passed": int,
        "total": int,
        "pass@k": dict[str, float],
        "tasks_without_samples": int,
        "verdicts": list[SampleVerdict],
    },
)


async def grade_samples(
    samples_path: Path,
    problems_path: Path,
    seconds: float | None = None,
    workers: int | None = None,
    unsafe_no_sandbox: bool = False,
) -> Grades:
    """Run each distinct sample once. `seconds` overrides each problem's timeout."""
    if not problems_path.is_file():
        raise SetupError(f"There is no file {problems_path}. {humaneval.BENCHMARK.download_hint}")
    problems = read_problems(problems_path)
    programs = list(_read_programs(samples_path, problems))
    distinct = list(dict.fromkeys(programs))
    with BubblewrapSandbox(workers, unsafe_no_sandbox) as sandbox:
        runs = await gather(sandbox.run(program, seconds or problems[task_id].timeout) for task_id, program in distinct)
    errors = {sample: run.error for sample, run in zip(distinct, runs, strict=True)}
    verdicts = [
        SampleVerdict(task_id=sample[0], passed=not errors[sample], result=errors[sample] or "passed")
        for sample in programs
    ]
    by_task = defaultdict(list)
    for verdict in verdicts:
        by_task[verdict["task_id"]].append(verdict["passed"])
    min_sample_count = min(map(len, by_task.values()))
    return {
        "passed": sum(passes.count(True) for passes in by_task.values()),
        "total": len(verdicts),
        "pass@k": {
            str(k): fmean(estimate_pass_at_k(k, len(passes), passes.count(True)) for passes in by_task.values())
            for k in K_VALUES
            if k <= min_sample_count
        },
        "tasks_without_samples": len(problems) - len(by_task),
        "verdicts": verdicts,
    }


def _read_programs(path: Path, problems: Mapping[str, Problem]) -> Iterator[tuple[str, str]]:
    """Yield the task id and the test program of each sample."""
    for task_id, column, code in read_samples_with_columns(path):
        problem = problems.get(task_id) or problems.get(task_id.removeprefix("Mbpp/"))  # EvalPlus adds this prefix
        if problem is None:
            raise SetupError(f"{path} has a sample for {task_id!r}, which is not a task in `problems`.")
        build_program = problem.build_solution_program if column == "solution" else problem.build_completion_program
        yield problem.item.id, build_program(code)
