"""The prompt templates."""

from cycleprompt.prompts.templates import PromptTemplates, check_variables, find_variables

__all__ = ["PromptTemplates", "check_variables", "find_variables"]
