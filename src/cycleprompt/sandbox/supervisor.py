"""Runs inside the sandbox, on the standard library alone: forks one confined child for each program it is sent."""

import collections  # noqa: F401  (what solutions usually import is loaded once, before the forks)
import contextlib
import ctypes
import errno
import json
import math  # noqa: F401
import os
import random
import resource
import select
import shutil
import signal
import struct
import sys
import time
import types
import typing

MEMORY_BYTES = 2 * 2**30
OUTPUT_BYTES = 4 * 2**20
LIBC = ctypes.CDLL(None, use_errno=True)

# For each machine: its audit number, prlimit64, and the calls that are denied: clone, clone3, fork, vfork (no new
# processes or threads), and shmget, msgget, semget, mq_open (memory that no limit counts and that outlives a child).
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 302, (56, 435, 57, 58, 29, 68, 64, 240)),
    "aarch64": (0xC00000B7, 261, (220, 435, 194, 186, 190, 180)),
}


def build_seccomp_filter() -> bytes:
    """Return a filter that limits processes and that, unlike RLIMIT_NPROC, binds root too."""
    machine, prlimit, denied = SYSTEM_CALLS[os.uname().machine]
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    allow, deny = (finish, 0, 0, 0x7FFF0000), (finish, 0, 0, 0x50000 | errno.EPERM)
    rules = [(load, 0, 0, 4), (if_equal, 1, 0, machine), deny, (load, 0, 0, 0), (if_at_least, 0, 1, 2**30), deny]
    for number in denied:
        rules += [(if_equal, 0, 1, number), deny]
    rules += [(if_equal, 0, 3, prlimit), (load, 0, 0, 16), (if_equal, 1, 0, 0), deny, allow]  # its own limits only
    return b"".join(struct.pack("HBBI", *rule) for rule in rules)


def prctl(option: int, *values: typing.Any) -> None:
    padded = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in (*values, 0, 0, 0, 0)[:4]]
    if LIBC.prctl(option, *padded):
        raise OSError(ctypes.get_errno(), "prctl failed")


def confine_process(rules: bytes, timeout: float) -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null_descriptor, stream)
    for limit, value in (
        (resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, OUTPUT_BYTES),
        (resource.RLIMIT_CPU, int(timeout) + 2),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(limit, (value, value))
    buffer = ctypes.create_string_buffer(rules)
    prctl(38, 1)  # PR_SET_NO_NEW_PRIVS
    prctl(22, 2, struct.pack("HP", len(rules) // 8, ctypes.addressof(buffer)))  # PR_SET_SECCOMP


def execute_program(program: str) -> dict[str, str]:
    module = sys.modules["solution"] = types.ModuleType("solution")
    random.seed(0)
    try:
        exec(compile(program, "solution.py", "exec", dont_inherit=True), module.__dict__)
    except BaseException as error:
        return {"error": f"{type(error).__name__}: {error}"[:300].rstrip(": ")}
    return {"result": str(module.__dict__.get("RESULT", ""))}


def supervise_program(program: str, timeout: float, rules: bytes) -> bytes:
    nonce = os.urandom(16)  # a report without it was written by the program
    read_descriptor, write_descriptor = os.pipe()
    child = os.fork()
    if not child:
        try:
            confine_process(rules, timeout)
            with open(write_descriptor, "wb") as report:
                report.write(nonce + json.dumps(execute_program(program)).encode())
        finally:
            os._exit(0)
    os.close(write_descriptor)
    received, deadline, error = b"", time.monotonic() + timeout, "timed out"
    while select.select([read_descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
        received += (chunk := os.read(read_descriptor, 2**20))
        if len(received) > OUTPUT_BYTES:
            error = "too much output"
            break
        if not chunk:
            error = "" if received.startswith(nonce) else "ended early"
            break
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(read_descriptor)
    return json.dumps({"error": error}).encode() if error else received[len(nonce) :]


def main() -> None:
    prctl(4, 0)  # PR_SET_DUMPABLE: no child can read or trace this process
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # as process 1 with no handlers, no child can signal it
    search_path = json.loads(sys.argv.pop())
    sys.path[:] = [*search_path["prepend"], *sys.path, *search_path["append"]]
    rules, scratch_root = build_seccomp_filter(), os.getcwd()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        scratch = os.path.join(scratch_root, os.urandom(4).hex())
        os.mkdir(scratch)
        os.chdir(scratch)
        response = supervise_program(request["program"], request["timeout"], rules)
        with contextlib.suppress(OSError):
            shutil.rmtree(scratch)
        clean = os.access(scratch_root, os.R_OK | os.W_OK) and not os.listdir(
            scratch_root
        )  # if not, the next gets a new sandbox
        sys.stdout.buffer.write(b"%d%s\n" % (clean, response))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
