"""Strict pydantic models for what people write, and their errors in plain words."""

from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, PydanticSchemaGenerationError, TypeAdapter, ValidationError, model_validator

from honed.core.errors import suggest

M = TypeVar("M", bound=BaseModel)


class Settings(BaseModel):
    """A block of settings that names a misspelt key rather than ignoring it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        given = cls.from_shorthand(given)
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f'"{key}" is not a known key. {suggest(str(key), cls.model_fields)}')
        return given

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        """Expand a short form, such as a bare name, into keys."""
        return given


def read_stored(kind: type[M], path: Path, newest: int) -> M | None:
    """None if the file is missing or damaged, or its `format` is past the newest that is known."""
    try:
        found: Any = kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    return found if found.format <= newest else None


@lru_cache(maxsize=256)
def type_adapter(kind: Any) -> TypeAdapter[Any]:
    """Validates values of a field's type. One that pydantic does not know is let through as it is."""
    try:
        return TypeAdapter(kind)
    except PydanticSchemaGenerationError:
        return TypeAdapter(Any)


def explain(error: ValidationError) -> str:
    """The first problem, led by the key that has it."""
    problem = error.errors()[0]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f'"{place}" is missing. Add it.'
    if problem["type"] == "model_type":
        message = "Expected keys with values"
    elif problem["type"] == "string_type" and isinstance(problem["input"], int | float):
        message = f"{problem['msg']}. Put quotes around it"
    else:
        message = problem["msg"].removeprefix("Value error, ")
    return (f"{place}: " if place else "") + message + ("" if message[-1] in ".?" else ".")
