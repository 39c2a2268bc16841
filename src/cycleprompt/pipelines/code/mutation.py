"""Further inputs, made by small seeded changes to the examples' arguments, on which solutions are compared."""

import random
from collections.abc import Sequence
from typing import Any

from cycleprompt.pipelines.code.examples import Call

MUTATED_CALL_COUNT = 60


def mutate_calls(calls: Sequence[Call]) -> list[str]:
    """Return the source of up to `MUTATED_CALL_COUNT` distinct calls."""
    rng = random.Random(0)

    def mutate_argument(value: Any) -> Any:
        return _mutate_value(value, rng) if rng.random() < 0.7 else value

    sources = []
    for _ in range(MUTATED_CALL_COUNT if calls else 0):
        call = rng.choice(calls)
        for _ in range(rng.randint(1, 3)):
            keywords = {name: mutate_argument(value) for name, value in call.keywords.items()}
            call = Call(call.name, tuple(map(mutate_argument, call.arguments)), keywords)
        sources.append(call.to_source())
    return list(dict.fromkeys(sources))


def _mutate_value(value: Any, rng: random.Random) -> Any:
    if isinstance(value, bool):
        return rng.random() < 0.5
    if isinstance(value, int | float):
        shifted = value + rng.choice([-3, -2, -1, 1, 2, 3, 7, 10]) * (1 if isinstance(value, int) else 0.5)
        return (abs(shifted) or value) if value > 0 else shifted  # tasks often promise positive numbers
    if isinstance(value, dict):
        return {key: _mutate_value(element, rng) for key, element in value.items() if rng.random() < 0.8}
    if not isinstance(value, str | list | tuple) or not value:
        return value
    elements, index, other_index = list(value), rng.randrange(len(value)), rng.randrange(len(value))
    match "change" if isinstance(value, tuple) else rng.choice(["change", "swap", "delete", "copy"]):
        case "change":
            elements[index] = elements[other_index] if isinstance(value, str) else _mutate_value(elements[index], rng)
        case "swap":
            elements[index], elements[other_index] = elements[other_index], elements[index]
        case "delete":
            del elements[index]
        case "copy":
            elements.insert(index, elements[other_index])
    return "".join(elements) if isinstance(value, str) else type(value)(elements)
