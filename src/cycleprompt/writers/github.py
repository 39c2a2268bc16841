"""The results of `check` as workflow commands, which GitHub Actions shows as annotations."""

import re
from typing import Any, TextIO

from cycleprompt.items import escape_surrogates
from cycleprompt.results import Result
from cycleprompt.writers.base import Writer
from cycleprompt.writers.findings import format_message, get_finding, get_location

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A", ":": "%3A", ",": "%2C"})
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


class GitHubWriter(Writer):
    """Writes one line for each finding or failure, escaped so that no text can start another command."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write_result(self, result: Result[Any]) -> None:
        if result.error:
            title, message = "Not checked", result.error
        elif get_finding(result):
            title, message = "Broken promise", format_message(result)
        else:
            return
        file, line = get_location(result)
        properties = f"file={file.translate(_PROPERTY_ESCAPES)},line={line},title={title}"
        command = f"::error {properties}::{message.translate(_MESSAGE_ESCAPES)}"
        self._stream.write(escape_surrogates(_CONTROL_CHARACTERS.sub(" ", command)) + "\n")
