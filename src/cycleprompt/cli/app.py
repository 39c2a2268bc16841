"""The list of commands, and the entry point, which owns everything that is process-wide."""

import csv
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from cycleprompt import __version__
from cycleprompt.cli import caption, check, code, custom, evaluate, imagine, outputs, review, score
from cycleprompt.cli.terminal import MessageHandler, print_message, replace_keywords
from cycleprompt.errors import CyclePromptError, SetupError

INTERRUPTED_STATUS = 130
COMMANDS: dict[str, Callable[..., None]] = {
    "caption": caption.caption,
    "score": score.score,
    "code": code.code,
    "check": check.check,
    "imagine": imagine.imagine,
    "run": custom.run,
    "eval": evaluate.evaluate_methods,
    "grade": evaluate.grade_samples_file,
    "charts": evaluate.write_charts,
    "review": review.review,
    "report": outputs.report,
    "export": outputs.export,
}

app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _describe_app(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Better captions and code from the same model: map the output back to its source, compare, refine."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    csv.field_size_limit(2**30)
    logger = logging.getLogger("cycleprompt")
    logger.addHandler(MessageHandler())
    logger.setLevel(logging.DEBUG if os.environ.get("CYCLEPROMPT_DEBUG") else logging.INFO)
    logger.propagate = False
    try:
        app(prog_name="cycleprompt")
    except CyclePromptError as error:
        print_message(f"Error: {replace_keywords(str(error))}")
        sys.exit(2 if isinstance(error, SetupError) else 1)
    except SystemExit as system_exit:
        if system_exit.code == INTERRUPTED_STATUS:
            sys.stdout.flush()
            os._exit(INTERRUPTED_STATUS)  # a normal exit would wait for threads that are running a model
        raise
