"""Assembles the page from its assets. It loads nothing but images and, from the server, JSON."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

ASSET_DIRECTORY = Path(__file__).with_name("assets")
# A page on disk cannot import modules, so the scripts are concatenated in this order.
SCRIPT_NAMES = (
    "dom",
    "sources",
    "view_state",
    "entries",
    "histogram",
    "list",
    "diff",
    "values",
    "claims",
    "plots",
    "overview",
    "steps",
    "item",
    "editing",
    "controls",
    "keys",
    "app",
)
STYLE_NAMES = ("base", "layout", "item")


def render_page(documents: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield the page's HTML in chunks. Each `(name, JSON text)` is its own element, parsed only when needed."""
    script = "".join(_read_asset(f"{name}.js") for name in SCRIPT_NAMES)
    style = "".join(_read_asset(f"{name}.css") for name in STYLE_NAMES)
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    yield _read_asset("page.html").replace("SCRIPT_DIGEST", script_digest).replace("STYLE_SHEET", style)
    for name, json_text in documents:
        escaped_text = json_text.replace("<", "\\u003c")  # so that no value can close the element
        yield f'<script type="application/json" id="data-{name}">{escaped_text}</script>\n'
    yield f"<script>{script}</script>\n"


def _read_asset(name: str) -> str:
    return (ASSET_DIRECTORY / name).read_text("utf-8")
