"""What the list that ships with DSPy says of a provider's model."""

from functools import lru_cache
from typing import Any

import dspy
from dspy import lm15
from dspy.clients.backend_selection import resolve
from dspy.clients.model_metadata import model_info

from honed.models.entry import ModelEntry, Price


def listed_price(entry: ModelEntry) -> Price | None:
    if entry.provider in ("server", "ollama"):
        return None
    info = _listed(entry.name)
    rates: tuple[Any, Any] = info.get("input_cost_per_token"), info.get("output_cost_per_token")
    return None if None in rates else Price(input=rates[0] * 1e6, output=rates[1] * 1e6)


def listed_context(name: str) -> int | None:
    return _listed(name).get("max_input_tokens")


def listed_vision(name: str) -> bool:
    return bool(_listed(name).get("supports_vision"))


@lru_cache(maxsize=64)
def _listed(name: str) -> dict[str, Any]:
    try:
        route = resolve(dspy.LM(name))
    except lm15.LM15Error:
        return {}
    return model_info(route.provider, route.model)
