"""Settings of the code and check pipelines and the sandbox."""

from dataclasses import dataclass
from typing import TypedDict

from cycleprompt.settings.definition import define_setting


@dataclass(frozen=True, kw_only=True)
class CodeSettings:
    run_examples: bool = define_setting("Run the task's own examples in the sandbox.", False)
    generate_tests: bool = define_setting(
        "Write assertions from the task alone, and choose among several solutions by running them.", False
    )
    samples: int = define_setting("The number of solutions that assertions choose among.", 5, minimum=1, maximum=100)


class CodeKeywords(TypedDict, total=False):
    run_examples: bool
    generate_tests: bool
    samples: int


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    unsafe_no_sandbox: bool = define_setting(
        "Run model-written code unconfined. Only inside a container.", False, affects_results=False, requires_trust=True
    )


class SandboxKeywords(TypedDict, total=False):
    unsafe_no_sandbox: bool


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    verify: bool = define_setting("Run each finding's input in the sandbox, and drop the refuted ones.", False)
    rebuild: bool = define_setting(
        "Also rebuild each function from its docstring and compare the two. Implies --verify.", False
    )
    context_tokens: int = define_setting(
        "The budget for the definitions that a function uses.", 1500, minimum=0, affects_results=False
    )


class CheckKeywords(TypedDict, total=False):
    verify: bool
    rebuild: bool
    context_tokens: int
