"""Timing functions, commands and peers."""

import json
import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import COMMAND, ROOT


@dataclass(frozen=True)
class ProcessTiming:
    """`output_lines` and `error_lines` hold each line of a standard stream, after the seconds at which it came."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output_lines: list[tuple[float, str]]
    error_lines: list[tuple[float, str]]


def create_run_name():
    return f"run-{uuid.uuid4().hex[:8]}"


def time_function(function, *arguments, **options):
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def time_process(*arguments):
    start_time = time.perf_counter()

    def read_lines(stream):
        return [(time.perf_counter() - start_time, line.rstrip()) for line in stream]

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, arguments)), **pipes) as process, ThreadPoolExecutor(2) as pool:
        output_lines, error_lines = pool.map(read_lines, (process.stdout, process.stderr))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), error_lines[-20:]
    seconds, cpu_seconds = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime
    return ProcessTiming(seconds, cpu_seconds, usage.ru_maxrss / 1024, output_lines, error_lines)


def time_command(*arguments):
    return time_process(*COMMAND, *arguments)


def run_peer(options, name, *arguments, command_prefix=()):
    """Return the result of the function `name` in peers.py, which runs in the peers' environment."""
    python = options.peers / "bin/python"
    if not python.exists():
        sys.exit(f"No peers in {options.peers}. Run benchmarks/setup-peers first.")
    command = [*command_prefix, python, Path(__file__).with_name("peers.py"), name, json.dumps(arguments, default=str)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stderr[-3000:]
    return json.loads(process.stdout.splitlines()[-1])


@contextmanager
def start_scripted_server(delay):
    """Yield the settings that reach a scripted server in a separate process."""
    command = [sys.executable, ROOT / "tests/scripted.py", str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield {"model": "openai:scripted", "base_url": server.stdout.readline().strip()}


def format_flags(settings):
    return [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
