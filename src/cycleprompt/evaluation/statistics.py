"""Means and intervals. The unit of resampling is the item, because its questions are not independent."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy

RESAMPLE_COUNT = 10_000
RESAMPLES_PER_BATCH = 100  # bounds memory for large data sets
Groups = Sequence[Sequence[float]]  # the scores of each item's questions


def compute_mean(groups: Groups) -> float | None:
    count = sum(map(len, groups))
    return round(sum(map(sum, groups)) / count, 4) if count else None


def compute_interval(groups: Groups) -> list[float] | None:
    """Return the 95% percentile bootstrap interval of the mean."""
    sums, counts = numpy.array([(sum(group), len(group)) for group in groups if group], dtype=float).reshape(-1, 2).T
    if not len(sums):
        return None
    rng, means = numpy.random.default_rng(0), []
    for _ in range(RESAMPLE_COUNT // RESAMPLES_PER_BATCH):
        indices = rng.integers(len(sums), size=(RESAMPLES_PER_BATCH, len(sums)))
        means.append(sums[indices].sum(1) / counts[indices].sum(1))
    return [round(float(bound), 4) for bound in numpy.percentile(means, [2.5, 97.5])]


def compute_accuracy_interval(groups: Groups) -> list[float] | None:
    """Where every score is 0 or every score is 1, the bootstrap has no width, so use the exact binomial interval."""
    trial_count = len([group for group in groups if group])
    bounds, margin = compute_interval(groups), round(1 - 0.025 ** (1 / max(1, trial_count)), 4)
    if bounds == [0, 0]:
        return [0.0, margin]
    if bounds == [1, 1]:
        return [round(1 - margin, 4), 1.0]
    return bounds


def compute_differences(groups: Groups, baseline: Groups) -> Groups:
    return [[a - b for a, b in zip(*pair, strict=True)] for pair in zip(groups, baseline, strict=True)]


def compute_concordance(items: Sequence[Sequence[tuple[float, float]]]) -> tuple[float | None, int]:
    """Return the share of step pairs that the score orders as their quality does, and the number of pairs.

    Each item lists `(score, quality)` for its steps. Pairs of equal quality are excluded, and a tied score counts 0.5.
    """
    products = [(a[0] - b[0]) * (a[1] - b[1]) for steps in items for a, b in combinations(steps, 2) if a[1] != b[1]]
    return compute_mean([numpy.heaviside(products, 0.5).tolist()]), len(products)


def estimate_pass_at_k(k: int, sample_count: int, pass_count: int) -> float:
    """Return the unbiased estimate of the probability that at least one of `k` samples passes."""
    return 1 - math.comb(sample_count - pass_count, k) / math.comb(sample_count, k)
