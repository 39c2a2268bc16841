"""The arguments that name a command's inputs."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cycleprompt.errors import SetupError

PathsArgument = Annotated[list[Path], Argument(metavar="PATH...")]
TextArgument = Annotated[str | None, Argument(metavar="[TEXT]", show_default=False)]
SpecOption = Annotated[Path | None, Option(metavar="FILE", help="A file that holds one description.")]
TasksOption = Annotated[
    Path | None, Option(metavar="FILE", help="JSON Lines, JSON, CSV, TSV, xlsx or text; - is standard input.")
]
FieldOption = Annotated[str | None, Option(metavar="NAME", help="The column that holds the text.")]
CaptionsOption = Annotated[
    Path | None, Option(metavar="FILE", help="Existing captions: JSON Lines or CSV with file_name and text.")
]
ContextFieldOption = Annotated[str | None, Option(metavar="NAME", help="The column with context for each image.")]
ExcludeOption = Annotated[list[str] | None, Option(metavar="GLOB", help="Leave out matching paths. Repeatable.")]


def select_text_source(text: str | None, spec: Path | None, tasks: Path | None) -> str | Path:
    """Return the one task's text, or the path of the task file."""
    from cycleprompt.readers.records import read_text

    if len([value for value in (text, spec, tasks) if value is not None]) != 1:
        raise SetupError("Give one of TEXT, --spec FILE and --tasks FILE.")
    if text and os.path.isfile(text):
        raise SetupError(f"{text} is a file. Use --spec {text} for one task, or --tasks {text} for many.")
    if tasks:
        return tasks
    text = read_text(spec) if spec else text
    if not text or not text.strip():
        raise SetupError("The task is empty.")
    return text
