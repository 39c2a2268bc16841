"""What the reader of Python files tells the `check` pipeline about one definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cycleprompt.sandbox.protocol import ProjectMount


@dataclass(frozen=True)
class CheckSubject:
    """A definition, or a whole file, as the JSON values in `Item.attributes`.

    Attributes:
        file: The path as the user gave it.
        name: The qualified name, or "" for a whole file.
        kind: "function", "method", "class" or "module".
        line: The line of the `def` or `class` keyword in `file`.
        first_line: The number of the first line of `source`. In a notebook, it counts from the start of `cell`.
        source: The code as it is written.
        code: The code without docstrings or comments.
        context: The definitions that `code` uses, also without them.
        omitted_count: The number of statements that did not fit into `context`.
        fingerprint: Identifies the definition in a baseline, at any line.
        signature: The signature of a module-level function, which can be rebuilt.
        module: For verification, the argument of that name for `sandbox.runtime.calls`.
        project: For verification, the fields of a `ProjectMount`.
    """

    file: str
    name: str
    kind: str
    line: int
    first_line: int
    cell: int | None
    source: str
    code: str
    context: str
    omitted_count: int
    fingerprint: str
    signature: str = ""
    module: Mapping[str, Any] | None = None
    project: Mapping[str, Any] | None = None

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(**attributes)

    def get_mount(self) -> ProjectMount | None:
        if not self.project:
            return None
        return ProjectMount(tuple(self.project["paths"]), tuple(self.project["import_paths"]), self.project["digest"])
