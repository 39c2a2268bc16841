import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cycleprompt.errors import UnusableResponseError
from cycleprompt.loop import LoopConfig, Verdict, run_loop
from cycleprompt.pipelines.methods import METHODS


class ScoredCycle:
    """Output n gets `scores[n]`. A score of 1 is consistent, and None is an unusable verdict."""

    def __init__(self, scores):
        self.scores = scores

    async def forward(self, source, history):
        return min(len(history), len(self.scores) - 1)

    async def backward(self, output):
        return output

    async def discriminate(self, source, reconstruction, output):
        if self.scores[output] is None:
            raise UnusableResponseError("no verdict")
        return Verdict(self.scores[output] == 1, self.scores[output])


def run_scores(scores, method="cycle", max_cycles=4, **options):
    return asyncio.run(run_loop(LoopConfig(ScoredCycle(scores), max_cycles, METHODS[method].policy), None, **options))


@pytest.mark.parametrize(
    ("scores", "stop", "chosen", "cycles"),
    [
        ([1], "consistent", 0, 1),
        ([0.2, 1], "consistent", 1, 2),
        ([0.5, 0.4, 1], "no-gain", 0, 2),
        ([0.5, 0.5, 1], "no-gain", 0, 2),
        ([0.2, 0.5], "repeat", 1, 2),
        ([0.1, 0.2, 0.3, 0.4, 1], "limit", 3, 4),
        ([0.5, None], "unusable", 0, 1),
        ([None], "unusable", 0, 0),
    ],
)
def test_stop_reason_and_chosen_step(scores, stop, chosen, cycles):
    trace = run_scores(scores)
    assert (trace.stop, trace.chosen, trace.cycles) == (stop, chosen, cycles)


def test_paper_method_returns_last_output_even_if_worse():
    assert run_scores([0.9, 0.5, 0.4, 0.1], "paper").chosen == 3


@given(st.lists(st.none() | st.floats(0, 1), min_size=1, max_size=8), st.integers(0, 6))
def test_best_step_is_chosen_and_each_step_is_reported_once(scores, max_cycles):
    reported_indices = []
    trace = run_scores(scores, max_cycles=max_cycles, on_step=lambda index, step: reported_indices.append(index))
    assert (trace.chosen_step.score or 0) == max(step.score or 0 for step in trace.steps)
    assert reported_indices == list(range(len(trace.steps)))
