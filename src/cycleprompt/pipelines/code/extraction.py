"""Turning a model's response, or a recorded completion, into a module."""

import ast
import re
import textwrap

from cycleprompt.errors import UnusableResponseError
from cycleprompt.models.protocols import ModelResponse
from cycleprompt.parsing.fences import find_fenced_blocks
from cycleprompt.parsing.names import find_bound_names, find_free_names, select_reachable
from cycleprompt.parsing.python import (
    Definition,
    Import,
    find_syntax_error,
    has_placeholder_body,
    parse_module,
    walk_definitions,
)
from cycleprompt.parsing.reasoning import strip_reasoning
from cycleprompt.parsing.source_text import SourceText, join_statements, normalize_newlines
from cycleprompt.pipelines.code.demonstrations import remove_demonstrations
from cycleprompt.pipelines.code.merging import merge_solution
from cycleprompt.pipelines.code.task import Task

MAX_TRIMMED_STATEMENTS = 30
_CODE_START = re.compile(r"^(?:def |async def |class |import |from \S+ import|@\w|\w+ = )", re.MULTILINE)
_END_TOKEN = re.compile(r"<\|\w{1,30}\|>|</s>|<end_of_turn>|<eos>")
_WRAPPER = re.compile(r"(?:<(answer|code|solution|python)>|\[PYTHON\])\n?", re.IGNORECASE)


def extract_module(response: ModelResponse, task: Task) -> str:
    """Return the solution, merged into the task's stubs. Text that holds no code is returned as it is, for a hint."""
    texts = find_code_texts(response, task)
    blocks = [block for text in texts if (block := _parse_block(text, task))]
    code = "".join(texts[:1])
    if blocks:
        solution = SourceText(remove_demonstrations(_join_blocks(blocks), task.top_level_names))
        code = merge_solution(task, solution) if task.stubs else solution.text.strip("\n") + "\n"
    if response.truncated and (task.find_static_error(code) or not any(map(_get_definition_names, blocks))):
        raise UnusableResponseError("the code was cut at the length limit; increase `max_tokens`")
    return code


def find_code_texts(response: ModelResponse, task: Task) -> list[str]:
    """Return the parts of the response that may be code. Of a truncated response, only closed blocks count."""
    text = normalize_newlines(response.text).encode(errors="backslashreplace").decode()
    if not response.truncated and _parse_whole(text, task):
        return [text]
    text = _remove_markup(text)
    blocks = find_fenced_blocks(text)
    if response.truncated:
        return [block.text for block in blocks if block.closed]
    if not blocks or _parse_whole(text, task):
        return [text]
    texts = [block.text for block in blocks]
    if len(blocks) > 1 and not _parse_whole(texts[0], task):
        outer_text = text.partition("```")[2].partition("\n")[2].rpartition("```")[0]
        if _parse_whole(outer_text, task):  # the code holds a fence in a string
            return [outer_text]
    # Code can also precede a lone closing fence, or follow the block of a rejected draft.
    before, after = text.partition("```")[0], text.rpartition("```")[2]
    if len(blocks) == 1 and not blocks[0].closed and not blocks[0].language and _parse_whole(before, task):
        return [before]
    if blocks[-1].closed and "```" in text and re.search(r"^(?:async )?def \w+\(", after, re.MULTILINE):
        texts.append(after)
    return texts


def _remove_markup(text: str) -> str:
    """Remove reasoning, an end-of-turn token, and tags around the answer."""
    text = strip_reasoning(text)
    for token in reversed(list(_END_TOKEN.finditer(text))):
        if not text[token.end() :].strip():
            text = text[: token.start()]
    if opening := _WRAPPER.search(text):
        closing = f"</{opening[1]}>" if opening[1] else "[/PYTHON]"
        inner, found, after = text[opening.end() :].rpartition(closing)
        if found and not _CODE_START.search(text[: opening.start()]) and "```" not in after:
            return inner
    return text


def _parse_whole(text: str, task: Task) -> SourceText | None:
    """Parse all of `text` as a module, or else as the body of the task's function."""
    for variant in (text, textwrap.dedent(text)):
        tree = parse_module(variant)
        is_body = task.signature and text.lstrip("\n")[:1] in (" ", "\t") and not _defines_stub(tree, task)
        if tree and tree.body and not is_body and "outside function" not in find_syntax_error(variant):
            return SourceText(variant)
    if task.signature:
        # As it continues the stub, unindented, or with only the first line's indentation lost.
        for body in (text, textwrap.indent(text, "    "), "    " + text):
            if not find_syntax_error(code := f"{task.signature}\n{body}"):
                return SourceText(code)
    return None


def _parse_block(text: str, task: Task) -> SourceText | None:
    """Parse `text` without the prose, or the unfinished run-on text, that surrounds its code."""
    if source := _parse_whole(text, task):
        return source
    is_continuation = bool(task.signature) and text.lstrip("\n")[:1] in (" ", "\t")
    starts = [0] if is_continuation else []
    starts += [match.start() for match in _CODE_START.finditer(text)][:3]
    for start in starts:
        code = text[start:]
        # Cut only before an unindented line, so that a broken function is never trimmed into a shorter one.
        ends = [match.start() for match in re.finditer(r"\n(?=\S)", code)]
        for end in [len(code), *reversed(ends[:MAX_TRIMMED_STATEMENTS])]:
            if source := _parse_whole(code[:end], task):
                return _remove_run_on(source, task) if is_continuation and start == 0 else source
    return None


def _remove_run_on(source: SourceText, task: Task) -> SourceText:
    """Keep the first function and what it uses. A base model continues with unrelated code until it is cut off."""
    first, *rest = source.tree.body
    rest = [node for node in rest if not find_bound_names(node) & task.top_level_names]
    statements = [first, *select_reachable(rest, find_free_names(first))]
    return SourceText(join_statements([(source, node) for node in statements]) + "\n")


def _join_blocks(blocks: list[SourceText]) -> SourceText:
    """Join the blocks that define something. A later definition replaces an earlier block's draft of it."""
    defining = [block for block in blocks if _get_definition_names(block)]
    if len(blocks) == 1 or not defining:
        return max(blocks, key=lambda block: len(block.text))
    statements = [node for block in blocks for node in block.tree.body]
    required = select_reachable(statements, set[str]().union(*map(_get_definition_names, defining)))
    kept = []
    for index, block in enumerate(blocks):
        redefined = set[str]().union(*map(_get_definition_names, blocks[index + 1 :])) - {"_"}
        defined_earlier = set[str]().union(*map(_get_definition_names, blocks[:index]))
        for node in block.tree.body:
            if isinstance(node, Definition):
                keep = node.name not in redefined and not (has_placeholder_body(node) and node.name in defined_earlier)
            elif block in defining:
                keep = not redefined & _get_definition_names(block) & set(find_free_names(node))
            else:
                keep = node in required and not (isinstance(node, Import) and find_bound_names(node) & defined_earlier)
            if keep:
                kept.append((block, node))
    return SourceText(join_statements(kept) + "\n")


def _get_definition_names(block: SourceText) -> set[str]:
    definitions = (node for node in block.tree.body if isinstance(node, Definition))
    return {node.name for node in definitions if isinstance(node, ast.ClassDef) or not has_placeholder_body(node)}


def _defines_stub(tree: ast.Module | None, task: Task) -> bool:
    return bool(tree and any(node.name in task.stubs and not parents for node, parents in walk_definitions(tree)))
