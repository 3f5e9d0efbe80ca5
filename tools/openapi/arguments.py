"""Who fills each place of a request: the model, through one object of arguments, or the caller."""

import re
from typing import Any

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.signatures.schemas import kinds
from honed.tools.errors import InvalidArguments, ToolError
from honed.tools.openapi.operations import HEADER_NAME, Slot
from honed.tools.openapi.schemas import property_names
from honed.tools.remote import MAX_NAME, unused

EVERY_CALL = "header:"
"""Leads the name of a header that the caller fills in every call, whether or not the spec declares it."""


class Arguments:
    def __init__(self, slots: list[Slot], from_caller: dict[str, str]) -> None:
        self._guarded = set(from_caller)
        self._model: dict[str, Slot] = {}
        self._caller = [
            (_header(name.removeprefix(EVERY_CALL).strip()), field)
            for name, field in from_caller.items()
            if name.startswith(EVERY_CALL)
        ]
        always = [slot.name for slot, _ in self._caller]
        for slot in slots:
            if slot.place == "cookie" and slot.required:
                raise InputError(f"It needs the cookie {slot.name}, and cookies are not sent.")
            if slot.place == "cookie" or (slot.place == "header" and any(map(slot.is_named, always))):
                continue
            if field := next((field for name, field in from_caller.items() if slot.is_named(name)), None):
                self._caller.append((slot, field))
            elif nested := self._guarded & property_names(slot.schema):
                raise InputError(f'The caller cannot fill "{min(nested)}", which is nested inside "{slot.name}".')
            elif not slot.reserved:
                self._model[self._argument_name(slot)] = slot

    @property
    def personal(self) -> bool:
        return bool(self._caller)

    def schema(self) -> dict[str, Any]:
        required = [name for name, slot in self._model.items() if slot.required]
        properties = {name: slot.schema for name, slot in self._model.items()}
        return {"type": "object", "properties": properties} | ({"required": required} if required else {})

    def values(self, arguments: dict[str, Any], caller: Caller) -> list[tuple[Slot, Any]]:
        given = [
            (slot, arguments.get(name)) for name, slot in self._model.items() if name in arguments or slot.required
        ]
        # An object that takes any key could carry a second value for the caller's parameter.
        if smuggled := self._guarded & _keys([value for _, value in given]):
            raise InvalidArguments(f'"{min(smuggled)}" is filled in for you. Leave it out.')
        return given + [(slot, _of_caller(slot, field, caller)) for slot, field in self._caller]

    def _argument_name(self, slot: Slot) -> str:
        """An identifier, which a rule can take as a parameter. A rule's `caller` is the person, so that is taken."""
        taken = {*self._model, "caller"}
        name = re.sub(r"\W+", "_", re.sub(r"^\W+|\W+$", "", slot.name))[:MAX_NAME] or "value"
        return unused(f"{slot.place.split()[-1]}_{name}"[:MAX_NAME] if name in taken else name, taken)


def _header(name: str) -> Slot:
    if not HEADER_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a valid name for a header.")
    return Slot("header", name, {}, True, "simple")


def _of_caller(slot: Slot, field: str, caller: Caller) -> Any:
    value = getattr(caller, field)
    if value is None or value == "":
        raise ToolError(f"It acts for one {field}, and this caller has no {field}.")
    wanted = kinds(slot.schema)
    if "string" not in wanted and wanted & {"integer", "number"} and re.fullmatch(r"0|[1-9][0-9]{0,30}", str(value)):
        value = int(value)
    return [value] if wanted - {"null"} == {"array"} else value


def _keys(value: Any) -> set[str]:
    if isinstance(value, dict):
        return set(value).union(*map(_keys, value.values()))
    return set().union(*map(_keys, value)) if isinstance(value, list) else set()
