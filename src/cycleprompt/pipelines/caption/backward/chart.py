"""The chart map: a caption becomes chart data, which is drawn and compared with a reading of the image."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cycleprompt.errors import UnusableResponseError
from cycleprompt.images import EncodedImage
from cycleprompt.loop import Step, Verdict
from cycleprompt.parsing.structured import build_schema, parse_json_response
from cycleprompt.pipelines.caption.backward.chart_comparison import compare_charts
from cycleprompt.pipelines.caption.backward.chart_data import Chart
from cycleprompt.pipelines.caption.backward.chart_rendering import render_chart
from cycleprompt.pipelines.caption.backward.drawing import DrawingMap
from cycleprompt.pipelines.caption.spec import CaptionSpec
from cycleprompt.pipelines.caption.views import ImageViews
from cycleprompt.pipelines.context import PipelineContext, RoleClient
from cycleprompt.pipelines.methods import get_method
from cycleprompt.settings import Settings

MAX_DATA_TOKENS = 4096
MAX_BASIC_DATA_TOKENS = 384
MAX_LISTED_DIFFERENCES = 25


class ChartMap(DrawingMap):
    """A caption is consistent only if both its values and its drawing agree with the image."""

    caption_prompt = "caption_chart"

    def __init__(self, context: PipelineContext, spec: CaptionSpec, views: ImageViews) -> None:
        super().__init__(context, spec, views)
        self._charts_by_caption: dict[str, Chart] = {}
        self._image_chart: Chart | None = None

    @classmethod
    def estimate_calls_per_cycle(cls, settings: Settings) -> Mapping[str, int]:
        """The first cycle also reads the data from the image."""
        return {"backward": 1, "discriminator": 1 if get_method(settings).follows_paper else 2}

    async def draw_caption(self, caption: str) -> EncodedImage:
        chart = await extract_chart(self.context.backward, "chart_describe", {"caption": caption})
        self._charts_by_caption[caption] = chart
        return await asyncio.to_thread(render_chart, chart)

    async def compare_images(self, image: EncodedImage, composite: EncodedImage, caption: str) -> Verdict:
        if self._image_chart is None:  # this request holds no caption, so it cannot copy the caption's errors
            self._image_chart = await extract_chart(self.context.discriminator, "chart_read", {}, image)
        comparison = await asyncio.to_thread(compare_charts, self._image_chart, self._charts_by_caption[caption])
        differences = _format_differences(comparison.differences)
        verdict = await self.request_verdict(composite, caption, chart=True, differences=differences)
        if not differences:
            return verdict
        score = comparison.score if verdict.score is None else min(comparison.score, verdict.score)
        # If the discriminator upholds the caption against its own reading, repeating the caption ends the loop.
        revision = caption if verdict.consistent else verdict.revision
        return replace(
            verdict, consistent=False, score=score, hint=f"{differences}\n{verdict.hint}".strip(), revision=revision
        )

    def get_details(self, chosen_step: Step[str, EncodedImage]) -> Mapping[str, Any]:
        chart = self._charts_by_caption.get(chosen_step.output)
        return {"table": chart.to_rows()} if chart else {}


async def extract_chart(
    client: RoleClient, prompt_name: str, values: Mapping[str, Any], *images: EncodedImage
) -> Chart:
    """Raise `UnusableResponseError` unless the response is a chart that can be drawn."""
    response = await client.generate(
        prompt_name,
        {**values, "json_format": client.prompts.render("chart_format", {})[0]},
        *images,
        max_tokens=MAX_BASIC_DATA_TOKENS if client.is_basic else MAX_DATA_TOKENS,
        schema=build_schema(Chart),
    )
    description = "image's chart data" if images else "caption's chart data"
    chart = parse_json_response(response.require_complete_text(description), Chart, description)
    if chart.kind == "other":
        raise UnusableResponseError("it is not a bar, line, area, scatter or pie chart, so the caption was not checked")
    return chart


def _format_differences(differences: list[str]) -> str:
    omitted_count = len(differences) - MAX_LISTED_DIFFERENCES
    lines = differences[:MAX_LISTED_DIFFERENCES]
    return "\n".join([*lines, f"{omitted_count} more differences."] if omitted_count > 0 else lines)
