"""Seeded charts and questions in FigureQA's format. FigureQA's own data may not be redistributed."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy

from cycleprompt.errors import SetupError
from cycleprompt.pipelines.caption.backward.chart_data import Chart, Series
from cycleprompt.pipelines.caption.backward.chart_rendering import render_chart

KINDS = ("vertical_bar", "horizontal_bar", "line", "dot", "pie")
CURVE_KINDS = ("line", "dot")
COLOURS = (
    *("Red", "Blue", "Forest Green", "Orange", "Purple", "Gold"),
    *("Black", "Hot Pink", "Teal", "Sienna", "Sky Blue", "Gray"),
)
# The index of a template is its `question_id`.
TEMPLATES = (
    "Is {} the minimum?",
    "Is {} the maximum?",
    "Is {} less than {}?",
    "Is {} greater than {}?",
    "Is {} the low median?",
    "Is {} the high median?",
    "Does {} have the minimum area under the curve?",
    "Does {} have the maximum area under the curve?",
    "Is {} the smoothest?",
    "Is {} the roughest?",
    "Does {} have the lowest value?",
    "Does {} have the highest value?",
    "Is {} less than {}?",
    "Is {} greater than {}?",
    "Does {} intersect {}?",
)
TEMPLATES_PER_CHART = 4  # each gives one question answered yes and one answered no
Fact = tuple[int, tuple[str, ...], bool]  # the `question_id`, the colour names and the answer


def create_chart(index: int, seed: int) -> Chart:
    rng, kind = random.Random(f"{seed} {index}"), KINDS[index % len(KINDS)]
    names = rng.sample(COLOURS, rng.randint(2, 4 if kind in CURVE_KINDS else 7))
    labels: dict[str, Any] = {"kind": kind, "title": "title", "category_label": "category", "value_label": "value"}
    if kind not in CURVE_KINDS:
        values: list[Any] = rng.sample(range(10, 100, 4), len(names))
        return Chart(**labels, categories=names, series=[Series(colours=names, values=values)])
    point_count, series = rng.randint(5, 9), []
    for name in names:
        start, slope, noise = rng.uniform(20, 80), rng.uniform(-4, 4), rng.uniform(0, 10)
        values = [round(start + slope * x + rng.uniform(-noise, noise), 1) for x in range(point_count)]
        series.append(Series(name=name, colours=[name], values=values))
    return Chart(**labels, categories=[str(10 * x) for x in range(point_count)], series=series)


def generate_charts(directory: Path, count: int, seed: int) -> int:
    """Write png/ and qa_pairs.json to `directory`, and return the number of questions."""
    try:
        if directory.exists() and any(directory.iterdir()):
            raise SetupError(f"{directory} is not empty. Give a new directory.")
        (directory / "png").mkdir(parents=True)
        pairs = []
        for index in range(count):
            chart = create_chart(index, seed)
            render_chart(chart).open().convert("RGBA").save(directory / "png" / f"{index}.png")
            questions = _sample_questions(chart, random.Random(f"{seed} {index}"))
            pairs += [{"image_index": index, **question} for question in questions]
        (directory / "qa_pairs.json").write_text(json.dumps({"qa_pairs": pairs}))
    except OSError as error:
        raise SetupError(f"Cannot write to {directory}: {error.strerror}.") from error
    return len(pairs)


def _sample_questions(chart: Chart, rng: random.Random) -> Iterator[dict[str, Any]]:
    candidates = defaultdict(list)
    for question_id, names, answer in _list_curve_facts(chart) if chart.kind in CURVE_KINDS else _list_bar_facts(chart):
        candidates[question_id, answer].append(names)
    balanced = [index for index in range(len(TEMPLATES)) if candidates[index, True] and candidates[index, False]]
    for question_id in rng.sample(balanced, min(TEMPLATES_PER_CHART, len(balanced))):
        for answer in (True, False):
            names = rng.choice(candidates[question_id, answer])
            yield {
                "question_id": question_id,
                "question_string": TEMPLATES[question_id].format(*names),
                "answer": 1 if answer else 0,
                "color1_name": names[0],
                "color2_name": names[1] if len(names) > 1 else "--None--",
            }


def _list_bar_facts(chart: Chart) -> Iterator[Fact]:
    values = dict(chart.series[0].get_points())
    ranked = sorted(values, key=values.__getitem__)
    matches = {0: ranked[0], 1: ranked[-1], 4: ranked[(len(ranked) - 1) // 2], 5: ranked[len(ranked) // 2]}
    for question_id, match in matches.items():
        yield from ((question_id, (name,), name == match) for name in values)
    for first, second in permutations(values, 2):
        yield 2, (first, second), values[first] < values[second]
        yield 3, (first, second), values[first] > values[second]


def _list_curve_facts(chart: Chart) -> Iterator[Fact]:
    names = [series.name for series in chart.series]
    curves = numpy.array([series.values for series in chart.series])
    area, roughness = numpy.trapezoid(curves), numpy.abs(numpy.diff(curves, 2)).sum(1)
    matches = {
        6: numpy.argmin(area),
        7: numpy.argmax(area),
        8: roughness.argmin(),
        9: roughness.argmax(),
        10: curves.min(1).argmin(),
        11: curves.max(1).argmax(),
    }
    for question_id, match in matches.items():
        yield from ((question_id, (name,), name == names[match]) for name in names)
    for first, second in permutations(range(len(names)), 2):
        differences, pair = (curves[first] - curves[second]).tolist(), (names[first], names[second])
        yield 12, pair, max(differences) < 0
        yield 13, pair, min(differences) > 0
        yield 14, pair, min(differences) <= 0 <= max(differences)
