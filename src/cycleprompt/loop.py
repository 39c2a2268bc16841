"""The `Cycle` protocol, its records, and the one loop that every method and executor uses."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, Protocol, TypeVar

from cycleprompt.concurrency import gather
from cycleprompt.errors import UnusableResponseError

SourceT_contra = TypeVar("SourceT_contra", contravariant=True)
OutputT = TypeVar("OutputT")
ReconstructionT = TypeVar("ReconstructionT")


class StopReason(StrEnum):
    CONSISTENT = "consistent"
    REPEAT = "repeat"
    NO_GAIN = "no-gain"
    LIMIT = "limit"
    UNUSABLE = "unusable"
    NO_CYCLE = "no-cycle"


@dataclass(frozen=True)
class Verdict:
    """How well a reconstruction matches the source.

    Attributes:
        consistent: None if the discriminator only rates or revises, and gives no opinion.
        score: From 0 to 1.
        hint: What the next output should change.
        revision: The next output, if the discriminator writes it.
        evidence: What the verdict rests on, for the report.
    """

    consistent: bool | None
    score: float | None = None
    hint: str = ""
    revision: Any = None
    evidence: Any = None


@dataclass
class Step(Generic[OutputT, ReconstructionT]):
    """One output, with its reconstruction and verdict once it has been evaluated."""

    output: OutputT
    reconstruction: ReconstructionT | None = None
    verdict: Verdict | None = None

    @property
    def score(self) -> float | None:
        return self.verdict.score if self.verdict else None


@dataclass(frozen=True)
class Trace(Generic[OutputT, ReconstructionT]):
    """Every step of one item, the index of the chosen one, and why the loop ended."""

    steps: Sequence[Step[OutputT, ReconstructionT]] = ()
    chosen: int = 0
    stop: StopReason = StopReason.NO_CYCLE
    note: str = ""
    cycles: int = 0

    @property
    def chosen_step(self) -> Step[OutputT, ReconstructionT]:
        return self.steps[self.chosen]


class Cycle(Protocol[SourceT_contra, OutputT, ReconstructionT]):
    async def forward(self, source: SourceT_contra, history: Sequence[Step[OutputT, ReconstructionT]], /) -> OutputT:
        """Produce an output from the source and the evaluated steps so far."""

    async def backward(self, output: OutputT, /) -> ReconstructionT:
        """Reconstruct the source from the output alone."""

    async def discriminate(
        self, source: SourceT_contra, reconstruction: ReconstructionT, output: OutputT, /
    ) -> Verdict:
        """Compare the reconstruction with the original source."""


def collect_hints(history: Sequence[Step[Any, Any]]) -> list[str]:
    """Return the distinct hints so far, in order."""
    return list(dict.fromkeys(step.verdict.hint for step in history if step.verdict and step.verdict.hint))


def _get_rank(step: Step[Any, Any]) -> tuple[bool, float]:
    return bool(step.verdict and step.verdict.consistent), -1.0 if step.score is None else step.score


async def choose_last(steps: Sequence[Step[Any, Any]]) -> int:
    return len(steps) - 1


async def choose_best(steps: Sequence[Step[Any, Any]]) -> int:
    """Return the index of the best verdict. A tie selects the earlier step."""
    return max(range(len(steps)), key=lambda index: _get_rank(steps[index]))


@dataclass(frozen=True)
class LoopPolicy:
    """When to stop, in addition to a consistent verdict, and which step to return."""

    choose: Callable[[Sequence[Step[Any, Any]]], Awaitable[int]] = choose_best
    stop_on_repeat: bool = True
    stop_without_gain: bool = True


@dataclass(frozen=True)
class LoopConfig(Generic[OutputT, ReconstructionT]):
    """The loop's arguments. It starts from `candidates`, or else from one forward call."""

    cycle: Cycle[Any, OutputT, ReconstructionT]
    max_cycles: int
    policy: LoopPolicy = field(default_factory=LoopPolicy)
    candidates: Sequence[OutputT] = ()


async def run_loop(
    config: LoopConfig[OutputT, ReconstructionT],
    source: Any,
    on_step: Callable[[int, Step[OutputT, ReconstructionT]], None] = lambda index, step: None,
) -> Trace[OutputT, ReconstructionT]:
    """Evaluate and refine at most `config.max_cycles` times. `on_step` receives every step once."""
    cycle, policy = config.cycle, config.policy
    outputs = config.candidates or [await cycle.forward(source, ())]
    steps: list[Step[OutputT, ReconstructionT]] = [Step(output) for output in outputs]
    stop = StopReason.LIMIT if config.max_cycles else StopReason.NO_CYCLE
    note, cycle_count, reported_count = "", 0, 0

    async def evaluate_step(index: int) -> None:
        step = steps[index]
        try:
            step.reconstruction = reconstruction = await cycle.backward(step.output)
            step.verdict = await cycle.discriminate(source, reconstruction, step.output)
        finally:
            on_step(index, step)

    try:
        while cycle_count < config.max_cycles:
            earlier_steps, reported_count = steps[:reported_count], len(steps)
            await gather(map(evaluate_step, range(len(earlier_steps), len(steps))))
            cycle_count += 1
            latest = max(steps[len(earlier_steps) :], key=_get_rank)
            assert latest.verdict
            if latest.verdict.consistent:
                stop = StopReason.CONSISTENT
                break
            if policy.stop_without_gain and latest.score and not _improves_on(latest, earlier_steps):
                stop = StopReason.NO_GAIN
                break
            output = latest.verdict.revision
            if output is None and cycle_count == config.max_cycles:
                break
            if output is None:
                output = await cycle.forward(source, [*(step for step in steps if step is not latest), latest])
            if policy.stop_on_repeat and any(output == step.output for step in steps):
                stop = StopReason.REPEAT
                break
            steps.append(Step(output))
    except UnusableResponseError as error:
        stop, note = StopReason.UNUSABLE, str(error)
    for index in range(reported_count, len(steps)):
        on_step(index, steps[index])
    return Trace(steps, await policy.choose(steps), stop, note, cycle_count)


def _improves_on(step: Step[Any, Any], earlier_steps: Sequence[Step[Any, Any]]) -> bool:
    return all(_get_rank(step) > _get_rank(earlier) for earlier in earlier_steps)
