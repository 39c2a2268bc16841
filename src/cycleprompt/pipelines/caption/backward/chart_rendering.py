"""Rendering of chart data with matplotlib."""

import math
import textwrap
import threading
import warnings
from typing import Any

import numpy
from PIL import Image

from cycleprompt.errors import UnusableResponseError, format_one_line
from cycleprompt.images import EncodedImage
from cycleprompt.pipelines.caption.backward.chart_data import Chart, Series, parse_date

MAX_TICKS = 16
MAX_HORIZONTAL_TICKS = 30
MAX_TICK_CHARACTERS = 55  # longer rows of tick labels are rotated
BAR_GROUP_WIDTH = 0.8
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 11, "date.converter": "concise"}
_lock = threading.Lock()  # matplotlib's fonts and rcParams are shared between threads


def render_chart(chart: Chart) -> EncodedImage:
    """Draw `chart`. Labels are never interpreted as markup."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    with _lock, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        try:
            canvas: Any = FigureCanvasAgg(build_figure(chart))
            canvas.draw()
        except (ValueError, OverflowError) as error:
            raise UnusableResponseError(f"the chart data could not be drawn ({format_one_line(error)})") from error
        return EncodedImage.from_image(Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()))


def build_figure(chart: Chart) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.68, 5.76), dpi=100, layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(textwrap.fill(chart.title, 60))
    if chart.kind == "pie":
        _draw_pie(axes, chart.series[0])
    else:
        _draw_cartesian(axes, chart)
    return figure


def _draw_pie(axes: Any, series: Series) -> None:
    colours = [_get_colour(series, index, index) for index in range(len(series.x))]
    values = [value or 0 for value in series.values]
    axes.pie(values, labels=[*map(_wrap_label, series.x)], colors=colours, wedgeprops={"edgecolor": "white"})


def _draw_cartesian(primary: Any, chart: Chart) -> None:
    is_horizontal = chart.kind == "horizontal_bar"
    value_axes = {"primary": primary}
    if any(series.axis == "secondary" for series in chart.series):
        value_axes["secondary"] = primary.twiny() if is_horizontal else primary.twinx()
    positions = _get_positions(chart)
    stack_ends: dict[tuple[Any, ...], float] = {}
    handles = []
    for index, series in enumerate(chart.series):
        points = [(positions[x], value) for x, value in series.get_points()]
        bases = []
        for position, value in points:
            key = (series.axis, series.kind, position, value < 0)
            bases.append(stack_ends.get(key, 0.0))
            if chart.stacked and series.kind in ("bar", "area"):
                stack_ends[key] = bases[-1] + value
        data = numpy.column_stack([numpy.reshape(points, (-1, 2)), bases])
        if series.kind == "bar":
            handles.append(_draw_bars(value_axes[series.axis], chart, index, data, sorted(set(positions.values()))))
        else:
            handles.append(_draw_curve(value_axes[series.axis], chart, index, data))
    _format_x_axis(primary, chart)
    for name, axes in value_axes.items():
        axis = axes.xaxis if is_horizontal else axes.yaxis
        axis.set_label_text(textwrap.fill(chart.value_label if name == "primary" else chart.secondary_label, 50))
        if name in chart.log_axes:
            _set_log_scale(axes, axis)
    if len(handles) > 1:
        names = [_wrap_label(series.name) for series in chart.series]
        primary.figure.legend(handles, names, loc="outside right center", frameon=False)


def _get_positions(chart: Chart) -> dict[str, float]:
    from matplotlib.dates import date2num

    if chart.x_type == "date":
        return {label: float(date2num(parse_date(label))) for label in chart.categories}  # type: ignore[no-untyped-call]
    return {label: chart.get_coordinate(label) or 0 for label in chart.categories}


def _draw_bars(axes: Any, chart: Chart, index: int, data: Any, all_positions: list[float]) -> Any:
    """`data` has one row of position, value and base for each bar."""
    series = chart.series[index]
    slots = [other.axis if chart.stacked else number for number, other in enumerate(chart.series)]
    bar_slots = list(dict.fromkeys(slots[number] for number, other in enumerate(chart.series) if other.kind == "bar"))
    group_width = BAR_GROUP_WIDTH * min(numpy.diff(all_positions), default=1)
    width = group_width / len(bar_slots)
    offset = width * (bar_slots.index(slots[index]) + 0.5) - group_width / 2
    colours = [
        _get_colour(series, point_index if len(series.colours) > 1 else 0, index)
        for point_index, value in enumerate(series.values)
        if value is not None
    ]
    draw = axes.barh if chart.kind == "horizontal_bar" else axes.bar
    return draw(data[:, 0] + offset, data[:, 1], width, data[:, 2], color=colours or None)


def _draw_curve(axes: Any, chart: Chart, index: int, data: Any) -> Any:
    series, is_horizontal = chart.series[index], chart.kind == "horizontal_bar"
    positions, values, bases = data[data[:, 0].argsort(kind="stable")].T
    colour = _get_colour(series, 0, index)
    if series.kind == "area":
        fill = axes.fill_betweenx if is_horizontal else axes.fill_between
        return fill(positions, bases, bases + values, color=colour, alpha=0.7)
    coordinates = (values, positions) if is_horizontal else (positions, values)
    style = "o" if series.kind == "dot" or len(positions) == 1 else "-"
    return axes.plot(*coordinates, style, color=colour, linewidth=2)[0]


def _format_x_axis(axes: Any, chart: Chart) -> None:
    is_horizontal = chart.kind == "horizontal_bar"
    axis = axes.yaxis if is_horizontal else axes.xaxis
    axis.set_label_text(textwrap.fill(chart.category_label, 50))
    if chart.x_type == "date":
        axis.axis_date()
    elif chart.x_type == "category":
        stride = math.ceil(len(chart.categories) / (MAX_HORIZONTAL_TICKS if is_horizontal else MAX_TICKS))
        labels = [_wrap_label(label) for label in chart.categories[::stride]]
        is_rotated = not is_horizontal and len(labels) * max(map(len, labels)) > MAX_TICK_CHARACTERS
        rotation = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_rotated else {}
        axis.set_ticks(range(0, len(chart.categories), stride), labels, **rotation)
        axis.set_inverted(is_horizontal)
    elif "x" in chart.log_axes:
        _set_log_scale(axes, axis)
    else:
        axis.get_major_formatter().set_useOffset(False)
        axis.get_major_locator().set_params(integer=True)


def _set_log_scale(axes: Any, axis: Any) -> None:
    from matplotlib.ticker import NullFormatter

    set_scale = axes.set_xscale if axis is axes.xaxis else axes.set_yscale
    set_scale("log")
    axis.set_major_formatter("{x:g}")  # the default formatter writes math markup, which `_STYLE` disables
    axis.set_minor_formatter(NullFormatter())


def _wrap_label(label: str) -> str:
    return textwrap.fill(label, 22, max_lines=2, placeholder="…")


def _get_colour(series: Series, index: int, default_index: int) -> str:
    from matplotlib.colors import is_color_like

    name = series.colours[index].lower() if index < len(series.colours) else ""
    spellings = (name.replace(" ", ""), f"xkcd:{name}")
    return next((colour for colour in spellings if name and is_color_like(colour)), f"C{default_index}")
