"""Finding a project's own Python files and notebooks."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from cycleprompt.errors import SetupError

EXTENSIONS = (".py", ".ipynb")
_DEPENDENCY_DIRECTORIES = {"node_modules", "site-packages", "__pypackages__"}
_BUILD_DIRECTORIES = {"build", "_build", "dist"}
IgnoreRules = list[tuple[Path, GitIgnoreSpec]]


def find_python_files(paths: Iterable[Path], exclude: Sequence[str], skipped: Counter[str]) -> list[Path]:
    """Return the files in `paths`, once each, and count in `skipped` what was left out.

    `exclude` holds patterns in `.gitignore` syntax. They also apply to a file that is named outright, as a pre-commit
    hook names its files; git's ignore rules do not.
    """
    try:
        excluded = GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in exclude)
    except ValueError as error:
        raise SetupError(f"`exclude` has an invalid pattern: {error}") from error
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise SetupError(f"No such file or directory: {path}. Check the path.")
        for file in _walk_directory(path, _read_parent_rules(path), skipped) if path.is_dir() else [path]:
            spellings = [file, Path(os.path.relpath(file)), file.relative_to(path)]
            if any(excluded.match_file(spelling) for spelling in spellings):
                skipped["excluded files"] += 1
            else:
                files.setdefault(file.resolve(), file)
    return list(files.values())


def _walk_directory(directory: Path, rules: IgnoreRules, skipped: Counter[str]) -> Iterator[Path]:
    rules = rules + _read_rules(directory.resolve(), directory / ".gitignore")
    try:
        entries = sorted(directory.iterdir())
    except OSError:
        skipped["unreadable directories"] += 1
        return
    for entry in entries:
        is_directory = entry.is_dir()
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if not is_directory and not (entry.suffix.lower() in EXTENSIONS and entry.is_file()):
            continue
        if entry.is_symlink():
            skipped["symbolic links"] += 1
        elif is_directory and _is_generated_directory(entry):
            skipped["environment and build directories"] += 1
        elif _is_ignored(entry.resolve(), is_directory, rules):
            skipped["git-ignored paths"] += 1
        elif is_directory:
            yield from _walk_directory(entry, rules, skipped)
        else:
            yield entry


def _is_generated_directory(directory: Path) -> bool:
    if directory.name in _BUILD_DIRECTORIES:
        return not os.path.exists(directory / "__init__.py")
    is_environment = os.path.exists(directory / "pyvenv.cfg") or os.path.isdir(directory / "conda-meta")
    return is_environment or directory.name in _DEPENDENCY_DIRECTORIES


def _is_ignored(path: Path, is_directory: bool, rules: IgnoreRules) -> bool:
    for base, spec in reversed(rules):  # the nearest file has precedence
        decision = spec.check_file(path.relative_to(base).as_posix() + ("/" if is_directory else "")).include
        if decision is not None:
            return decision
    return False


def _read_parent_rules(directory: Path) -> IgnoreRules:
    """Return the rules that the enclosing repository sets, or none if they ignore `directory`, which the user named."""
    directory = directory.resolve()
    root = next((parent for parent in (directory, *directory.parents) if os.path.exists(parent / ".git")), None)
    if not root:
        return []
    rules = _read_rules(root, root / ".git" / "info" / "exclude")
    for parent in reversed(directory.parents):
        if parent.is_relative_to(root):
            rules += _read_rules(parent, parent / ".gitignore")
    return [] if directory != root and _is_ignored(directory, True, rules) else rules


def _read_rules(base: Path, file: Path) -> IgnoreRules:
    try:
        lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError:
        return []
    return [(base, GitIgnoreSpec.from_lines(filter(_is_valid_pattern, lines)))]


def _is_valid_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
