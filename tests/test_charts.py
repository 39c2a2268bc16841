"""Chart data, its rendering, and the comparison of values."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.dates import date2num
from pydantic import ValidationError

from cycleprompt.pipelines.caption.backward.chart_comparison import compare_charts
from cycleprompt.pipelines.caption.backward.chart_data import Chart
from cycleprompt.pipelines.caption.backward.chart_rendering import build_figure, render_chart

RAIN = {"name": "Rain", "values": [80, 60, 20]}
TEMPERATURE = {"name": "Temperature", "kind": "line", "axis": "secondary", "values": [4, 9, 17]}
CLIMATE = {"kind": "vertical_bar", "categories": ["Jan", "Feb", "Mar"], "series": [RAIN, TEMPERATURE]}


def create_chart(kind, x, values, x_type="number", estimated=False, **fields):
    return Chart(kind=kind, x_type=x_type, series=[{"x": x, "values": values, "estimated": estimated}], **fields)


def test_mixed_kinds_are_drawn_on_two_value_axes():
    primary, secondary = build_figure(Chart(**CLIMATE)).axes
    assert [bar.get_height() for bar in primary.patches] == [80, 60, 20] and not primary.lines
    assert list(secondary.lines[0].get_ydata()) == [4, 9, 17] and not secondary.patches


def test_scatter_points_are_at_their_numeric_positions():
    (points,) = build_figure(create_chart("scatter", [10, 1.5, 1.5], [3, 1, 2], "category")).axes[0].lines
    assert points.get_xydata().tolist() == [[1.5, 1], [1.5, 2], [10, 3]] and points.get_linestyle() == "None"


@pytest.mark.parametrize(
    "fields",
    [
        {"series": [{"x": [0, 10], "values": [1, 2]}, {"x": [3, 40], "values": [5, 6]}]},
        {
            "x_type": "number",
            "categories": [0, 3, 10, 40],
            "series": [{"values": [1, None, 2, None]}, {"values": [None, 5, None, 6]}],
        },
    ],
)
def test_series_with_different_x_values_are_unbroken(fields):
    lines = build_figure(Chart(kind="line", **fields)).axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[0, 1], [10, 2]], [[3, 5], [40, 6]]]


def test_dates_are_spaced_by_time():
    (line,) = build_figure(create_chart("line", ["2020", "2020-02", "2023-05-17"], [1, 2, 3], "date")).axes[0].lines
    assert list(line.get_xdata()) == list(date2num([date(2020, 1, 1), date(2020, 2, 1), date(2023, 5, 17)]))


def test_stacked_bars_start_at_the_previous_segment_of_the_same_sign():
    series = [{"values": [2, 3]}, {"values": [4, -1]}]
    axes = build_figure(Chart(kind="vertical_bar", stacked=True, categories=["a", "b"], series=series)).axes[0]
    assert [(bar.get_y(), bar.get_height()) for bar in axes.patches] == [(0, 2), (0, 3), (2, 4), (0, -1)]


def test_logarithmic_axes():
    axes = build_figure(create_chart("scatter", [1, 100], [1, 1000], log_axes=["x", "primary"])).axes[0]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


def test_one_series_for_each_slice_is_merged():
    slices = [{"name": "a", "colours": ["gray"], "values": [1]}, {"name": "b", "colours": ["teal"], "values": [2]}]
    (series,) = Chart(kind="pie", categories=["a", "b"], series=slices).series
    assert (series.colours, series.x, series.values) == (["gray", "teal"], ["a", "b"], [1, 2])


@pytest.mark.parametrize(("x", "values"), [(["a"], [1, 2]), (["a"], [None]), (["a", "b"], [1, -1])])
def test_invalid_data_is_rejected(x, values):
    with pytest.raises(ValidationError):
        create_chart("pie", x, values)


@settings(max_examples=10, deadline=None)
@given(
    st.sampled_from(["vertical_bar", "horizontal_bar", "line", "area", "dot", "scatter"]),
    st.booleans(),
    st.text(max_size=40),
    st.floats(-1e9, 1e9),
)
def test_any_chart_is_rendered_with_labels_as_plain_text(kind, stacked, label, value):
    series = [{"name": label, "colours": [label], "values": [value, None]}, {"values": [1, 2]}]
    chart = Chart(kind=kind, stacked=stacked, title=r"$\invalid{$", categories=[label, "b"], series=series)
    assert render_chart(chart) != render_chart(chart.model_copy(update={"title": ""}))


def test_equal_data_agrees_despite_order_and_spelling():
    series = [TEMPERATURE | {"name": "temperature (°C)", "values": [17, 4, 9]}, RAIN | {"values": [20, 80, 60]}]
    actual = Chart(kind="vertical_bar", categories=["MAR", "Jan.", "Feb"], series=series)
    comparison = compare_charts(Chart(**CLIMATE), actual)
    assert (comparison.differences, comparison.agreed_count, comparison.score) == ([], 6, 1)


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"series": [RAIN | {"values": [80, 61, 20]}, TEMPERATURE]}, "Rain at Feb: the image shows 60, the caption 61"),
        ({"series": [RAIN | {"values": [80, None, 20]}, TEMPERATURE]}, "the image shows 60, the caption no value"),
        ({"series": [RAIN, TEMPERATURE | {"kind": "bar"}]}, "is of kind line, not bar"),
        ({"series": [RAIN, TEMPERATURE | {"axis": "primary"}]}, "uses the secondary value axis"),
        ({"series": [RAIN]}, "Temperature at Jan"),
        ({"series": [RAIN, TEMPERATURE, RAIN | {"name": "Snow"}]}, "no series 'Snow'"),
        ({"series": [RAIN | {"name": "Temperature"}, TEMPERATURE | {"name": "Rain"}]}, "shows 80, the caption 4"),
        ({"categories": ["Jan", "Feb", "Sep"]}, "Rain at Sep: the caption's 20 was not found"),
        ({"kind": "horizontal_bar"}, "kind is vertical_bar"),
        ({"stacked": True}, "not stacked"),
        ({"log_axes": ["primary"]}, "logarithmic axes are: none"),
    ],
)
def test_wrong_reconstruction_has_a_difference(changes, difference):
    comparison = compare_charts(Chart(**CLIMATE), Chart(**CLIMATE | changes))
    assert difference in "\n".join(comparison.differences) and comparison.score < 1


def test_estimated_points_agree_within_the_tolerance():
    expected = create_chart("scatter", [0, 50, 100], [0, 50, 100], estimated=True)
    assert not compare_charts(expected, create_chart("scatter", [1, 52, 100], [0, 48, 101])).differences
    assert compare_charts(expected, create_chart("scatter", [0, 60, 100], [0, 50, 100])).differences
    assert compare_charts(expected, create_chart("scatter", [0, 50, 100], [0, 56, 100])).differences


def test_estimated_line_is_compared_between_its_points():
    expected = create_chart("line", ["2000", "2010", "2020"], [0, 50, 100], "date", estimated=True)
    assert not compare_charts(expected, create_chart("line", [2000, 2005, 2020], [0, 26, 100])).differences
    assert compare_charts(expected, create_chart("line", [2000, 2005, 2020], [0, 70, 100])).differences
    assert compare_charts(expected, create_chart("line", [2000, 2010], [0, 50])).missing


def test_uneven_numeric_axis_differs_from_categories():
    expected, actual = (create_chart("line", [1, 2, 10], [1, 2, 3], x_type) for x_type in ("number", "category"))
    assert compare_charts(expected, actual).differences == ["The x axis is a number scale, not a list of categories."]
