"""What execution shows about one task's solutions, and choosing among them by it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from cycleprompt.concurrency import gather
from cycleprompt.pipelines.code.agreement import count_agreements, find_trusted_assertions, score_solutions
from cycleprompt.pipelines.code.assertions import AssertionRunner
from cycleprompt.pipelines.code.environment import ExecutionEnvironment
from cycleprompt.pipelines.code.outcomes import TestOutcome, run_examples, run_user_tests
from cycleprompt.pipelines.code.task import Task

T = TypeVar("T")


class Evidence:
    """Runs the user's tests, the task's examples and generated assertions, once for each solution."""

    def __init__(self, environment: ExecutionEnvironment, task: Task, runs_examples: bool) -> None:
        self._environment, self._task = environment, task
        self._runs_examples, self._test_path = runs_examples, environment.workspace.test_path
        self._outcomes: dict[str, dict[str, TestOutcome]] = {}
        self._assertions: Mapping[str, int] = {}
        self._runner: AssertionRunner | None = None
        self._pool: Sequence[str] = ()
        self._trusted_indexes: list[int] = []

    async def select_by_assertions(
        self, pool: Sequence[str], assertions: Mapping[str, int], names: set[str]
    ) -> list[str]:
        """Return the best of `pool`, with any ties. From now on, the assertions that `pool` supports count as tests."""
        outcomes = await self._run_given_tests(pool)
        pool = select_best(pool, [[outcome.pass_rate for outcome in own.values()] for own in outcomes])
        self._pool, self._assertions = pool, assertions
        self._runner = AssertionRunner(self._environment, list(assertions), names)
        results, weights = await self._runner.run_solutions(pool), list(assertions.values())
        self._trusted_indexes = find_trusted_assertions(results, weights)
        pool = select_best(pool, score_solutions(results, weights))
        return select_best(pool, await self.count_agreements(pool))

    async def run_tests(self, code: str) -> dict[str, TestOutcome]:
        """Return the outcome of each kind of test, the most authoritative first."""
        (outcomes,) = await self._run_given_tests([code])
        if not self._runner:
            return outcomes
        (result,), assertions = await self._runner.run_solutions([code]), list(self._assertions)
        failures = [
            f"This test, written from the task alone, fails: {assertions[index]} (got: {result.outputs[index]})"
            for index in self._trusted_indexes
            if not result.passed[index]
        ]
        skipped_count = len(assertions) - len(self._trusted_indexes)
        return {**outcomes, "generated_tests": TestOutcome(len(self._trusted_indexes), failures, skipped_count)}

    async def get_pass_rates(self, solutions: Sequence[str]) -> list[list[float]]:
        await self._run_given_tests(solutions)
        return [[outcome.pass_rate for outcome in (await self.run_tests(code)).values()] for code in solutions]

    async def count_agreements(self, solutions: Sequence[str]) -> list[int]:
        """For each solution, count the equal outputs, its own included, on mutations of the examples' inputs."""
        outcomes = await self._run_given_tests(solutions)
        return count_agreements([own["examples"].outputs if "examples" in own else () for own in outcomes])

    async def summarize_tests(self, code: str) -> dict[str, Any]:
        summary = {kind: outcome.to_dict() for kind, outcome in (await self.run_tests(code)).items()}
        if self._runner:
            own, *others = await self._runner.run_solutions([code, *self._pool])
            agreeing_count = len([result for result in others if result.passed == own.passed])
            summary["generated_tests"] |= {"solutions": len(others), "agreeing": agreeing_count}
        return summary

    async def _run_given_tests(self, solutions: Sequence[str]) -> list[dict[str, TestOutcome]]:
        async def run_solution(code: str) -> None:
            outcomes = {}
            if self._test_path:
                outcomes["tests"] = await run_user_tests(self._environment, self._test_path, code)
            if self._runs_examples:
                outcomes["examples"] = await run_examples(self._environment, self._task, code)
            self._outcomes[code] = outcomes

        await gather(run_solution(code) for code in dict.fromkeys(solutions) if code not in self._outcomes)
        return [self._outcomes[code] for code in solutions]


def select_best(values: Sequence[T], scores: Sequence[Any]) -> list[T]:
    """Return the values that have the highest score, in order."""
    best = max(scores)
    return [value for value, score in zip(values, scores, strict=True) if score == best]


def format_evidence(summary: Mapping[str, Any]) -> str:
    """Return one sentence for each kind of test in the result of `summarize_tests`."""
    nouns = {"tests": "of your tests", "examples": "examples", "generated_tests": "trusted assertions"}
    sentences = []
    for kind, counts in summary.items():
        sentence = f"Passes {counts['passed']} of {counts['total']} {nouns[kind]}"
        if kind == "generated_tests":
            sentence += (
                f" ({counts['skipped']} more outvoted); {counts['agreeing']} of {counts['solutions']} solutions"
                " pass the same ones"
            )
        elif counts["skipped"]:
            sentence += f" ({counts['skipped']} more could not be run)"
        sentences += [f"{sentence}." if counts["total"] or counts["skipped"] else f"Found no {nouns[kind]} to run."]
        sentences += [f"  {failure}" for failure in counts["failures"]]
    return "\n".join(sentences)
