"""Every prompt is a Jinja template in this package. A user's file of the same name replaces it."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from cycleprompt.errors import SetupError, reject_unknown_names

PREFILL_MARKER = "\n>>> "  # on a template's last line, it precedes the start of the response
_ENVIRONMENT = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)


class RenderedPrompt(NamedTuple):
    prompt: str
    prefill: str


class PromptTemplates:
    """The built-in templates, with those in `directory` in their place, and with `extra_templates` added.

    Attributes:
        user_templates: The templates that are not built in, by name.
    """

    def __init__(self, directory: Path | None = None, extra_templates: Mapping[str, str] | None = None) -> None:
        built_in = read_templates(Path(__file__).parent)
        overrides = read_templates(directory) if directory else {}
        if directory and not overrides:
            raise SetupError(f"`prompts`: {directory} holds no NAME.j2 files.")
        reject_unknown_names(overrides, built_in, "prompt", str(directory))
        for name, text in overrides.items():
            check_variables(text, find_variables(built_in[name], name), f"{directory}/{name}.j2")
        self.user_templates = {**overrides, **(extra_templates or {})}
        self._templates = built_in | self.user_templates

    def render(self, name: str, values: Mapping[str, Any]) -> RenderedPrompt:
        try:
            return RenderedPrompt(*(part.render(values).strip() for part in _compile_template(self._templates[name])))
        except jinja2.TemplateError as error:
            raise SetupError(f"The prompt '{name}' cannot be rendered: {error}.") from error


def read_templates(directory: Path) -> dict[str, str]:
    try:
        return {path.stem: path.read_text("utf-8-sig") for path in sorted(directory.glob("[!.]*.j2"))}
    except UnicodeDecodeError as error:
        raise SetupError(f"A prompt in {directory} is not UTF-8 text. Save it as UTF-8.") from error


def find_variables(text: str, location: str) -> set[str]:
    """Return the variables of a template. `location` names it in a syntax error."""
    try:
        trees = [_ENVIRONMENT.parse(part) for part in _split_prefill(text)]
    except jinja2.TemplateSyntaxError as error:
        raise SetupError(f"{location}, line {error.lineno}: {error.message}") from error
    return {name for tree in trees for name in jinja2.meta.find_undeclared_variables(tree)}


def check_variables(text: str, known_variables: Iterable[str], location: str) -> None:
    reject_unknown_names(sorted(find_variables(text, location)), known_variables, "variable", location)


def _split_prefill(text: str) -> tuple[str, str]:
    """Only the last line can be a prefill, so a prompt may contain doctests."""
    prompt, marker, prefill = text.rstrip().rpartition(PREFILL_MARKER)
    return (prompt, prefill) if marker and "\n" not in prefill else (text, "")


@cache
def _compile_template(text: str) -> list[jinja2.Template]:
    return [_ENVIRONMENT.from_string(part) for part in _split_prefill(text)]
