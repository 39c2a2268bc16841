"""The project that a Python file belongs to, and the part of it that the sandbox mounts."""

import hashlib
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cycleprompt.readers.python.discovery import find_python_files
from cycleprompt.sandbox.protocol import ProjectMount

_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_INSTALLATION_DIRECTORIES = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class ModuleLocation:
    """`root` is the project's directory if `is_project`, and otherwise the directory that `name` is imported from."""

    name: str
    root: Path
    import_paths: tuple[Path, ...]
    is_project: bool


def locate_module(file: Path) -> ModuleLocation:
    file = file.resolve()
    import_root = file.parent
    while os.path.exists(import_root / "__init__.py") and import_root != import_root.parent:
        import_root = import_root.parent
    root = _find_project_root(import_root)
    import_paths = [import_root, *([root, root / "src"] if root else [])]
    parts = file.with_suffix("").relative_to(import_root).parts
    name = ".".join(part.replace(".", "_") for part in parts).removesuffix(".__init__")
    existing_paths = tuple(dict.fromkeys(path for path in import_paths if path.is_dir()))
    return ModuleLocation(name, root or import_root, existing_paths, root is not None)


def _find_project_root(directory: Path) -> Path | None:
    for parent in (directory, *directory.parents):
        if parent.name in _INSTALLATION_DIRECTORIES or parent in (Path(os.path.expanduser("~")), parent.parent):
            return None
        if any(os.path.exists(parent / marker) for marker in _PROJECT_MARKERS):
            return parent
    return None


def build_project_mount(location: ModuleLocation) -> ProjectMount:
    """Mount the root's entries, except hidden ones such as `.env` and `.git`, and the project's virtual environment.

    Outside a project, the root could be any directory, so only its Python files and packages are mounted.
    """
    root = location.root
    if root.name in _INSTALLATION_DIRECTORIES:
        paths = [root]
        package = location.name.partition(".")[0]
        sources = [path for path in (root / package, root / f"{package}.py") if path.exists()]
    else:
        paths = sorted(path for path in root.iterdir() if not path.name.startswith(".") and not path.is_symlink())
        if not location.is_project:
            paths = [path for path in paths if path.suffix == ".py" or os.path.exists(path / "__init__.py")]
        sources = [root] if location.is_project else paths
    digest = hashlib.sha256()
    for file in find_python_files(sources, (), Counter()):
        status = file.stat()
        digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    environments = _find_environment_packages(root)
    import_paths = (*location.import_paths, *environments)
    return ProjectMount(tuple(map(str, (*paths, *environments))), tuple(map(str, import_paths)), digest.hexdigest())


def _find_environment_packages(root: Path) -> list[Path]:
    """Return the site-packages of the project's `.venv` or `venv`, if it is for this version of Python."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    candidates = (root / name / "lib" / version / "site-packages" for name in (".venv", "venv"))
    return [path for path in candidates if path.is_dir()]
