"""Exceptions, classified by scope: one call, one step, one item, or the whole run.

A message names a setting by its keyword, in backticks. The command line shows that as the flag.
"""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class CyclePromptError(Exception):
    """The base class of errors whose message tells the user what to do.

    Attributes:
        results: The results that were finished when a library call raised this error.
    """

    results: Sequence[Any] = ()


class SetupError(CyclePromptError):
    """Wrong usage or set-up. Nothing can run until the user changes something."""


class NothingToCheckError(SetupError):
    """The files hold no documented function."""


class RunStoppedError(CyclePromptError):
    """The run stopped early (budget, outage, full disk) and can be resumed."""


class ItemError(CyclePromptError):
    """One item failed. The others continue, and the next run retries it."""


class RequestRejectedError(ItemError):
    """A server rejected one request. The run stops if it rejects those of many items for the same reason."""


class UnusableResponseError(Exception):
    """A model could not do a step. The item keeps its best output so far, if it has one."""


class TransientError(Exception):
    """A call failed and should be retried.

    Attributes:
        rate_limited: The service asked for fewer requests.
        wait: The delay in seconds that the service asked for.
        billed: The service may have done the work, so the call counts as spent.
        refused: No connection could be made.
    """

    def __init__(
        self, message: str, rate_limited: bool = False, wait: float = 0.0, billed: bool = False, refused: bool = False
    ) -> None:
        super().__init__(message)
        self.rate_limited = rate_limited
        self.wait = wait
        self.billed = billed
        self.refused = refused


class RequestTimeoutError(TransientError):
    """No response arrived within `timeout`."""


class CallDeferred(Exception):
    """A call was queued for the next batch. Its item continues by replay once the batch is collected."""


def format_one_line(error: object, limit: int = 300) -> str:
    """Return the text of `error` on one line of at most `limit` characters."""
    return " ".join(str(error).split())[:limit] or type(error).__name__[:limit]


def reject_unknown_names(names: Iterable[str], known_names: Iterable[str], kind: str, location: str = "") -> None:
    """Raise `SetupError`, with the closest match, for the first name that is not in `known_names`."""
    choices = sorted(known_names)
    for name in names:
        if name not in choices:
            matches = difflib.get_close_matches(name, choices, n=1)
            advice = f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choices) or 'none'}."
            message = f"Unknown {kind} '{name}'. {advice}"
            raise SetupError(f"{location}: {message}" if location else message)


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing module into a `SetupError` that names the package extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{purpose} needs the '{extra}' extra ({error.name} is missing): "
            f"run pip install '.[{extra}]' in the cycleprompt checkout."
        ) from error
