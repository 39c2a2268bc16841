"""The interface for running untrusted Python."""

from dataclasses import dataclass
from typing import Protocol

TIMEOUT_ERROR = "timed out"


@dataclass(frozen=True)
class ExecutionResult:
    """`error` is empty if the program ran to its end. `result` is the text that it left in `RESULT`."""

    error: str = ""
    result: str = ""


@dataclass(frozen=True)
class ProjectMount:
    """A project that a program can read and import, together with the installed packages.

    Attributes:
        paths: Absolute paths of the files and directories that are mounted read-only.
        import_paths: Absolute paths of the directories that are prepended to `sys.path`.
        digest: A hash of the project's sources. A recorded result is valid only while it is unchanged.
    """

    paths: tuple[str, ...]
    import_paths: tuple[str, ...]
    digest: str


class Sandbox(Protocol):
    async def run(self, program: str, timeout: float, project: ProjectMount | None = None) -> ExecutionResult:
        """Run `program` for at most `timeout` seconds. A failure of the program is returned, never raised."""
