"""Comparison of the data read from a chart image (`expected`) with the data in its caption (`actual`)."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product

import numpy

from cycleprompt.pipelines.caption.backward.chart_data import Chart, Series, parse_coordinate

ESTIMATE_TOLERANCE = 0.03  # of an axis's range, for values that are not printed in the image
MIN_LABEL_SIMILARITY = 0.8
WRONG_WEIGHT = 2  # a wrong value costs twice as much as a missing one


@dataclass(frozen=True)
class ChartComparison:
    """`wrong` and `missing` describe one value each. `structural` describes differences of kind, axes and series."""

    agreed_count: int = 0
    wrong: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    structural: tuple[str, ...] = ()

    @property
    def differences(self) -> list[str]:
        return [*self.structural, *self.wrong, *self.missing]

    @property
    def score(self) -> float:
        """The weighted share of values that agree, halved if the structure differs."""
        share = self.agreed_count / max(1, self.agreed_count + len(self.missing) + WRONG_WEIGHT * len(self.wrong))
        return round(share / 2 if self.structural else share, 4)


def compare_charts(expected: Chart, actual: Chart) -> ChartComparison:
    """Compare kinds, axes and every value. Printed values must be equal, and estimated ones close."""
    structural = list(_compare_structure(expected, actual))
    parts = []
    unmatched_expected, unmatched_actual = dict(enumerate(expected.series)), dict(enumerate(actual.series))
    for expected_index, actual_index, comparison in _rank_series_pairs(expected, actual):
        if expected_index in unmatched_expected and actual_index in unmatched_actual:
            structural += _compare_series_structure(
                unmatched_expected.pop(expected_index), unmatched_actual.pop(actual_index), len(expected.series) > 1
            )
            parts.append(comparison)
    for series in unmatched_expected.values():
        parts.append(_compare_values(expected, series, Series(values=[])))
    structural += [f"The image has no series {series.name!r}." for series in unmatched_actual.values()]
    return ChartComparison(
        sum(part.agreed_count for part in parts),
        tuple(text for part in parts for text in part.wrong),
        tuple(text for part in parts for text in part.missing),
        tuple(structural),
    )


def _compare_structure(expected: Chart, actual: Chart) -> Iterator[str]:
    # The kinds of series are compared separately, so a mixed chart may be named after any of them.
    if any((expected.kind == kind) != (actual.kind == kind) for kind in ("pie", "horizontal_bar")):
        yield f"The chart's kind is {expected.kind}, not {actual.kind}."
    if expected.stacked != actual.stacked and len(expected.series) > 1:
        yield "The series are stacked." if expected.stacked else "The series are not stacked."
    if set(expected.log_axes) != set(actual.log_axes):
        yield f"The logarithmic axes are: {', '.join(expected.log_axes) or 'none'}."
    if expected.x_type != "category" and actual.x_type == "category":
        gaps = numpy.diff(sorted({expected.get_coordinate(label) or 0 for label in expected.categories}))
        if len(gaps) and gaps.max() > 1.2 * gaps.min():
            yield f"The x axis is a {expected.x_type} scale, not a list of categories."


def _compare_series_structure(expected: Series, actual: Series, has_legend: bool) -> Iterator[str]:
    name = f"Series {expected.name!r}" if expected.name else "The series"
    if expected.kind != actual.kind:
        yield f"{name} is of kind {expected.kind}, not {actual.kind}."
    if expected.axis != actual.axis:
        yield f"{name} uses the {expected.axis} value axis."
    if has_legend and expected.name and _get_similarity(expected.name, actual.name) < MIN_LABEL_SIMILARITY:
        yield f"{name} is named {actual.name!r} in the caption."


def _rank_series_pairs(expected: Chart, actual: Chart) -> list[tuple[int, int, ChartComparison]]:
    """Order all pairs by name before value agreement, so that series with swapped names are reported as wrong."""

    def get_rank(pair: tuple[int, int, ChartComparison]) -> tuple[float, float]:
        similarity = _get_similarity(expected.series[pair[0]].name, actual.series[pair[1]].name)
        return similarity if similarity >= MIN_LABEL_SIMILARITY else 0, pair[2].score

    pairs = [
        (first_index, second_index, _compare_values(expected, first, second))
        for (first_index, first), (second_index, second) in product(
            enumerate(expected.series), enumerate(actual.series)
        )
    ]
    return sorted(pairs, key=get_rank, reverse=True)


def _compare_values(expected_chart: Chart, expected: Series, actual: Series) -> ChartComparison:
    scale = _Scale(expected_chart, expected)
    expected_points, unmatched = expected.get_points(), actual.get_points()
    is_curve = expected.estimated and expected.kind in ("line", "area")
    agreed_count, wrong, missing, disputed = 0, [], [], []
    for x, value in expected_points:
        candidates = [point for point in scale.find_points_at(x, unmatched) if scale.is_close(value, point[1])]
        if candidates:
            unmatched.remove(min(candidates, key=lambda point: abs(point[1] - value)))
            agreed_count += 1
        else:
            disputed.append((x, value))
    for x, value in disputed:
        description = f"{expected.name} at {x}: the image shows {value:.12g}".lstrip()
        if candidates := scale.find_points_at(x, unmatched):
            unmatched.remove(candidates[0])
            wrong.append(f"{description}, the caption {candidates[0][1]:.12g}.")
        elif is_curve and scale.is_close(value, scale.interpolate(x, actual.get_points())):
            agreed_count += 1
        else:
            missing.append(f"{description}, the caption no value.")
    for x, value in unmatched:
        if not (is_curve and scale.is_close(value, scale.interpolate(x, expected_points))):
            wrong.append(f"{actual.name} at {x}: the caption's {value:.12g} was not found in the image.".lstrip())
    return ChartComparison(agreed_count, tuple(wrong), tuple(missing))


class _Scale:
    """The axes of one series of the expected chart, with the tolerance on each."""

    def __init__(self, chart: Chart, series: Series) -> None:
        self._chart, self._is_estimated, self._is_log = chart, series.estimated, series.axis in chart.log_axes
        values = [value for other in chart.series if other.axis == series.axis for _, value in other.get_points()]
        if series.kind in ("bar", "area") or not values:
            values.append(0)
        self._value_tolerance = ESTIMATE_TOLERANCE * (max(values) - min(values) or abs(values[0]))
        self._x_tolerance = 0.0
        if series.estimated and series.kind == "dot" and chart.x_type != "category" and "x" not in chart.log_axes:
            self._x_tolerance = ESTIMATE_TOLERANCE * numpy.ptp([chart.get_coordinate(x) or 0 for x in chart.categories])

    def is_close(self, expected: float, actual: float) -> bool:
        if not self._is_estimated:
            return math.isclose(expected, actual)
        if self._is_log:
            return math.isclose(expected, actual, rel_tol=5 * ESTIMATE_TOLERANCE)
        return math.isclose(expected, actual, abs_tol=self._value_tolerance)

    def find_points_at(self, x: str, points: Sequence[tuple[str, float]]) -> list[tuple[str, float]]:
        """Return the points with the label `x`, or else with an equivalent label that no other category has."""
        if not self._x_tolerance and (identical := [point for point in points if point[0] == x]):
            return identical
        return [point for point in points if self._is_equivalent(x, point[0])]

    def interpolate(self, x: str, points: Sequence[tuple[str, float]]) -> float:
        """Return the value of the line through `points` at `x`, or NaN outside it."""
        positions = [(self._get_position(label), value) for label, value in points]
        known = sorted((position, value) for position, value in positions if position is not None)
        position = self._get_position(x)
        if position is None or not known:
            return math.nan
        coordinates, values = zip(*known, strict=True)
        return float(numpy.interp(position, coordinates, values, left=math.nan, right=math.nan))

    def _get_position(self, label: str) -> float | None:
        if all(parse_coordinate(category) is not None for category in self._chart.categories):
            return parse_coordinate(label)
        return self._chart.get_coordinate(label)

    def _is_equivalent(self, expected: str, actual: str) -> bool:
        first, second = parse_coordinate(expected), parse_coordinate(actual)
        if first is not None and second is not None:
            return abs(first - second) <= self._x_tolerance
        return actual not in self._chart.categories and _get_similarity(expected, actual) >= MIN_LABEL_SIMILARITY


def _get_similarity(first: str, second: str) -> float:
    """Return 0 to 1, ignoring case and punctuation. A label that only adds words to the other is a weak match."""
    first_words, second_words = (re.findall(r"\w+", label.casefold()) for label in (first, second))
    if first_words == second_words:
        return 1.0
    shorter, longer = sorted((set(first_words), set(second_words)), key=len)
    if shorter and shorter <= longer:
        return MIN_LABEL_SIMILARITY
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return 0.0
    return 0.9 * SequenceMatcher(None, " ".join(first_words), " ".join(second_words)).ratio()
