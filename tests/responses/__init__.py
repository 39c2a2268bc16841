"""Default responses by prompt name, for the scripted server and for `cycleprompt.testing.FakeModel`.

A responder takes a request with `prompt_name`, `prompt` and `images`, and returns text. Each module in this package
registers those of one pipeline in a dict named `RESPONDERS`.
"""

from responses.common import compute_checksum, format_verdict
from responses.registry import build_responder, get_default_response, select_response

__all__ = ["build_responder", "compute_checksum", "format_verdict", "get_default_response", "select_response"]
