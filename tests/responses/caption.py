"""Default responses to the prompts of the caption pipeline and its questions map."""

import json
import re

from responses.common import compute_checksum, format_rating

OMITTED_SENTENCE = "It is in a park."


def format_caption(request):
    return f"A photograph of thing {compute_checksum(request)}."


def get_claims(request):
    return re.findall(r"^\d+\. (.*)$", request.prompt, re.MULTILINE)


def format_claim_check(request):
    """Support every claim, and report one omission."""
    return json.dumps({"scores": [100] * len(get_claims(request)), "corrections": [], "missing": [OMITTED_SENTENCE]})


RESPONDERS = {
    "caption": format_caption,
    "caption_revise": format_caption,
    "caption_rate": format_rating,
    "claims_check": format_claim_check,
}
