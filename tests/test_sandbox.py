import asyncio
import socket
from pathlib import Path

import pytest

from cycleprompt.errors import SetupError
from cycleprompt.readers.python.project import build_project_mount, locate_module
from cycleprompt.sandbox.bubblewrap import BubblewrapSandbox
from cycleprompt.sandbox.protocol import ExecutionResult
from support import write_files

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def run_program():
    with BubblewrapSandbox(1) as sandbox:
        yield lambda program, timeout=10: asyncio.run(sandbox.run(program, timeout))


def test_program_can_import_numpy(run_program):
    assert run_program("import numpy\nRESULT = numpy.arange(4).sum()") == ExecutionResult(result="6")


@pytest.mark.parametrize(
    "program",
    [
        "import sys; print('passed'); sys.exit(0)",
        "import os; os._exit(0)",
        "import os\nfor stream in range(9):\n"
        '  try: os.write(stream, b\'1{"result": ""}\\n\')\n  except OSError: pass\nos._exit(0)',
        "bytearray(3 * 2**30)",
        "import os; os.fork()",
        "open('big', 'wb').write(bytes(2**23))",
        "RESULT = 'x' * 2**23",
    ],
)
def test_early_exit_or_exceeded_limit_is_an_error(run_program, program):
    assert run_program(program).error
    assert not run_program("pass").error


def test_timeout_ends_program(run_program):
    assert run_program("while True: pass", 0.2).error == "timed out"


def test_program_sees_no_files_environment_or_network(monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    Path("secret").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as listener, BubblewrapSandbox(1) as sandbox:
        programs = {
            f"open({str(Path('secret').resolve())!r})": "FileNotFoundError",
            "import os; os.environ['SECRET']": "KeyError",
            f"import socket; socket.socket().connect({listener.getsockname()})": "ConnectionRefusedError",
        }
        for program, error in programs.items():
            assert asyncio.run(sandbox.run(program, 10)).error.startswith(error)


def test_programs_leave_nothing_for_each_other(run_program):
    assert not run_program("import math; math.pi = 3; open('a', 'w'); open('/.scratch/b', 'w')").error
    assert not run_program(
        "import math, os; assert math.pi > 3 and not os.listdir() and not os.path.exists('/.scratch/b')"
    ).error


def test_missing_bubblewrap_is_refused_unless_unconfined(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="apt install bubblewrap"):
        BubblewrapSandbox()
    with BubblewrapSandbox(1, unconfined=True) as sandbox:
        assert asyncio.run(sandbox.run("RESULT = 1", 10)).result == "1"


@pytest.mark.parametrize(("marker", "data_error"), [("pyproject.toml", ""), ("notes.txt", "FileNotFoundError")])
def test_project_is_importable_and_read_only_without_hidden_files(marker, data_error):
    write_files({marker: "", ".env": "KEY=1", "data.txt": "1", "shop/__init__.py": "import pydantic\nRATE = 3"})
    project, root = build_project_mount(locate_module(Path("shop/__init__.py"))), Path.cwd()
    with BubblewrapSandbox(1) as sandbox:

        def get_error(program, project=project):
            return asyncio.run(sandbox.run(program, 30, project)).error.partition(":")[0]

        assert get_error("import shop; assert shop.RATE == 3") == ""
        assert get_error("import shop", None) == "ModuleNotFoundError"
        assert get_error(f"open('{root}/shop/__init__.py', 'w')") == "OSError"
        assert get_error(f"open('{root}/.env')") == "FileNotFoundError"
        assert get_error(f"open('{root}/data.txt')") == data_error
