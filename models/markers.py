"""Keeping text text. DSPy lays an image into a prompt between two markers, and trusts any text that has them."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import dspy
import pydantic
from dspy.adapters.types.base_type import CUSTOM_TYPE_END_IDENTIFIER, CUSTOM_TYPE_START_IDENTIFIER

_MARKERS = (CUSTOM_TYPE_START_IDENTIFIER, CUSTOM_TYPE_END_IDENTIFIER)


def unmarked(value: Any, above: tuple[int, ...] = ()) -> Any:
    """A prompt's values with the markers in their texts put in square brackets. What has none is not copied.

    A real `dspy.Image` gets its markers later, as it is laid out.
    """
    if isinstance(value, str):
        for marker in (each for each in _MARKERS if each in value):
            value = value.replace(marker, f"[{marker.strip('<>')}]")
        return value
    if value is None or isinstance(value, int | float | type) or id(value) in above:
        return value
    parts: list[Any]
    if isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif isinstance(value, Mapping | dspy.Example):
        parts = list(value.items())
    elif isinstance(value, pydantic.BaseModel):
        parts = list(value)
    elif dataclasses.is_dataclass(value):
        parts = [(each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)]
    else:
        # Such as an error, which is laid out as it prints.
        return value if (text := unmarked(said := str(value))) is said else text
    changed = [unmarked(each, (*above, id(value))) for each in parts]
    return value if all(new is old for new, old in zip(changed, parts, strict=True)) else _rebuilt(value, changed)


def _rebuilt(value: Any, parts: list[Any]) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        return parts
    if isinstance(value, Mapping | dspy.Example):
        return dict(parts)
    if isinstance(value, pydantic.BaseModel):
        return value.model_copy(update=dict(parts))
    value = copy.copy(value)
    for name, part in parts:
        object.__setattr__(value, name, part)
    return value
