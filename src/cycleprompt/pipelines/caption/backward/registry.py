"""The backward maps, by the value of `backward`."""

from typing import Any

from cycleprompt.pipelines.caption.backward.base import BackwardMap
from cycleprompt.pipelines.caption.backward.chart import ChartMap
from cycleprompt.pipelines.caption.backward.drawing import ImageMap
from cycleprompt.pipelines.caption.backward.questions import QuestionsMap
from cycleprompt.pipelines.caption.backward.svg import SvgMap
from cycleprompt.settings import Settings

BACKWARD_MAPS: dict[str, type[BackwardMap[Any]]] = {
    "questions": QuestionsMap,
    "image": ImageMap,
    "svg": SvgMap,
    "chart": ChartMap,
}


def get_backward_map(settings: Settings) -> type[BackwardMap[Any]]:
    return BACKWARD_MAPS[settings.backward or ("image" if settings.image_model else "questions")]
