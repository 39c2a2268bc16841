"""Default responses to the prompts of the code and check pipelines."""

from responses.common import compute_checksum, format_inconsistent_verdict, format_rating

RESPONDERS = {
    "code_write": lambda request: f"```python\ndef solve(x):\n    return x + {compute_checksum(request)}\n```",
    "code_compare": format_inconsistent_verdict,
    "code_rate": format_rating,
    "code_tests": lambda request: "```python\nassert solve(2) == 4\n```",
    "check_compare": format_inconsistent_verdict,
}
