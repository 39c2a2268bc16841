"""A cycle defined by three prompt templates in a TOML file."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cycleprompt.errors import SetupError, format_one_line, reject_unknown_names
from cycleprompt.images import EncodedImage
from cycleprompt.loop import Cycle, Step, Verdict, collect_hints
from cycleprompt.parsing.fences import find_fenced_blocks
from cycleprompt.parsing.verdicts import VERDICT_SCHEMA, parse_verdict
from cycleprompt.pipelines.context import PipelineContext
from cycleprompt.pipelines.custom.base import CustomPipeline
from cycleprompt.prompts import check_variables
from cycleprompt.settings import Settings

Source = str | EncodedImage
TEMPLATE_VARIABLES = {
    "forward": {"source", "hints"},
    "backward": {"output"},
    "discriminator": {"source", "reconstruction", "output"},
}


class TemplatePipeline(CustomPipeline[str]):
    def __init__(self, settings: Settings, path: Path) -> None:
        try:
            entries = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise SetupError(f"Cannot read the cycle {path}: {format_one_line(error)}") from error
        reject_unknown_names(entries, [*TEMPLATE_VARIABLES, "source_type"], "key", str(path))
        source_type = entries.pop("source_type", "text")
        reject_unknown_names([str(source_type)], ["text", "image"], "source_type", str(path))
        for name, variables in TEMPLATE_VARIABLES.items():
            if not isinstance(entries.get(name), str) or not entries[name].strip():
                raise SetupError(f"{path} needs a prompt named '{name}', as text.")
            # An image source is attached to the request, so it is not a variable.
            check_variables(
                entries[name], variables - {"source"} if source_type == "image" else variables, f"{path}, {name}"
            )
        super().__init__(settings, source_type, {f"own_{name}": text for name, text in entries.items()})

    def create_cycle(self, context: PipelineContext) -> Cycle[Source, str, str]:
        return _TemplateCycle(context)


@dataclass(frozen=True)
class _TemplateCycle:
    context: PipelineContext

    async def forward(self, source: Source, history: Sequence[Step[str, str]]) -> str:
        values = {"source": source, "hints": collect_hints(history)}
        response = await self.context.forward.generate("own_forward", values, *_list_images(source))
        text = response.require_complete_text("output").strip()
        blocks = find_fenced_blocks(text)
        return blocks[0].text.strip() if len(blocks) == 1 and text.startswith(("```", "~~~")) else text

    async def backward(self, output: str) -> str:
        response = await self.context.backward.generate("own_backward", {"output": output})
        return response.require_complete_text("reconstruction").strip()

    async def discriminate(self, source: Source, reconstruction: str, output: str) -> Verdict:
        client = self.context.discriminator
        variables = {"source": source, "reconstruction": reconstruction, "output": output}
        comparison = self.context.prompts.render("own_discriminator", variables).prompt
        # A basic model copies the description of the JSON keys, so it gets only the schema, if it can take one.
        values = {"comparison": comparison, "small": client.is_basic and client.capabilities.json_schema}
        return parse_verdict(
            await client.generate("verdict_form", values, *_list_images(source), schema=VERDICT_SCHEMA)
        )


def _list_images(source: Source) -> list[EncodedImage]:
    return [source] if isinstance(source, EncodedImage) else []
