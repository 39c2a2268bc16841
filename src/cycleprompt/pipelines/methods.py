"""The methods. Each is a loop policy and a kind of feedback."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol

from cycleprompt.concurrency import gather
from cycleprompt.errors import SetupError, UnusableResponseError
from cycleprompt.loop import Cycle, LoopConfig, LoopPolicy, OutputT, ReconstructionT, Step, Verdict, choose_last
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.verdicts import parse_rating, parse_verdict
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.settings import Settings

Feedback = Literal["none", "reconstruction", "critique", "rating"]
CONTROL_CALLS_PER_CYCLE = 3


@dataclass(frozen=True)
class Method:
    """`follows_paper` selects the paper's prompts and its way of writing the next output."""

    feedback: Feedback
    policy: LoopPolicy = field(default_factory=LoopPolicy)
    follows_paper: bool = False

    @property
    def is_control(self) -> bool:
        """Whether the method gives feedback without a backward map, at a matched number of calls."""
        return self.feedback in ("critique", "rating")


METHODS: dict[str, Method] = {
    "once": Method("none"),
    "cycle": Method("reconstruction"),
    "paper": Method("reconstruction", LoopPolicy(choose_last, stop_on_repeat=False, stop_without_gain=False), True),
    "self-refine": Method("critique", LoopPolicy(choose_last, stop_without_gain=False)),
    "best-of": Method("rating"),
}


class ControllableCycle(Cycle[Any, OutputT, ReconstructionT], Protocol):
    """A cycle that also supports the control methods."""

    async def sample_output(self, source: Any, sample_index: int, /) -> OutputT:
        """Produce a first output. Index 0 gives that of `forward`, and the others are random."""

    async def request_critique(self, source: Any, output: OutputT, /) -> ModelResponse:
        """Ask the discriminator what is wrong with `output`."""

    async def request_rating(self, source: Any, output: OutputT, /) -> ModelResponse:
        """Ask the discriminator for a score from 0 to 10, or for `p_yes`."""


def get_method(settings: Settings) -> Method:
    return METHODS[settings.method]


def get_max_cycles(settings: Settings) -> int:
    """For a control this is the number of outputs, each of which costs two calls."""
    method = get_method(settings)
    if method.is_control:
        return max(1, (settings.control_calls or CONTROL_CALLS_PER_CYCLE * settings.cycles) // 2)
    return 0 if method.feedback == "none" else settings.cycles


def uses_backward_map(settings: Settings) -> bool:
    return get_method(settings).feedback == "reconstruction" and settings.cycles > 0


def estimate_method_calls(settings: Settings, calls_per_cycle: Mapping[str, int]) -> dict[str, int]:
    """Return an item's maximum calls by role. `calls_per_cycle` covers one backward and one discriminator step."""
    max_cycles = get_max_cycles(settings)
    if get_method(settings).is_control:
        calls_per_cycle = {"discriminator": 1}
    feedback_calls = {role: count * max_cycles for role, count in calls_per_cycle.items() if max_cycles}
    return {"forward": max(1, max_cycles)} | feedback_calls


def reject_control_methods(settings: Settings) -> None:
    """For a pipeline whose cycle is not a `ControllableCycle`."""
    if get_method(settings).is_control:
        raise SetupError(f"`method` {settings.method} is for caption and code. Use cycle, paper or once.")


def configure_cycle(
    settings: Settings, cycle: Cycle[Any, OutputT, ReconstructionT], candidates: Sequence[OutputT] = ()
) -> LoopConfig[OutputT, ReconstructionT]:
    """Configure the loop for a method that is not a control."""
    return LoopConfig(cycle, get_max_cycles(settings), get_method(settings).policy, candidates)


async def configure_method(
    context: PipelineContext, cycle: ControllableCycle[OutputT, Any], source: Any, candidates: Sequence[OutputT] = ()
) -> LoopConfig[OutputT, Any]:
    """Configure the loop for any method."""
    settings = context.settings
    match get_method(settings).feedback:
        case "critique":
            return configure_cycle(settings, _CritiqueCycle(cycle), candidates)
        case "rating":
            samples = candidates or await _sample_outputs(cycle, source, get_max_cycles(settings))
            return LoopConfig(_RatingCycle(cycle), 1, get_method(settings).policy, samples)
        case _:
            return configure_cycle(settings, cycle, candidates)


class _ControlCycle(Generic[OutputT]):
    def __init__(self, cycle: ControllableCycle[OutputT, Any]) -> None:
        self._cycle = cycle

    async def forward(self, source: Any, history: Sequence[Step[OutputT, None]]) -> OutputT:
        return await self._cycle.forward(source, history)

    async def backward(self, output: OutputT) -> None:
        return None


class _CritiqueCycle(_ControlCycle[OutputT]):
    async def discriminate(self, source: Any, reconstruction: None, output: OutputT) -> Verdict:
        return parse_verdict(await self._cycle.request_critique(source, output))


class _RatingCycle(_ControlCycle[OutputT]):
    async def discriminate(self, source: Any, reconstruction: None, output: OutputT) -> Verdict:
        return Verdict(None, parse_rating(await self._cycle.request_rating(source, output)))


async def _sample_outputs(cycle: ControllableCycle[OutputT, Any], source: Any, count: int) -> list[OutputT]:
    async def try_sample(sample_index: int) -> OutputT | None:
        with suppress(UnusableResponseError):
            return await cycle.sample_output(source, sample_index)
        return None

    samples = [sample for sample in await gather(map(try_sample, range(count))) if sample is not None]
    if not samples:
        raise UnusableResponseError(f"none of {count} samples was usable")
    return list(dict.fromkeys(samples))
