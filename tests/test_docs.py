"""Runs the examples in the docs, and those of earlier releases, with every named model replaced by a scripted one."""

import re
import runpy
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cycleprompt
from cycleprompt.cli import app
from cycleprompt.settings import Settings
from cycleprompt.storage.edits import ItemState
from cycleprompt.storage.store import Store
from docs_inputs import create_example_inputs, set_example_responses
from scripted_batches import BatchServer
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED_PAGES = sorted((ROOT / "tests/fixtures").glob("examples_*/*.md"))
DRY_RUN_FLAGS = {"--drift", "--da-score", "--engine"}  # these need real models or a cluster, and have their own tests


@pytest.fixture
def example_project(monkeypatch):
    parse_keywords = Settings.from_keywords
    with closing(BatchServer()) as server:

        def use_scripted_models(keywords):
            parse_keywords(keywords)
            if not isinstance(keywords.get("model") or "", str):
                return parse_keywords(keywords)
            kept = {
                name: value
                for name, value in keywords.items()
                if not name.endswith(("model", "base_url", "api_key_env"))
            }
            image_model = {"image_model": "openai:scripted"} if keywords.get("image_model") else {}
            prices = {"price": ["openai:scripted=1,1"]}
            return parse_keywords(kept | image_model | prices | server.options | {"reader": "openai:scripted"})

        monkeypatch.setattr(Settings, "from_keywords", use_scripted_models)
        shutil.copytree(ROOT / "examples", "examples")
        create_example_inputs()
        set_example_responses(server)
        yield


def find_code_blocks(page):
    return re.findall(r"(?ms)^```(sh|python|toml)\n(.*?)^```", page.read_text())


def run_example_command(line):
    arguments = shlex.split(line.partition(" > ")[0], comments=True)
    if DRY_RUN_FLAGS & set(arguments):
        arguments.append("--dry-run")
    if arguments[0] == "review":  # it serves until it is interrupted, so parse its arguments and accept the first item
        arguments.append("--help")
        with Store.open_for_editing(Path(arguments[1])) as store:
            store.edits.save_state(1, ItemState(decision="accepted"))
    invocation = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert invocation.exit_code == 0, (line, invocation.output)


def has_runnable_examples(page):
    return (
        find_code_blocks(page)
        and not page.stem.startswith(("results", "performance"))
        and page.parent.name != "reference"
    )


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "page", [*filter(has_runnable_examples, PAGES), *RELEASED_PAGES], ids=lambda page: f"{page.parent.name}/{page.stem}"
)
def test_examples_run(page, example_project):
    namespace = {}
    for language, text in find_code_blocks(page):
        if language == "python":
            exec(text, namespace)
        elif language == "toml":
            Path("example.toml").write_text(text)
            Settings.from_keywords(cycleprompt.read_config("example.toml"))
        else:
            for line in re.findall(r"(?m)^cycleprompt (.*)", text.replace("\\\n", " ")):
                run_example_command(line)


def test_reference_matches_program():
    pages = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["generate_pages"]()
    stored_pages = {path.name: path.read_text() for path in (ROOT / "docs/reference").iterdir()}
    assert stored_pages == pages, "Run scripts/generate_reference.py."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor
