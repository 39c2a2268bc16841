"""Programming problems with hidden tests, in the formats of HumanEval and MBPP."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, format_one_line
from cycleprompt.items import Item, create_text_item
from cycleprompt.parsing.python import parse_module
from cycleprompt.readers.records import read_records

DEFAULT_TIMEOUT = 3.0  # seconds, as in OpenAI's harness
HUMANEVAL_PLUS_TIMEOUT = 20.0  # HumanEval+ runs about 80 times as many tests
_FUTURE_IMPORT = re.compile(r"^from __future__ import .*\n", re.MULTILINE)


@dataclass(frozen=True)
class Problem:
    """A cycle receives only `item`. `prompt` is the code that a completion continues."""

    item: Item
    prompt: str
    tests: str
    timeout: float

    def build_completion_program(self, completion: str) -> str:
        return f"{self.prompt}{completion}\n{self.tests}"

    def build_solution_program(self, solution: str) -> str:
        """`solution` is a whole module. It follows the prompt, whose imports and helper functions tests can use."""
        future_imports = "".join(_FUTURE_IMPORT.findall(solution))
        is_prompt_needed = parse_module(self.prompt) is not None or parse_module(solution) is None
        prompt = self.prompt if is_prompt_needed else ""
        return f"{future_imports}{prompt}\n{_FUTURE_IMPORT.sub('', solution)}\n{self.tests}"


def read_problems(path: Path) -> dict[str, Problem]:
    """Return the HumanEval, HumanEval+ or MBPP problems in `path`, by task id."""
    problems: dict[str, Problem] = {}
    for record in read_records(path, ("task_id",)):
        try:
            problem = _parse_mbpp(record.value) if "test_list" in record.value else _parse_humaneval(record.value)
        except (KeyError, TypeError, ValueError) as error:
            cause = record.error or f"not a HumanEval or MBPP task ({type(error).__name__}: {format_one_line(error)})"
            raise SetupError(f"{path}, {record.location}: {cause}.") from error
        if problem.item.id in problems:
            raise SetupError(f"{path}, {record.location}: duplicate task_id {problem.item.id!r}.")
        problems[problem.item.id] = problem
    if not problems:
        raise SetupError(f"{path} holds no tasks.")
    return problems


def _parse_humaneval(row: dict[str, Any]) -> Problem:
    item = create_text_item(str(row["task_id"]).strip(), row["prompt"], entry_point=row["entry_point"])
    timeout = HUMANEVAL_PLUS_TIMEOUT if "def assertion(" in row["test"] else DEFAULT_TIMEOUT
    return Problem(item, row["prompt"], f"{row['test']}\ncheck({row['entry_point']})", timeout)


def _parse_mbpp(row: dict[str, Any]) -> Problem:
    """An MBPP task names no function, so the item gets the signature of the reference solution."""
    tests = "\n".join([*row.get("test_imports", ()), row.get("test_setup_code", ""), *row["test_list"]])
    if not (tree := parse_module(row["code"])):
        raise ValueError("its code does not parse")
    tested = [
        node for node in tree.body if isinstance(node, ast.FunctionDef) and re.search(rf"\b{node.name}\s*\(", tests)
    ]
    if not tested:
        raise ValueError("its tests call no function of its code")
    function = tested[-1]
    function.body, function.decorator_list = [ast.Expr(ast.Constant(row.get("prompt") or row["text"]))], []
    item = create_text_item(str(row["task_id"]).strip(), ast.unparse(function) + "\n", entry_point=function.name)
    return Problem(item, "", tests, DEFAULT_TIMEOUT)
