"""Which definitions `check` reads, and the context that it gives them."""

import json
import subprocess
from pathlib import Path

import pytest

from cycleprompt.errors import SetupError
from cycleprompt.readers.python.reader import PythonReader
from support import write_files

FUNCTION = 'def f():\n    """Return one."""\n    return 1\n'


def read_subjects(*paths, **options):
    reader = PythonReader(map(Path, paths or ["."]), **{"context_tokens": 1500, **options})
    return {item.attributes["name"]: item for item in reader}, reader.skipped


def run_git(*arguments):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments], check=True, capture_output=True
    )


def test_abstract_definitions_are_skipped_and_empty_functions_and_overloads_are_not():
    Path("shapes.py").write_text('''
class Shape(abc.ABC):
    """A shape."""
    @abc.abstractmethod
    def corners(self):
        """Yield the corners."""
        yield from ()
    def area(self):
        """Return the area."""
        message = "override"
        raise NotImplementedError(message)
class Sized(typing.Protocol[T]):
    def size(self):
        """Return the size."""
class Failure(Exception):
    """It failed."""
class Counter:
    """Counts upwards."""
    def step(self):
        self.count -= 1
@typing.overload
def parse(text: str):
    """Return a number."""
def parse(text):
    return text
def erase(path):
    """Erase the file."""
def known():  # cycleprompt: ignore
    """Return one."""
# cycleprompt: ignore (deliberate)
@cache
def above():
    """Return one."""
''')
    Path("generated.py").write_text(f"# cycleprompt: ignore-file\n{FUNCTION}")
    subjects, skipped = read_subjects()
    assert list(subjects) == ["Counter", "parse", "erase"]
    assert subjects["parse"].text == "parse(text: str): Return a number."
    assert skipped == {
        "abstract definitions": 4,
        "classes without methods": 1,
        "definitions without a docstring": 2,
        "definitions with an ignore comment": 2,
        "files with an ignore comment": 1,
    }


PROJECT = {
    "pyproject.toml": "",
    "src/app/__init__.py": "from .limits import *\n",
    "src/app/limits.py": "BASE = 10\nTIMEOUT = BASE * 3\nUNUSED = 1\nRETRIES = {}\nRETRIES['get'] = 7\n",
    "src/app/base.py": 'class Base:\n    def scale(self):\n        """Secret."""\n        return 5\n'
    "    def other(self): 1\n",
    "src/app/client.py": '''
import app.limits as limits
from app import TIMEOUT
from . import base

class Client(base.Base):
    unit = "s"
    def get_timeout(self):
        """Return 150."""
        return TIMEOUT * self.scale()
    def get_retries(self):
        """Return 7."""
        def read_limit():
            """Return 7."""
            return limits.RETRIES[key]
        key = "get"
        return read_limit()
''',
}


def test_context_follows_imports_and_base_classes_without_docstrings():
    write_files(PROJECT)
    subjects, _ = read_subjects("src/app/client.py")
    context = subjects["Client.get_timeout"].attributes["context"]
    assert all(text in context for text in ("TIMEOUT = BASE * 3", "BASE = 10", "return 5", "unit = 's'"))
    assert not any(text in context for text in ("UNUSED", "RETRIES", "Secret", "other", "get_retries"))
    context = subjects["Client.get_retries.read_limit"].attributes["context"]
    assert "RETRIES['get'] = 7" in context and "key = 'get'" in context and "Return 7" not in context


def test_context_keeps_nearest_definitions_within_budget():
    Path("a.py").write_text(f"FAR = {'9' * 200}\nNEAR = FAR + 1\n{FUNCTION.replace('return 1', 'return NEAR')}")
    attributes = read_subjects(context_tokens=20)[0]["f"].attributes
    assert (attributes["context"], attributes["omitted_count"]) == ("# The same module\nNEAR = FAR + 1\n", 1)


def test_circular_imports_end():
    write_files({"a.py": f"from b import X\n{FUNCTION.replace('return 1', 'return X')}", "b.py": "from a import X\n"})
    assert "from a import X" in read_subjects()[0]["f"].attributes["context"]


def test_only_project_files_are_read():
    names = ["a.py", "tools/build/__init__.py", "out/keep.py", "out/b.py", "tools/c_pb2.py", "legacy/d.py"]
    names += ["build/e.py", "node_modules/f.py", "env/g.py", "conda/h.py", ".tox/i.py"]
    write_files(dict.fromkeys(names, FUNCTION) | {"env/pyvenv.cfg": "", "conda/conda-meta/history": ""})
    write_files({".gitignore": "out/*\n!out/keep.py\n*_pb2.py\n", ".git/HEAD": ""})
    Path("link").symlink_to("legacy")
    reader = PythonReader([Path()], exclude=["legacy/"], context_tokens=0)
    assert [item.id for item in reader] == ["a.py:1", "out/keep.py:1", "tools/build/__init__.py:1"]
    expected = {
        "environment and build directories": 4,
        "git-ignored paths": 2,
        "excluded files": 1,
        "symbolic links": 1,
    }
    assert reader.skipped == expected
    assert read_subjects("tools")[1] == {"git-ignored paths": 1}
    assert read_subjects("out/b.py")[0] and not read_subjects("legacy/d.py", exclude=["legacy/*"])[0]


def test_notebook_cells_form_one_module():
    sources = [
        "%matplotlib inline\n!ls\nRATE = 2",
        "%%bash\nRATE=3",
        f"\n{FUNCTION} + RATE".replace("\n +", " +"),
    ]
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    text = json.dumps({"cells": [{"cell_type": "markdown", "source": "Notes"}, *cells]}, indent=1)
    write_files({"n.ipynb": text})
    subjects, skipped = read_subjects()
    assert (subjects["f"].id, skipped) == ("n.ipynb:cell_4:2", {"notebook cells that are not Python": 1})
    assert "RATE = 2" in subjects["f"].attributes["context"]
    assert "def f()" in text.split("\n")[subjects["f"].attributes["line"] - 1]


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{FUNCTION}".replace("one", "é").replace("\n", "\r\n").encode(),
        f"# coding: latin-1\n{FUNCTION}".replace("one", "é").encode("latin-1"),
        FUNCTION.replace("one", "é").replace("\n", "\r").encode(),
    ],
)
def test_source_is_decoded_as_python_decodes_it(content):
    Path("a.py").write_bytes(content)
    assert read_subjects()[0]["f"].text == "Return é."


def test_diff_selects_changed_definitions_and_their_dependents():
    write_files(PROJECT)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        run_git(*arguments)
    assert read_subjects(diff="HEAD")[0] == {}
    limits = PROJECT["src/app/limits.py"].replace("BASE = 10", "BASE = 100")
    write_files(
        {"src/app/limits.py": limits, "src/app/client.py": "\n\n" + PROJECT["src/app/client.py"], "new.py": FUNCTION}
    )
    subjects, skipped = read_subjects(diff="HEAD")
    assert (list(subjects), skipped["unchanged definitions"]) == (["f", "Client.get_timeout"], 3)
    with pytest.raises(SetupError, match="not a git revision"):
        read_subjects(diff="--output=written")
