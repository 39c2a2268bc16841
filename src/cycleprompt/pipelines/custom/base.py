"""What the two kinds of user-defined cycle share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from cycleprompt.items import Item
from cycleprompt.loop import Cycle, OutputT
from cycleprompt.pipelines import methods
from cycleprompt.pipelines.base import Pipeline, PipelineOutput, SourceType
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.settings import Settings


class CustomPipeline(Pipeline[OutputT]):
    name = "custom"

    def __init__(self, settings: Settings, source_type: SourceType, templates: Mapping[str, str] | None = None) -> None:
        super().__init__(settings, templates)
        methods.reject_control_methods(settings)
        self.source_type = source_type

    @abstractmethod
    def create_cycle(self, context: PipelineContext) -> Cycle[Any, OutputT, Any]: ...

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        """A user's function is assumed to make one call."""
        return methods.estimate_method_calls(self.settings, {"backward": 1, "discriminator": 1})

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[OutputT]:
        source = await context.load_image(item) if self.source_type == "image" else item.text
        trace = await context.run_loop(methods.configure_cycle(self.settings, self.create_cycle(context)), source)
        return PipelineOutput(trace.chosen_step.output, trace)
