"""Fake models for the caption and score tests."""

import json

from cycleprompt import ModelCapabilities, ModelResponse
from cycleprompt.testing import FakeModel
from responses.caption import get_claims

BASIC = ModelCapabilities(logprobs=True, prefill=True, multiple_images=True, instruction_tier="basic")


def create_advanced_model(caption="A dog runs.", corrections=None, missing=(), **options):
    """The model rejects the claims that are keys of `corrections`."""
    corrections = corrections or {}

    def check_claims(request):
        claims = get_claims(request)
        corrected = [
            {"number": number, "text": corrections[claim]}
            for number, claim in enumerate(claims, 1)
            if claim in corrections
        ]
        scores = [10 if claim in corrections else 90 for claim in claims]
        return json.dumps({"scores": scores, "corrections": corrected, "missing": list(missing)})

    return FakeModel({"caption": caption, "claims_check": check_claims}, **options)


def create_basic_model(caption="A dog runs.", false_words=("cat",), details="", capabilities=BASIC, p_photograph=0.9):
    """The model denies any claim that contains one of `false_words`, and continues captions with `details`."""

    def verify_claim(request):
        is_false = any(word in request.prompt for word in false_words)
        return ModelResponse(p_yes=0.01 if is_false else 0.999)

    responses = {
        "caption_small": caption,
        "caption_continue": lambda request: f"{request.prefill.rpartition('. ')[0]}. {details}",
        "image_kind": ModelResponse(p_yes=p_photograph),
        "image_subject": lambda request: ModelResponse(p_yes=0.8 if "photo of Rex" in request.prompt else 0.1),
        "claim_verify": verify_claim,
    }
    return FakeModel(responses, model_id="basic", capabilities=capabilities)
