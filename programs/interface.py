"""What a module takes and returns, read from its code."""

import inspect
from dataclasses import dataclass
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

import dspy
import pydantic
from dspy.adapters.utils import get_annotation_name

from honed.core.errors import InputError
from honed.core.parts import predictors, walk
from honed.core.validation import type_adapter
from honed.data.image_inputs import holds_images, loaded
from honed.data.rows import Row

INPUTS = "the program's input"


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, Any]
    """Each input's type."""
    optional: frozenset[str]
    outputs: dict[str, Any]
    """The type of each output field in any of the module's signatures."""

    @property
    def required(self) -> list[str]:
        return [name for name in self.inputs if name not in self.optional]


_known: WeakKeyDictionary[dspy.Module, Interface] = WeakKeyDictionary()


def interface(module: dspy.Module) -> Interface:
    if module not in _known:
        _known[module] = _read(module)
    return _known[module]


def example_for(module: dspy.Module, row: Row) -> dspy.Example:
    """The row in the types that the module declares. Rows themselves hold JSON, so that they can be hashed and kept."""
    found = interface(module)

    def typed(name: str, value: Any, kinds: dict[str, Any]) -> Any:
        if holds_images(kinds.get(name)):
            return loaded(value)
        try:
            return value if kinds.get(name, str) is str else type_adapter(kinds[name]).validate_python(value)
        except pydantic.ValidationError:
            return value

    labels = {name: typed(name, value, found.outputs) for name, value in row.labels.items()}
    inputs = {name: typed(name, value, found.inputs) for name, value in row.inputs.items()}
    return dspy.Example(labels | inputs).with_inputs(*inputs)


def _read(module: dspy.Module) -> Interface:
    signatures = [item.signature for _, item in walk(module) if isinstance(item, dspy.Module) and _has_signature(item)]
    outputs = {name: field.annotation for each in signatures[::-1] for name, field in each.output_fields.items()}
    declared = {name: field.annotation for each in signatures[::-1] for name, field in each.input_fields.items()}
    forward = getattr(type(module), "forward", None)
    if forward is None:
        raise InputError(f"{type(module).__name__} has no forward method. Add one.")
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if not named and signatures:
        return Interface({name: declared[name] for name in signatures[0].input_fields}, frozenset(), outputs)
    try:
        hints = get_type_hints(forward)
    except NameError:
        hints = {}
    inputs = {each.name: hints.get(each.name, declared.get(each.name, Any)) for each in named}
    optional = frozenset(each.name for each in named if each.default is not each.empty)
    return Interface(inputs, optional, outputs)


def fingerprint(module: dspy.Module) -> dict[str, str]:
    """The program's required inputs and each predictor's fields. Saved demos and prompts fit only these."""

    def fields(named: dict[str, Any]) -> str:
        return ", ".join(f"{name}: {get_annotation_name(field.annotation)}" for name, field in named.items())

    return {
        INPUTS: ", ".join(interface(module).required),
        **{
            path: f"{fields(each.signature.input_fields)} -> {fields(each.signature.output_fields)}"
            for path, each in predictors(module).items()
        },
    }


def _has_signature(module: dspy.Module) -> bool:
    return isinstance(getattr(module, "signature", None), dspy.SignatureMeta)
