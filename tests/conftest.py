import os
import shutil

import pytest
from hypothesis import settings

from review_support import browser, open_page, start_review  # noqa: F401  (fixtures)
from scripted import ScriptedServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    for name in (
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "OPENROUTER_API_KEY",
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_ENDPOINT",
        "OLLAMA_HOST",
        "OLLAMA_NUM_PARALLEL",
        "CYCLEPROMPT_CONFIG",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    running = ScriptedServer()
    yield running
    running.close()


def pytest_runtest_setup(item):
    if item.get_closest_marker("sandbox") and not shutil.which("bwrap"):
        pytest.skip("needs Linux and bubblewrap (apt install bubblewrap)")


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):  # a worker of pytest-xdist reports to the main process
        return
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("SKIPS_FAIL"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
