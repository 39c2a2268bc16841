"""The statistics of a whole run. They read every result, so the server computes them only on request."""

from collections import Counter, defaultdict
from itertools import accumulate
from statistics import fmean

from cycleprompt.review.view import Document, RunView


def compute_overview(view: RunView) -> Document:
    stop_counts: Counter[str] = Counter()
    step_scores: dict[str, list[list[float]]] = defaultdict(list)
    drift_by_step: dict[int, list[dict[str, float]]] = defaultdict(list)
    for job in view.store.jobs.list_jobs():
        for result, steps in view.queries.iterate_stored_results(job.name):
            stop_counts[_get_stop_label(job.pipeline, result)] += 1
            if scores := [step["score"] for step in steps if step["score"] is not None]:
                step_scores[job.name].append(scores)
            for index, similarities in enumerate(result["details"].get("drift", ())):
                drift_by_step[index].append(similarities)
    evaluation = view.store.get_document("evaluation")
    return {
        "stop_counts": stop_counts.most_common(),
        "usage": view.store.calls.sum_usage_by_role(),
        "scores_by_step": {job: _average_best_scores(scores) for job, scores in step_scores.items()},
        "drift": [
            {name: fmean(entry[name] for entry in entries) for name in ("to_source", "to_previous")}
            for entries in drift_by_step.values()
        ],
        "evaluation": evaluation and {name: value for name, value in evaluation.items() if name != "outcomes"},
    }


def _get_stop_label(pipeline: str, result: Document) -> str:
    """A check has a single step, so its stop reason says nothing."""
    if pipeline == "check" and result["status"] == "ok":
        return "finding" if result["consistent"] is False else "no finding"
    return str(result["stop"] or "finished")


def _average_best_scores(scores_by_item: list[list[float]]) -> list[float]:
    """Return, for each step, the mean of every item's best score so far. An item that has stopped still counts."""
    best_scores = [list(accumulate(scores, max)) for scores in scores_by_item]
    step_count = max(map(len, best_scores))
    return [fmean(scores[min(index, len(scores) - 1)] for scores in best_scores) for index in range(step_count)]
