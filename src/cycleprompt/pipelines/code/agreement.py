"""Scoring solutions and assertions by how well they agree with each other."""

from collections import Counter
from collections.abc import Sequence

from cycleprompt.pipelines.code.assertions import AssertionResults


def count_agreements(outputs: Sequence[Sequence[str | None]]) -> list[int]:
    """For each solution, count the pairs of a solution and an input that give its output. None agrees with nothing."""
    votes = Counter(pair for row in outputs for pair in enumerate(row) if pair[1] is not None)
    return [sum(votes[pair] for pair in enumerate(row)) for row in outputs]


def score_solutions(results: Sequence[AssertionResults], weights: Sequence[int]) -> list[int]:
    """Multiply the weight of the assertions that a solution passes by its agreement with the other solutions.

    Many assertions expect a wrong value, but their inputs still show which solutions compute the same function.
    """
    agreements = count_agreements([result.return_values for result in results])
    return [
        sum(weight for weight, passed in zip(weights, result.passed, strict=True) if passed) * (agreement or 1)
        for result, agreement in zip(results, agreements, strict=True)
    ]


def find_trusted_assertions(results: Sequence[AssertionResults], weights: Sequence[int]) -> list[int]:
    """Return the indexes of the assertions whose authors and passing solutions outnumber any other common output."""
    trusted = []
    for index, weight in enumerate(weights):
        other_outputs = Counter(result.outputs[index] for result in results if not result.passed[index])
        if weight + len(results) - other_outputs.total() > max(other_outputs.values(), default=0):
            trusted.append(index)
    return trusted
