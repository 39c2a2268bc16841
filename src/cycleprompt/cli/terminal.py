"""Formatting for the terminal. Control characters from users and models are escaped."""

import logging
import re
import sys

from cycleprompt.settings.definition import format_flag

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class MessageHandler(logging.Handler):
    """Prints the library's log records to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(replace_keywords(self.format(record)))


def escape_controls(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def print_message(message: str) -> None:
    print(escape_controls(message), file=sys.stderr, flush=True)


def replace_keywords(message: str) -> str:
    """Replace each keyword in backticks with its flag, if a command has that flag."""
    if "`" not in message:
        return message
    import inspect

    from cycleprompt.cli.app import COMMANDS

    keywords = {name for command in COMMANDS.values() for name in inspect.signature(command).parameters}
    return re.sub(r"`(\w+)`", lambda match: format_flag(match[1]) if match[1] in keywords else match[0], message)


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
