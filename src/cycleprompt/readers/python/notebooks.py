"""A Jupyter notebook's code cells as one Python module."""

import json
import re
from dataclasses import dataclass

from cycleprompt.parsing.python import parse_module
from cycleprompt.parsing.source_text import normalize_newlines

_FOREIGN_CELL = re.compile(r"\s*%%(?!(?:time|timeit|capture|prun)\b)")  # these magics have a Python body
_MAGIC_LINE = re.compile(r"^([ \t]*)(?:[\w, ]+= *)?[%!](?![= ]).*$|^([ \t]*)(?:[!?].*|[\w.]+\?\??)$", re.MULTILINE)


@dataclass(frozen=True)
class CellLine:
    """Where a line of the module comes from: its cell, its line in that cell, and its line in the JSON file."""

    cell: int
    line: int
    file_line: int


@dataclass(frozen=True)
class Notebook:
    text: str
    lines: list[CellLine]
    invalid_cell_count: int


def parse_notebook(content: str) -> Notebook:
    """Replace IPython's magics with `pass`, and omit cells that are not Python. Raises ValueError for other JSON."""
    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(content)["cells"]]
    except (KeyError, TypeError) as error:
        raise ValueError("it is not a notebook in format 4") from error
    source_keys = [content.count("\n", 0, match.start()) + 1 for match in re.finditer(r'"source"\s*:', content)]
    file_line_count = content.count("\n") + 1
    texts, lines, invalid_cell_count = [], [], 0
    for index, (cell_type, text) in enumerate(cells):
        if cell_type != "code":
            continue
        text = normalize_newlines(text)
        if not parse_module(text) and not _FOREIGN_CELL.match(text):
            text = _MAGIC_LINE.sub(r"\1\2pass", text)
        if not parse_module(text):
            invalid_cell_count += 1
            continue
        texts.append(text)
        # Jupyter writes one source line on each line of the file, after the key.
        key_line = source_keys[index] if len(source_keys) == len(cells) else 0
        for number in range(1, text.count("\n") + 2):
            lines.append(CellLine(index + 1, number, min(key_line + number, file_line_count)))
    return Notebook("\n".join(texts), lines, invalid_cell_count)
