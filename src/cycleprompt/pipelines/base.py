"""The `Pipeline` interface: what a command does to each item."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from cycleprompt.items import Item
from cycleprompt.loop import Trace
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.prompts import PromptTemplates
from cycleprompt.results import Result
from cycleprompt.settings import DEFAULT_TEXT_MODEL, DEFAULT_VISION_MODEL, Settings

OutputT = TypeVar("OutputT")
SourceType = Literal["text", "image"]


@dataclass(frozen=True)
class Requirements:
    """What must be available before the first item.

    Attributes:
        roles: The roles whose models are called. No other model is loaded, and no other key is needed.
        vision_roles: Those of `roles` that are sent images.
        sandbox: Whether model-written code is run.
    """

    roles: tuple[str, ...]
    vision_roles: frozenset[str] = frozenset()
    sandbox: bool = False


@dataclass(frozen=True)
class PipelineOutput(Generic[OutputT]):
    """One item's final output, the trace that led to it, and JSON values for `Result.details`."""

    output: OutputT
    trace: Trace[Any, Any] = field(default_factory=Trace)
    details: Mapping[str, Any] = field(default_factory=dict)


class Pipeline(ABC, Generic[OutputT]):
    """A subclass sets `name`, and implements `estimate_max_calls` and `process_item`.

    Its constructor raises `SetupError` for settings that cannot work, so that no call is spent on them.

    Attributes:
        name: Identifies the pipeline in a stored run.
        source_type: Selects the reader of the user's inputs, and the default model.
        shares_run_with: The names of other pipelines whose run directory this one may continue.
        is_scorer: The pipeline scores an evaluation's outputs, so its results are not exported.
        is_deterministic: If false, a stored result is never reused, and the item runs again on its recorded calls.
        replaces_outputs: False if a result's output is the item's existing one, which the pipeline only scores.
        shows_live_steps: The command prints each step of a single item as it finishes.
    """

    name: ClassVar[str]
    source_type: SourceType = "text"
    shares_run_with: ClassVar[frozenset[str]] = frozenset()
    is_scorer: ClassVar[bool] = False
    is_deterministic: bool = True
    replaces_outputs: ClassVar[bool] = True
    shows_live_steps: ClassVar[bool] = True

    def __init__(self, settings: Settings, extra_templates: Mapping[str, str] | None = None) -> None:
        self.settings = settings
        self.prompts = PromptTemplates(settings.prompts, extra_templates)

    @abstractmethod
    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        """Return the maximum number of calls by role, for `item` or else for a typical one."""

    @abstractmethod
    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[OutputT]:
        """Process a loaded item. `ItemError` and `UnusableResponseError` fail it alone."""

    def get_requirements(self) -> Requirements:
        """By default the roles are those that make calls, and all but the backward one see an image source."""
        roles = tuple(role for role, count in self.estimate_max_calls().items() if count)
        vision_roles = {"forward", "discriminator"} & set(roles) if self.source_type == "image" else ()
        return Requirements(roles, frozenset(vision_roles))

    def get_default_model(self) -> str:
        return DEFAULT_VISION_MODEL if self.source_type == "image" else DEFAULT_TEXT_MODEL

    def get_item_inputs(self, item: Item) -> dict[str, Any]:
        """Return the JSON values, other than its source, on which an item's result depends."""
        return {**item.attributes, "context": item.context} if item.context else dict(item.attributes)

    @property
    def uses_existing_outputs(self) -> bool:
        return self.get_item_inputs(Item("", existing_outputs=("caption",))) != self.get_item_inputs(Item(""))

    def get_result_affecting_values(self) -> dict[str, Any]:
        """Return the user's choices on which every result depends. Built-in prompts and defaults are not among them."""
        values = self.settings.get_result_affecting_values()
        return values | {"prompts": self.prompts.user_templates} if self.prompts.user_templates else values

    def format_result(self, result: Result[OutputT], is_only_item: bool) -> str:
        """Return a successful result as the command prints it, with its final newline."""
        output = str(result.output).rstrip("\n")
        return f"{output}\n" if is_only_item else f"{result.id}\t{output}\n"

    def is_finding(self, result: Result[OutputT]) -> bool:
        """Whether a successful result makes the command exit with status 1."""
        return False
