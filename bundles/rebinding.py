"""Reading `models=`, which names stand-ins for the models that a program was compiled with."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from honed.core.errors import InputError, suggest
from honed.core.validation import explain
from honed.models.binding import Binding
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway

Model = str | Mapping[str, Any] | ModelEntry
Rebinding = Model | Sequence[Model] | Mapping[str, Model]
"""One model for every predictor, or a model to stand in for each named one."""


def stand_ins(models: Rebinding | None, saved: list[str]) -> dict[str, ModelEntry]:
    if models is None:
        return {}
    if isinstance(models, list | tuple):
        if len(models) != 1:
            raise InputError("models= takes one model, or a mapping from each compiled model's name to its stand-in.")
        models = models[0]
    mapping = models if isinstance(models, Mapping) and "name" not in models else dict.fromkeys(saved, models)
    for name in mapping:
        if name not in saved:
            raise InputError(f'models=: the program does not use "{name}". {suggest(name, saved)}')
    try:
        return {name: ModelEntry.model_validate(model).found_from(Path.cwd()) for name, model in mapping.items()}
    except ValidationError as error:
        raise InputError(f"models=: {explain(error)}") from None


def rebound(binding: Binding, given: Mapping[str, ModelEntry]) -> Binding:
    """The binding with its stand-ins. A threshold holds for one model only, so replacing that ends a cascade."""
    if binding.model not in given:
        return binding.model_copy(update={"fallback": binding.fallback and rebound(binding.fallback, given)})
    options = Gateway([given[binding.model]]).bindings
    chosen = next((each for each in options if each.adapter == binding.adapter), options[0])
    return chosen.thinking_like(binding)
