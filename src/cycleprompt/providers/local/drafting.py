"""Prompt-lookup speculation: guess the next tokens from an earlier repetition, and verify them in the same pass.

A guess is kept only if the sampler chooses the same token, so responses do not change. Code repeats much of its
prompt, and in a small batch, a few more tokens in a pass cost little.
"""

from collections.abc import Sequence

MAX_DRAFT_TOKENS = 8
MATCH_LENGTHS = (8, 4, 2)
EXPECTED_ACCEPTANCE = 0.7


def propose_draft(token_ids: Sequence[int]) -> list[int]:
    """Return what followed the latest earlier occurrence of the final tokens. A longer match gives a longer draft."""
    text = "".join(map(chr, token_ids))
    for length in MATCH_LENGTHS:
        if (start := text.rfind(text[-length:], 0, -1)) >= 0:
            return list(token_ids[start + length : start + 2 * length])
    return []


def select_draft_length(drafts: Sequence[Sequence[int]], overhead_tokens: int) -> int:
    """Return the number of draft tokens in every row that gives the most expected tokens for the cost of a pass."""

    def estimate_rate(length: int) -> float:
        accepted = EXPECTED_ACCEPTANCE * sum(min(length, len(draft)) for draft in drafts)
        return (len(drafts) + accepted) / (overhead_tokens + len(drafts) * (1 + length))

    return max(range(MAX_DRAFT_TOKENS + 1), key=estimate_rate)
