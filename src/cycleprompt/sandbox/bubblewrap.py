"""A pool of bubblewrap sandboxes: no network, no environment, and no files except Python's and a mounted project."""

import asyncio
import importlib.util
import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.sandbox.protocol import ExecutionResult, ProjectMount

SCRATCH_BYTES = 64 * 2**20
SCRATCH_DIRECTORY = "/.scratch"  # not /scratch, under which clusters keep projects
STARTUP_TIMEOUT = 30.0
ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
INSTALLATION_HELP = (
    "Model-written code runs only in a sandbox, which needs Linux and bubblewrap (apt install bubblewrap). "
    "On macOS or Windows use a Linux container, and inside it set `unsafe_no_sandbox`."
)
Supervisor = subprocess.Popen[bytes]


class BubblewrapSandbox:
    """Close it, or use it in a `with` block. `unconfined` drops bubblewrap and keeps the resource limits."""

    def __init__(self, workers: int | None = None, unconfined: bool = False) -> None:
        if sys.platform != "linux" or not (unconfined or shutil.which("bwrap")):
            raise SetupError(INSTALLATION_HELP)
        self._unconfined = unconfined
        self._worker_count = workers or len(os.sched_getaffinity(0))
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._threads = ThreadPoolExecutor(self._worker_count)
        self._lock = threading.Lock()
        self._idle: list[tuple[ProjectMount | None, Supervisor]] = []
        self._started: set[Supervisor] = set()
        if error := self._threads.submit(self._run_program, "", STARTUP_TIMEOUT, None).result().error:
            self.close()
            raise SetupError(f"No sandbox can start here ({error}). {INSTALLATION_HELP}")

    async def run(self, program: str, timeout: float, project: ProjectMount | None = None) -> ExecutionResult:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._run_program, program, timeout, project)

    def _run_program(self, program: str, timeout: float, project: ProjectMount | None) -> ExecutionResult:
        supervisor = self._acquire_supervisor(project)
        assert supervisor.stdin and supervisor.stdout
        with suppress(OSError, ValueError, TypeError):
            supervisor.stdin.write(json.dumps({"program": program, "timeout": timeout}).encode() + b"\n")
            supervisor.stdin.flush()
            line = supervisor.stdout.readline()
            result = ExecutionResult(**json.loads(line[1:]))
            if line.startswith(b"1"):  # the program left no files behind, so the sandbox can be reused
                with self._lock:
                    self._idle.append((project, supervisor))
            else:
                self._stop_supervisor(supervisor)
            return result
        return ExecutionResult(error=f"the sandbox ended: {format_one_line(self._stop_supervisor(supervisor)[-200:])}")

    def _acquire_supervisor(self, project: ProjectMount | None) -> Supervisor:
        """Return an idle supervisor that has `project` mounted, or start one."""
        with self._lock:
            for index, (mounted, _) in enumerate(self._idle):
                if mounted == project:
                    return self._idle.pop(index)[1]
            if len(self._idle) >= self._worker_count:
                self._stop_supervisor(self._idle.pop(0)[1])
        supervisor = subprocess.Popen(
            _build_command(self._unconfined, project),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=ENVIRONMENT,
            cwd=tempfile.mkdtemp(dir=self._scratch.name),
            start_new_session=True,
        )
        self._started.add(supervisor)
        return supervisor

    def _stop_supervisor(self, supervisor: Supervisor) -> str:
        """Kill `supervisor` and return its standard error."""
        self._started.discard(supervisor)
        supervisor.kill()
        with suppress(ValueError):  # another thread stopped it first
            return supervisor.communicate()[1].decode(errors="replace")
        return ""

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for supervisor in list(self._started):
            self._stop_supervisor(supervisor)
        self._scratch.cleanup()

    def __enter__(self) -> "BubblewrapSandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _build_command(unconfined: bool, project: ProjectMount | None) -> list[str]:
    python = os.path.realpath(sys.executable)
    mounts = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", python]
    mounts.append(str(Path(python).parent.parent / "lib"))
    numpy = importlib.util.find_spec("numpy")  # the tests of HumanEval+ need it
    assert numpy and numpy.origin
    numpy_parent = Path(numpy.origin).parent.parent
    mounts += [str(numpy_parent / "numpy"), str(numpy_parent / "numpy.libs")]
    search_path = {"prepend": [], "append": [str(numpy_parent)]}
    if project:
        mounts += [*site.getsitepackages(), *project.paths]
        search_path = {"prepend": list(project.import_paths), "append": [*site.getsitepackages(), str(numpy_parent)]}
    supervisor_source = Path(__file__).with_name("supervisor.py").read_text()
    command = [python, "-S", "-P", "-B", "-c", supervisor_source, json.dumps(search_path)]
    if unconfined:
        return command
    return [
        *(shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1"),
        *(
            "--cap-drop",
            "ALL",
            "--size",
            str(SCRATCH_BYTES),
            "--tmpfs",
            SCRATCH_DIRECTORY,
            "--chdir",
            SCRATCH_DIRECTORY,
        ),
        *(argument for path in mounts for argument in ("--ro-bind-try", path, path)),
        *(argument for path in ("/dev/null", "/dev/urandom") for argument in ("--dev-bind", path, path)),
        *("--remount-ro", "/", *command),
    ]
