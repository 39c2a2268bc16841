"""Where, and as which module, a solution runs."""

from dataclasses import dataclass, replace
from pathlib import Path

from cycleprompt.readers.python.project import build_project_mount, locate_module
from cycleprompt.sandbox.protocol import ProjectMount, Sandbox


@dataclass(frozen=True)
class Workspace:
    """Without a `project`, a solution can import only the standard library and NumPy."""

    project: ProjectMount | None = None
    module_name: str = "solution"
    module_path: str = "solution.py"
    test_path: str | None = None


def create_workspace(stub_path: Path | None, test_path: Path | None) -> Workspace:
    """Mount the projects of both files. The solution takes the place of the stub file's module."""
    locations = {path: locate_module(path) for path in (stub_path, test_path) if path}
    mounts = [build_project_mount(location) for location in locations.values()]
    if not mounts:
        return Workspace()
    project = ProjectMount(
        tuple(dict.fromkeys(path for mount in mounts for path in mount.paths)),
        tuple(dict.fromkeys(path for mount in mounts for path in mount.import_paths)),
        "".join(mount.digest for mount in mounts),
    )
    workspace = Workspace(project, test_path=str(test_path.resolve()) if test_path else None)
    if stub_path:
        return replace(workspace, module_name=locations[stub_path].name, module_path=str(stub_path.resolve()))
    return workspace


@dataclass(frozen=True)
class ExecutionEnvironment:
    sandbox: Sandbox
    workspace: Workspace = Workspace()

    @property
    def project(self) -> ProjectMount | None:
        return self.workspace.project

    @property
    def module(self) -> list[str]:
        return [self.workspace.module_name, self.workspace.module_path]

    @property
    def import_timeout(self) -> float:
        """The CPU seconds allowed for importing a solution."""
        return 30.0 if self.project else 2.0

    @property
    def timeout(self) -> float:
        """The wall-clock seconds allowed for one sandbox process."""
        return 120.0 if self.project else 30.0
