"""Rendering requests with a model's chat template, and tokenizing them."""

import re
from contextlib import suppress
from typing import Any

import jinja2

from cycleprompt.models.protocols import ModelRequest


def count_common_tokens(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(first), len(second)))


class PromptFormatter:
    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.tokenizer("")  # resets any stored padding, after which threads can share the tokenizer
        tokens = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        tokens.sort(key=len, reverse=True)
        self._special_token = re.compile("|".join(map(re.escape, tokens)) or "(?!)")
        self._image_prefixes: dict[int, str] = {}
        self.accepts_parts = processor is not self.tokenizer and self._template_accepts_parts()

    def _template_accepts_parts(self) -> bool:
        with suppress(jinja2.TemplateError, TypeError, ValueError):
            return "'type'" not in self._apply_template([{"type": "text", "text": "a"}])
        return False

    def _apply_template(self, content: Any) -> str:
        messages = [{"role": "user", "content": content}]
        options = {"add_generation_prompt": True, "tokenize": False}
        if "enable_thinking" in str(self._processor.chat_template):  # a processor warns about an unused variable
            options["enable_thinking"] = False
        text = str(self._processor.apply_chat_template(messages, **options))
        if text.rstrip().endswith("<think>"):  # the template ignores `enable_thinking`
            text += "\n</think>\n\n"
        return text

    def _render_prompt(self, prompt: str, image_count: int) -> str:
        if self.accepts_parts:
            return self._apply_template([{"type": "image"}] * image_count + [{"type": "text", "text": prompt}])
        render = self._apply_template if self._processor.chat_template else str
        text, placeholder = render(prompt), str(getattr(self._processor, "image_token", ""))
        if not image_count:
            return text.replace(placeholder, "")  # JoyCaption's template always inserts one
        return text if placeholder in text else render(placeholder * image_count + prompt)

    def _escape_special_tokens(self, text: str) -> str:
        """Insert a zero-width space, so that text such as <image> stays text."""
        return self._special_token.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)

    def render_request(self, request: ModelRequest, continuation: str = "") -> str:
        """Return the prompt, followed by the start of the response: the prefill and `continuation`."""
        text = self._render_prompt(self._escape_special_tokens(request.prompt), len(request.images))
        response = self._escape_special_tokens(request.prefill + continuation)
        needs_space = response and not text[-1:].isspace() and not response[0].isspace()
        return f"{text} {response}" if needs_space else text + response

    def render_image_prefix(self, image_count: int) -> str:
        """Return the start of every prompt with this many images. It ends with a special token."""
        if image_count not in self._image_prefixes:
            text = self._render_prompt("PROMPT_TEXT", image_count).partition("PROMPT_TEXT")[0]
            end = max(match.end() for match in self._special_token.finditer(text))
            self._image_prefixes[image_count] = text[:end]
        return self._image_prefixes[image_count]

    def needs_special_tokens(self, text: str) -> bool:
        """Return `add_special_tokens` for rendered text, by the rules of transformers' `apply_chat_template`."""
        if not self._processor.chat_template:
            return True
        bos_token = self.tokenizer.bos_token
        return self._processor is not self.tokenizer and not (bos_token and text.startswith(bos_token))

    def tokenize_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=self.needs_special_tokens(text), verbose=False))

    def count_shared_tokens(self, request: ModelRequest, text: str, token_ids: list[int]) -> int:
        """Return how many of `token_ids`, the tokens of `text`, end within the prompt's first paragraph."""
        paragraph, separator, _ = request.prompt.partition("\n\n")
        if not separator or paragraph not in text:
            return 0
        return count_common_tokens(token_ids[:-1], self.tokenize_text(text[: text.index(paragraph) + len(paragraph)]))

    def split_after_last_special_token(self, token_ids: list[int]) -> tuple[list[int], str]:
        """Return the tokens through the last special one, and the text from that token onwards.

        No token spans a special token, so text that follows can be tokenized apart from text that precedes it.
        """
        index = len(token_ids) - 1
        while not self._special_token.fullmatch(self.tokenizer.convert_ids_to_tokens(token_ids[index])):
            index -= 1
        return token_ids[: index + 1], self.tokenizer.decode(token_ids[index:])

    def tokenize_after_boundary(self, boundary: str, text: str) -> list[int]:
        """Return the tokens that follow the special token with which `boundary` starts."""
        return list(self.tokenizer.encode(boundary + text, add_special_tokens=False, verbose=False)[1:])
