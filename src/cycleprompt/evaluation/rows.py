"""The figures in each row of an evaluation's table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from cycleprompt.evaluation import statistics
from cycleprompt.evaluation.scores import (
    PASS_THRESHOLD,
    ItemScores,
    MethodResults,
    Question,
    ScoredAnswer,
    is_iterative,
)
from cycleprompt.results import Result, Usage

Row = dict[str, Any]
BASELINE_METHOD = "once"


def build_row(
    name: str, groups: statistics.Groups, items: Sequence[ItemScores], results: Sequence[Result[Any]] = ()
) -> Row:
    """Summarize `groups`, the scores of each item's questions, and the usage of `results`."""
    by_category = defaultdict(list)
    for item, scores in zip(items, groups, strict=True):
        for question, score in zip(item.questions, scores, strict=True):
            by_category[question.category].append(score)
    by_type = {category: statistics.compute_mean([scores]) for category, scores in sorted(by_category.items())}
    return {
        "method": name,
        "accuracy": statistics.compute_mean(groups),
        "interval": statistics.compute_accuracy_interval(groups),
        "n": sum(map(len, groups)),
        "by_type": by_type if len(by_type) > 1 else {},
        **summarize_usage(results),
    }


def summarize_usage(results: Sequence[Result[Any]]) -> Row:
    usage = sum((result.usage for result in results), Usage())
    failed_count = [result.status for result in results].count("failed")
    return {**asdict(usage), "seconds": round(usage.seconds, 1), "items": len(results), "failed": failed_count}


def build_method_rows(results: MethodResults, items: Sequence[ItemScores]) -> list[Row]:
    groups = {
        method: [item.get_scores(result.output) for result, item in zip(method_results, items, strict=True)]
        for method, method_results in results.items()
    }
    changes = [(change["method"], change["change"]) for change in find_changes(results, items)]
    rows = []
    for method, method_results in results.items():
        row = build_row(method, groups[method], items, method_results)
        if method != BASELINE_METHOD:
            differences = statistics.compute_differences(groups[method], groups[BASELINE_METHOD])
            row["difference"] = statistics.compute_mean(differences)
            row["difference_interval"] = statistics.compute_interval(differences)
            row |= {change: changes.count((method, change)) for change in ("fixed", "broken")}
        if is_iterative(method):
            row |= _summarize_steps(list(zip(method_results, items, strict=True)))
        rows.append(row)
    return rows


def _summarize_steps(pairs: Sequence[tuple[Result[Any], ItemScores]]) -> Row:
    max_step_count = max(len(result.steps) for result, _ in pairs)
    consistent = [item.get_scores(result.output) for result, item in pairs if result.consistent]
    concordance, pair_count = statistics.compute_concordance(
        [
            [(step.score, fmean(item.get_scores(step.output))) for step in result.steps if step.score is not None]
            for result, item in pairs
        ]
    )
    return {
        "by_cycle": [
            statistics.compute_mean([item.get_scores(_get_output_at(result, index)) for result, item in pairs])
            for index in range(max_step_count)
        ],
        "consistent": len(consistent),
        "right_when_consistent": statistics.compute_mean(consistent),
        "score_concordance": concordance,
        "score_pairs": pair_count,
    }


def _get_output_at(result: Result[Any], step_index: int) -> Any:
    """From its last step on, an item has the output that it returned."""
    return result.steps[step_index].output if step_index < len(result.steps) - 1 else result.output


def find_changes(results: MethodResults, items: Sequence[ItemScores]) -> list[Row]:
    """Return each answer that a method fixed or broke, relative to `BASELINE_METHOD`."""
    changes = []
    for method, method_results in results.items():
        for result, baseline, item in zip(method_results, results[BASELINE_METHOD], items, strict=True):
            answers = zip(
                item.questions, item.get_answers(baseline.output), item.get_answers(result.output), strict=True
            )
            changes += [
                {
                    "method": method,
                    "id": item.item_id,
                    "question": question.text,
                    "before": before.text,
                    "after": after.text,
                    "change": "fixed" if after.passed else "broken",
                }
                for question, before, after in answers
                if before.passed != after.passed
            ]
    return changes


def build_outcomes(results: MethodResults, items: Sequence[ItemScores]) -> dict[str, dict[str, Row]]:
    """Return the score and answers of each item, by method and item id. An item passes if all its answers do."""
    outcomes: dict[str, dict[str, Row]] = {method: {} for method in results}
    for method, method_results in results.items():
        for result, item in zip(method_results, items, strict=True):
            scores = item.get_scores(result.output)
            outcomes[method][item.item_id] = {
                "score": round(fmean(scores), 4),
                "passed": min(scores) >= PASS_THRESHOLD,
                "checks": [
                    _describe_check(question, answer)
                    for question, answer in zip(item.questions, item.get_answers(result.output), strict=True)
                ],
            }
    return outcomes


def _describe_check(question: Question, answer: ScoredAnswer) -> Row:
    check = {"question": question.text, "answer": answer.text}
    if question.references:
        check["expected"] = " | ".join(dict.fromkeys(question.references))
    return {**check, "passed": answer.passed}
