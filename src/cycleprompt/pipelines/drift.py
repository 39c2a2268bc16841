"""The similarity of each step's reconstruction to the source and to the previous reconstruction."""

from collections.abc import Sequence

from cycleprompt.concurrency import gather
from cycleprompt.images import EncodedImage
from cycleprompt.models.protocols import ModelRequest
from cycleprompt.pipelines.context import PipelineContext

IMAGE_EMBEDDING_MODEL = "facebook/dinov2-small"
TEXT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


async def measure_drift(
    context: PipelineContext, source: EncodedImage | str, reconstructions: Sequence[EncodedImage | str | None]
) -> list[dict[str, float]]:
    """Return cosine similarities for each step that has a reconstruction."""

    async def compute_embedding(value: EncodedImage | str) -> list[float]:
        if isinstance(value, EncodedImage):
            return await context.measurer.measure(IMAGE_EMBEDDING_MODEL, ModelRequest("embed", "", (value,)))
        return await context.measurer.measure(TEXT_EMBEDDING_MODEL, ModelRequest("embed", value))

    vectors = await gather(compute_embedding(value) for value in (source, *reconstructions) if value is not None)
    return [
        {
            "round": index,
            "to_source": _compute_dot_product(vectors[0], vector),
            "to_previous": _compute_dot_product(vectors[index], vector),
        }
        for index, vector in enumerate(vectors[1:])
    ]


def _compute_dot_product(left: list[float], right: list[float]) -> float:
    return round(sum(a * b for a, b in zip(left, right, strict=True)), 4)
