"""An evaluation's table, as cells and as Markdown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cycleprompt.evaluation.rows import Row

Columns = dict[str, Callable[[Row], str]]


@dataclass(frozen=True)
class Table:
    """`data` names the data file, `roles` maps a role to its model, and `unit` is what a row's `n` counts."""

    benchmark: str
    data: str
    roles: dict[str, str]
    rows: list[Row]
    unit: str
    notes: list[str]

    def build_cells(self) -> list[list[list[str]]]:
        """Return several narrow tables, each a header and its rows, without empty rows or columns."""
        by_type: Columns = {
            name: partial(_format_category, name) for row in self.rows for name in row.get("by_type", ())
        }
        tables = []
        for columns in (_ACCURACY_COLUMNS, by_type, _DA_COLUMNS, _STEP_COLUMNS, _COST_COLUMNS):
            used = {title: formatter for title, formatter in columns.items() if any(map(formatter, self.rows))}
            lines = [[row["method"], *(formatter(row) for formatter in used.values())] for row in self.rows]
            if not all(title.startswith("published") for title in used):
                tables.append([["method", *used], *(line for line in lines if any(line[1:]))])
        return tables

    def to_markdown(self) -> str:
        heading = f"{self.benchmark} ({self.data}), {self.rows[0]['n']} {self.unit}."
        roles = "\n".join(f"- {role}: {model}" for role, model in self.roles.items())
        return "\n\n".join(filter(None, [heading, roles, *map(_format_markdown, self.build_cells()), *self.notes]))


def _format_markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * width for width in widths]
    padded = (map(str.ljust, line, widths) for line in [lines[0], rule, *lines[1:]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _format_share(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.3f}"


def _format_interval(bounds: Sequence[float] | None, sign: str = "") -> str:
    return f"[{_format_share(bounds[0], sign)}, {_format_share(bounds[1], sign)}]" if bounds else ""


def _format_category(category: str, row: Row) -> str:
    return _format_share(row.get("by_type", {}).get(category))


def _format_estimate(key: str, interval_key: str, row: Row, sign: str = "") -> str:
    return f"{_format_share(row.get(key), sign)} {_format_interval(row.get(interval_key), sign)}".strip()


def _format_share_of(key: str, count_key: str, row: Row) -> str:
    return f"{_format_share(row[key])} of {row[count_key]}" if row.get(count_key) else ""


def _format_per_item(key: str, format_spec: str, row: Row) -> str:
    if not row["items"]:
        return ""
    return "unknown" if row[key] is None else format(row[key] / row["items"], format_spec)


_ACCURACY_COLUMNS: Columns = {
    "accuracy": partial(_format_estimate, "accuracy", "interval"),
    "against once": partial(_format_estimate, "difference", "difference_interval", sign="+"),
    "fixed": lambda row: str(row.get("fixed", "")),
    "broken": lambda row: str(row.get("broken", "")),
    "failed": lambda row: str(row["failed"] or ""),
    "published": lambda row: _format_share(row["published"].get("accuracy")),
}
_DA_COLUMNS: Columns = {
    "DA p": partial(_format_estimate, "da_p", "da_p_interval"),
    "p against once": lambda row: _format_interval(row.get("da_p_difference_interval"), "+"),
    "DA n": partial(_format_estimate, "da_n", "da_n_interval"),
    "published p, n": lambda row: ", ".join(
        _format_share(row["published"][key]) for key in ("da_p", "da_n") if key in row["published"]
    ),
}
_STEP_COLUMNS: Columns = {
    "accuracy by cycle": lambda row: " ".join(map(_format_share, row.get("by_cycle", ()))),
    "accuracy when consistent": partial(_format_share_of, "right_when_consistent", "consistent"),
    "step pairs ordered correctly": partial(_format_share_of, "score_concordance", "score_pairs"),
}
_COST_COLUMNS: Columns = {
    "calls per item": partial(_format_per_item, "calls", ".1f"),
    "input tokens": partial(_format_per_item, "input_tokens", ",.0f"),
    "output tokens": partial(_format_per_item, "output_tokens", ",.0f"),
    "dollars": partial(_format_per_item, "cost", ".4f"),
    "seconds": partial(_format_per_item, "seconds", ".2f"),
}
