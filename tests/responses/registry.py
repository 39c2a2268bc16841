"""Collects `RESPONDERS` from every module of this package."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from responses.common import compute_checksum


@cache
def load_responders():
    responders = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        responders |= vars(importlib.import_module(f"responses.{module.name}")).get("RESPONDERS", {})
    return responders


def get_default_response(request):
    """Return a well-formed response that depends only on the request. No default verdict is consistent."""
    responder = load_responders().get(request.prompt_name)
    return responder(request) if responder else f"Remark {compute_checksum(request)}."


def select_response(responses, request):
    """Return the entry of `responses` for the request's prompt name, or None if there is none.

    An entry is a response, a function of the request, or a list of those whose last element repeats.
    """
    response = responses.get(request.prompt_name)
    if isinstance(response, list):
        response = response.pop(0) if len(response) > 1 else response[0]
    return response(request) if callable(response) else response


def build_responder(**responses):
    """Return a responder that uses `responses` (see `select_response`), and the default in place of None."""

    def respond(request):
        response = select_response(responses, request)
        return get_default_response(request) if response is None else response

    return respond
