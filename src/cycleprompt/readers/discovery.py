"""Finding the files of an image data set."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from cycleprompt.files import RUN_FILE
from cycleprompt.pixels import IMAGE_EXTENSIONS

METADATA_FILES = ("metadata.jsonl", "metadata.csv")
SYSTEM_DIRECTORIES = re.compile(
    r"\..*|@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLER|RECYCLED"
    r"|System Volume Information|Network Trash Folder|__MACOSX|lost\+found",
    re.IGNORECASE,
)
UNCOUNTED_DIRECTORIES = (".git", ".cycleprompt")
MASK_STEM = re.compile(r"(.+)(?:-masklabel\d*|-condlabel|\.mask)", re.IGNORECASE)
EXCLUDED, LINKS, OTHER_FILES = "excluded paths", "links not followed", "other files"


class FileSet:
    """The files that the given paths name, each once.

    Attributes:
        files: Each file as the user would spell it, by its absolute path.
        directories: The absolute paths of the named directories.
        skipped: Counts of what was not included, by description.
    """

    def __init__(self, exclude: Iterable[str], container_extensions: Collection[str], sidecars: Iterable[str]) -> None:
        import pathspec

        self.files: dict[str, Path] = {}
        self.directories: list[str] = []
        self.skipped: Counter[str] = Counter()
        self._parents: set[str] = set()
        self._patterns = pathspec.GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in exclude)
        self._container_extensions = container_extensions
        self._caption_endings = (*sidecars, *METADATA_FILES)

    def add_path(self, path: Path) -> list[Path]:
        """Add a directory's files, or a file of any name. Return those that are new."""
        absolute = os.path.abspath(path)
        if os.path.isdir(path):
            self.directories.append(absolute)
            found = self._list_directory(path)
        elif self._is_excluded(path, path.name):
            self.skipped[EXCLUDED] += 1
            found = []
        else:
            self._parents.add(os.path.dirname(absolute))
            found = [path]
        return [file for file in found if self._add_file(file)]

    def get_root(self) -> Path | None:
        """Return the deepest directory that contains every named path."""
        try:
            return Path(os.path.commonpath([*self.directories, *self._parents]))
        except ValueError:  # no paths, or several drives
            return None

    def retains_file(self, path: Path) -> bool:
        """Whether `path` exists outside the named paths, so that this command has no information about it."""
        is_named = str(path) in self.files or any(path.is_relative_to(parent) for parent in self.directories)
        return not is_named and not self._is_excluded(path, path.name) and os.path.isfile(path)

    def _add_file(self, path: Path) -> bool:
        absolute = os.path.abspath(path)
        is_new = absolute not in self.files
        self.files.setdefault(absolute, path)
        return is_new

    def _list_directory(self, root: Path) -> list[Path]:
        """Return the images, or in a directory without any, the Parquet files and shards."""
        images, containers = [], []
        errors: list[OSError] = []
        for path in self._walk(root, errors):
            if path.suffix.lower() in IMAGE_EXTENSIONS:
                images.append(path)
            elif path.name.lower().endswith(tuple(self._container_extensions)):
                containers.append(path)
            elif not path.name.lower().endswith(self._caption_endings):
                self.skipped[OTHER_FILES] += 1
        if images and containers:
            self.skipped["Parquet files and shards beside images"] += len(containers)
        return [*(images or containers), *(Path(error.filename) for error in errors)]  # the latter fail as items

    def _walk(self, root: Path, errors: list[OSError]) -> Iterator[Path]:
        real_root = Path(os.path.realpath(root))
        for parent, directory_names, file_names in os.walk(root, onerror=errors.append):
            if RUN_FILE in file_names and parent != str(root):
                directory_names.clear()
                continue
            directory = Path(parent)
            prefix = "".join(f"{part}/" for part in directory.relative_to(root).parts)
            directory_names[:] = [
                name
                for name in sorted(directory_names)
                if name not in UNCOUNTED_DIRECTORIES and self._admit_directory(directory / name, f"{prefix}{name}/")
            ]
            stems = {stem for stem, suffix in map(os.path.splitext, file_names) if suffix.lower() in IMAGE_EXTENSIONS}
            for name in sorted(file_names):
                path = directory / name
                if reason := self._get_skip_reason(path, prefix + name, stems, real_root):
                    self.skipped[reason] += 1
                elif not name.startswith("."):
                    yield path

    def _admit_directory(self, path: Path, relative: str) -> bool:
        if SYSTEM_DIRECTORIES.fullmatch(path.name):
            self.skipped["hidden or system directories"] += 1
        elif self._is_excluded(path, relative):
            self.skipped[EXCLUDED] += 1
        elif os.path.islink(path):
            self.skipped[LINKS] += 1
        else:
            return True
        return False

    def _get_skip_reason(self, path: Path, relative: str, stems: Collection[str], real_root: Path) -> str | None:
        is_image = path.suffix.lower() in IMAGE_EXTENSIONS
        if not is_image and not path.name.lower().endswith(tuple(self._container_extensions)):
            return None
        if path.name.startswith("."):
            return "hidden files"
        if self._is_excluded(path, relative):
            return EXCLUDED
        if (mask := MASK_STEM.fullmatch(path.stem)) and mask[1] in stems:
            return "masks"
        if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(real_root):
            return LINKS
        return None

    def _is_excluded(self, path: Path, relative: str) -> bool:
        """Match the path relative to the named directory, and anchored patterns also to the working directory."""
        if not self._patterns.patterns:
            return False
        if self._patterns.match_file(relative):
            return True
        named_directory = path.as_posix().removesuffix(relative.rstrip("/"))
        spelled = named_directory + relative
        return self._patterns.match_file(spelled) and not self._is_ancestor_match(named_directory, relative)

    def _is_ancestor_match(self, named_directory: str, relative: str) -> bool:
        """A pattern such as `raw` must not exclude all of a named directory `raw/photos`."""
        is_named_directory = os.path.abspath(named_directory or ".") in self.directories
        return is_named_directory and bool(named_directory) and self._patterns.match_file(named_directory)
