import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT, create_image, run_command

WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, transformers=None, ray=None); import cycleprompt.__main__"


def test_wheel_contains_every_package_file():
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(Path.cwd()), versions=["standard"])
    files = {path.relative_to(ROOT / "src").as_posix() for path in (ROOT / "src").rglob("*.*") if path.suffix != ".pyc"}
    assert "cycleprompt/py.typed" in files and files <= set(zipfile.ZipFile(wheel).namelist())


def test_every_import_is_a_declared_dependency():
    """Only the local provider may need the `local` extra. The sandbox's pytest is the user's own."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, distributions = project["optional-dependencies"], packages_distributions()
    for path in (ROOT / "src").rglob("*.py"):
        requirements = [*project["dependencies"], *extras["parquet"], *extras["ray"], "cycleprompt", "pytest"]
        requirements += extras["local"] if path.parent.name == "local" else []
        declared = {canonicalize_name(Requirement(text).name) for text in requirements}
        modules = set(re.findall(r"^ *(?:import|from(?= \S+ import)) (\w+)", path.read_text(), re.MULTILINE))
        for module in modules - sys.stdlib_module_names - declared:
            assert declared & set(map(canonicalize_name, distributions[module])), f"{path} imports {module}"


def test_without_torch_server_works_and_error_names_extra(server):
    def run_caption(*flags):
        return subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, "caption", create_image(), *flags], capture_output=True, text=True
        )

    assert run_caption(*server.flags).returncode == 0
    refused = run_caption()
    assert refused.returncode == 2 and "'local' extra" in refused.stderr and "Traceback" not in refused.stderr


def test_help_imports_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = run_command("caption", "--help")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "--sidecar" in process.stdout and "typer" in imported
    assert not imported & {"torch", "openai", "PIL", "numpy", "jinja2", "rich", "asyncio"}
