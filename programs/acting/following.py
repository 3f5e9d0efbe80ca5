"""Steering a further call for the same request to the values that earlier calls left over.

Shown the whole request again, a small model only repeats its first call.
"""

from typing import Any

from honed.programs.acting import mentions as said
from honed.programs.acting.grounding import Form, form_for


def following(whole: Form, used: list[dict[str, Any]], last: dict[str, Any] | None) -> Form:
    """The form for the next call. `last` is the latest call of the same tool, whose values the next may share."""
    form, spare = whole, said.spare_numbers(whole.request, used)
    if last is not None:
        form = form_for(whole.tool, said.remainder(whole.request, used))
        left = " ".join(said.spare_names(form.request, used))
        for name, value in last.items():
            if name in form.asked and _carries_over(name, value, form, left):
                form.settled[name] = value
                del form.asked[name]
            elif "enum" in form.asked.get(name, ()):
                form.asked[name] = {"enum": [*(each for each in form.asked[name]["enum"] if each != value), value]}
            elif name in form.settled and name in whole.asked and form.settled[name] != value:
                form.asked[name] = {"enum": [form.settled.pop(name), value]}
            elif name not in form.asked and name not in form.settled:
                form.settled[name] = value
        form.missing = [name for name in form.missing if name not in last]
        form.asked = {name: form.asked[name] for name in form.tool.properties if name in form.asked}

    numeric = [name for name, each in form.asked.items() if _is_numbers(each.get("enum"))]
    needed = sum(name in form.tool.required for name in numeric)
    readings = {reading for each in spare for reading in (each.value, each.also)}
    for name in numeric:
        fresh = [each for each in form.asked[name]["enum"] if each in readings]
        if fresh and len(spare) >= needed:
            form.asked[name] = {"enum": fresh}
        elif last and name in last:
            form.asked[name] = {"enum": [*(each for each in fresh if each != last[name]), last[name]]}
    return form


def _carries_over(name: str, value: Any, form: Form, names_left: str) -> bool:
    """Whether the rest of the request plainly has nothing to put in the place of this text."""
    if not isinstance(value, str) or not value:
        return False
    if "enum" in form.tool.properties[name]:
        return not any(said.mentions(form.request, each) for each in form.tool.properties[name]["enum"])
    return not names_left if value[0].isupper() else not said.stems(name) & said.stems(form.request)


def _is_numbers(values: Any) -> bool:
    return bool(values) and all(type(each) in (int, float) for each in values)
