"""Helpers for responders."""

import json
import zlib


def compute_checksum(request):
    """Return a number that differs between requests with different prompts or images."""
    return zlib.crc32(json.dumps([request.prompt, [image.digest for image in request.images]]).encode())


def format_verdict(consistent, score=5, **extra_fields):
    fields = {"expected": "This.", "actual": "That.", "consistent": consistent, "score": score, "advice": "Fix it."}
    return json.dumps(fields | extra_fields)


def format_inconsistent_verdict(request):
    return format_verdict(False, compute_checksum(request) % 9 + 1)


def format_rating(request):
    return f"Score: {compute_checksum(request) % 10}"
