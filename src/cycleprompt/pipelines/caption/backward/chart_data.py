"""The data of a chart, as a model extracts it from a caption or reads it from an image."""

import math
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, model_validator

from cycleprompt.parsing.structured import COERCE_TO_TEXT, limit_length

MAX_POINTS = 400
MAX_SERIES = 24
MAX_MAGNITUDE = 1e100
_DATE_FORMATS = ("%Y", "%Y-%m", "%b %Y", "%B %Y", "%b %d, %Y", "%B %d, %Y", "%d %b %Y", "%d %B %Y")

Label = Annotated[str, BeforeValidator(lambda text: text[:200]), COERCE_TO_TEXT, limit_length(80)]
# The schema omits the bounds, because grammars for constrained decoding cannot express them.
Value = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE), WithJsonSchema({"type": "number"})]
ChartKind = Literal["vertical_bar", "horizontal_bar", "line", "area", "dot", "scatter", "pie", "other"]
SeriesKind = Literal["bar", "line", "area", "dot"]
_SERIES_KINDS: dict[str, SeriesKind] = {"line": "line", "area": "area", "dot": "dot", "scatter": "dot"}


class Series(BaseModel):
    name: Label = ""
    kind: SeriesKind | None = None  # None selects the chart's kind
    axis: Literal["primary", "secondary"] = "primary"
    colours: list[Label] = Field(default=[], max_length=MAX_POINTS)  # one for the series, or one for each bar or slice
    x: list[Label] = Field(default=[], max_length=MAX_POINTS)  # empty selects the chart's categories
    values: list[Value | None] = Field(max_length=MAX_POINTS)
    estimated: bool = False  # the values were read from an axis, not from printed numbers

    def get_points(self) -> list[tuple[str, float]]:
        return [(x, value) for x, value in zip(self.x, self.values, strict=True) if value is not None]


class Chart(BaseModel):
    """After validation every series has its own `x` and `kind`, and `categories` lists every x value."""

    kind: ChartKind
    stacked: bool = False
    title: Label = ""
    x_type: Literal["category", "number", "date"] = "category"
    category_label: Label = ""
    value_label: Label = ""
    secondary_label: Label = ""
    log_axes: list[Literal["x", "primary", "secondary"]] = []
    categories: list[Label] = Field(default=[], max_length=MAX_POINTS)
    series: list[Series] = Field(default=[], max_length=MAX_SERIES)

    @model_validator(mode="after")
    def _normalize(self) -> Self:
        if self.kind == "other":
            return self
        self._merge_single_value_series()
        for series in self.series:
            series.x = series.x or list(self.categories)
            series.kind = series.kind or _SERIES_KINDS.get(self.kind, "bar")
            if len(series.x) != len(series.values):
                raise ValueError(f"series {series.name!r} has {len(series.values)} values for {len(series.x)} x values")
        values = [value for series in self.series for _, value in series.get_points()]
        if not values:
            raise ValueError("it has no values")
        if self.kind == "pie" and (len(self.series) > 1 or min(values) < 0 or max(values) == 0):
            raise ValueError("a pie needs one series of positive values")
        if all(series.axis == "secondary" for series in self.series):
            for series in self.series:
                series.axis = "primary"
        self._resolve_x_axis()
        return self

    def _merge_single_value_series(self) -> None:
        """Models often put each bar or slice in its own series."""
        if self.kind not in ("vertical_bar", "horizontal_bar", "pie") or len(self.series) < 2:
            return
        if any(len(series.values) != 1 or series.axis == "secondary" for series in self.series):
            return
        labels = self.categories
        if all(series.x for series in self.series):
            labels = [series.x[0] for series in self.series]
        if len(set(labels)) == len(self.series):
            merged = Series(
                colours=[series.colours[0] if series.colours else "" for series in self.series],
                x=labels,
                values=[series.values[0] for series in self.series],
                estimated=any(series.estimated for series in self.series),
            )
            self.series = [merged]

    def _resolve_x_axis(self) -> None:
        labels = list(dict.fromkeys([*self.categories, *(x for series in self.series for x in series.x)]))
        has_shared_x = all(series.x == labels for series in self.series)
        if self.x_type == "category" and (self.kind == "scatter" or not (has_shared_x or self.categories)):
            self.x_type = "number"
        parse = parse_date if self.x_type == "date" else parse_number
        if self.kind == "pie" or any(parse(label) is None for label in labels):
            self.x_type = "category"
        self.categories = labels

    def get_coordinate(self, label: str) -> float | None:
        """Return the position of `label` on this chart's x axis. A date is a fractional year."""
        if self.x_type != "category":
            return parse_coordinate(label)
        return self.categories.index(label) if label in self.categories else None

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {"series": series.name, "category": x, "value": value}
            for series in self.series
            for x, value in zip(series.x, series.values, strict=False)
        ]


def parse_number(label: str) -> float | None:
    try:
        number = float(label.strip(" %$€£").replace(",", "").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and abs(number) <= MAX_MAGNITUDE else None


def parse_date(label: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(label.strip()).replace(tzinfo=None)
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(label.strip(), date_format)
    return None


@lru_cache(maxsize=4096)
def parse_coordinate(label: str) -> float | None:
    """Return a number, or a date as a fractional year, so that "2020" and "2020-01-01" are equal."""
    number, date = parse_number(label), parse_date(label)
    if number is not None or date is None:
        return number
    return date.year + (date - datetime(date.year, 1, 1)).total_seconds() / (366 * 86_400)
