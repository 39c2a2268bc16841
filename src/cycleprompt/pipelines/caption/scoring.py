"""Scoring the captions that the user already has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cycleprompt.errors import ItemError
from cycleprompt.items import Item
from cycleprompt.loop import LoopConfig
from cycleprompt.pipelines.base import Pipeline, PipelineOutput
from cycleprompt.pipelines.caption.backward.questions import QuestionsMap
from cycleprompt.pipelines.caption.pipeline import CaptionCycle, get_caption_inputs, get_existing_caption, load_views
from cycleprompt.pipelines.caption.spec import create_spec
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.results import Result


class ScorePipeline(Pipeline[str]):
    name = "score"
    source_type = "image"
    shares_run_with = frozenset({"caption"})
    replaces_outputs = False

    def estimate_max_calls(self, item: Item | None = None) -> Mapping[str, int]:
        return QuestionsMap.estimate_calls_per_cycle(self.settings)

    def get_item_inputs(self, item: Item) -> dict[str, Any]:
        return get_caption_inputs(item, includes_caption=True)

    async def process_item(self, item: Item, context: PipelineContext) -> PipelineOutput[str]:
        if not (caption := get_existing_caption(item)):
            raise ItemError("The image has no caption. Write one in a sidecar, or name `captions` or `field`.")
        spec = create_spec(replace(self.settings, prefix=""), item.context, caption, is_read_only=True)
        image, views = await load_views(item, context)
        cycle = CaptionCycle(context, QuestionsMap(context, spec, views))
        trace = await context.run_loop(LoopConfig(cycle, 1, candidates=[caption]), image)
        if trace.chosen_step.verdict is None:
            raise ItemError(f"The caption was not checked: {trace.note}.")
        return PipelineOutput(caption, trace, cycle.backward_map.get_details(trace.chosen_step))

    def format_result(self, result: Result[str], is_only_item: bool) -> str:
        """Return the score, the image and the caption on one line, so that `sort` lists the worst first."""
        score = "-" if result.score is None else f"{result.score:.3f}"
        return f"{score}\t{result.id}\t{' '.join(result.output.split())}\n"
