"""How often does `code` choose a right solution among recorded ones, by execution alone?

    python -m benchmarks.selection assertions --out selection
    python -m benchmarks.selection examples --out selection

`assertions` chooses among 100 code-davinci-002 solutions by that model's assertions. `examples` chooses among ten GPT-4
solutions by the examples in each docstring. Hidden tests only grade the choice.
"""

import argparse
import asyncio
import gzip
import json
import resource
import time
from pathlib import Path

import numpy as np

import cycleprompt
from cycleprompt.concurrency import gather
from cycleprompt.parsing.python import strip_documentation
from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox

TIMEOUT = 3.0  # as in OpenAI's harness


def read_problems(path):
    with gzip.open(path) as file:
        return {problem["task_id"]: problem for problem in map(json.loads, file)}


def grade_solutions(problems, solutions_by_task):
    """Return, for each task, the share of its solutions that pass the hidden tests."""
    programs = [
        [
            f"{strip_documentation(code)}\n{problems[key]['test']}\ncheck({problems[key]['entry_point']})"
            for code in codes
        ]
        for key, codes in solutions_by_task.items()
    ]
    distinct = list({program for group in programs for program in group})
    with BubblewrapSandbox() as sandbox:
        results = dict(zip(distinct, asyncio.run(gather(sandbox.run(text, TIMEOUT) for text in distinct)), strict=True))
    return [np.mean([not results[program].error for program in group] or [0]) for group in programs]


def format_mean(scores):
    """Return the mean as a percentage, with a 95% bootstrap interval over tasks."""
    means = np.random.default_rng(0).choice(scores, (10_000, len(scores))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{100 * np.mean(scores):.1f} [{100 * low:.1f}, {100 * high:.1f}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("evidence", choices=["assertions", "examples"])
    parser.add_argument("--data", type=Path, default="../shared/data", help="the public data")
    parser.add_argument("--out", type=Path, required=True, help="the run directory; a second run resumes")
    parser.add_argument("--items", type=int, help="fewer tasks")
    options = parser.parse_args()
    if options.evidence == "assertions":
        tasks = options.data / "codet/problems.jsonl.gz"
        keywords = {
            "candidates": options.data / "codet/davinci002.samples.jsonl.gz",
            "candidate_tests": options.data / "codet/davinci002.tests.jsonl.gz",
        }
    else:
        tasks = options.data / "code/HumanEval.jsonl.gz"
        keywords = {"candidates": options.data / "recorded/gpt4-0314-ten.jsonl", "run_examples": True}

    start_time = time.monotonic()
    results = cycleprompt.code(tasks, cycles=0, out=options.out / options.evidence, limit=options.items, **keywords)
    cpu_seconds = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    print(
        f"{len(results)} tasks in {time.monotonic() - start_time:.0f} s ({cpu_seconds:.0f} CPU s outside the sandbox)"
    )
    problems = read_problems(tasks)
    chosen = {result.id: [] if result.error else [result.output] for result in results}
    print("chosen:", format_mean(grade_solutions(problems, chosen)), flush=True)
    if options.evidence == "assertions":  # the steps are the solutions that share the best score
        tied = {result.id: [] if result.error else [step.output for step in result.steps] for result in results}
        print("averaged over ties:", format_mean(grade_solutions(problems, tied)))


if __name__ == "__main__":
    main()
