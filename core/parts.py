"""Finding the parts of any module by path: predictors, knobs and trained parts.

DSPy's own walk skips modules marked as compiled and predictors in nested lists, which would leave them unsaved.
"""

from collections.abc import Iterator
from typing import Any

import dspy

from honed.core.knob import Knob
from honed.core.protocols import Fittable

_BOOKKEEPING = frozenset({"history", "callbacks", "demos", "traces", "train"})


def walk(module: dspy.Module) -> Iterator[tuple[str, Any]]:
    """Everything that a module holds, once each, under the path that DSPy would give it."""
    seen: set[int] = set()

    def visit(path: str, item: Any) -> Iterator[tuple[str, Any]]:
        if id(item) in seen or isinstance(item, str | int | float | None):
            return
        seen.add(id(item))
        yield path or "self", item
        if isinstance(item, dspy.Module):
            for name, value in vars(item).items():
                if not (name in _BOOKKEEPING and isinstance(value, list)):
                    yield from visit(f"{path}.{name}" if path else name, value)
        elif isinstance(item, list | tuple):
            for position, value in enumerate(item):
                yield from visit(f"{path}[{position}]", value)
        elif isinstance(item, dict):
            for key, value in item.items():
                yield from visit(f"{path}[{key!r}]", value)

    return visit("", module)


def predictors(module: dspy.Module) -> dict[str, dspy.Predict]:
    return {path: item for path, item in walk(module) if isinstance(item, dspy.Predict)}


def spares(module: dspy.Module) -> set[str]:
    """The predictors that are kept for another strategy or a rare case, and so are meant to go unused."""
    return {path for path, each in predictors(module).items() if getattr(each, "spare", False)}


def knobs(module: dspy.Module) -> dict[str, Knob[Any]]:
    return {path: item for path, item in walk(module) if isinstance(item, Knob)}


def fittables(module: dspy.Module) -> dict[str, Fittable]:
    # Protocol checks are slow before Python 3.12, and this runs for every call of a pure stage.
    modules = ((path, item) for path, item in walk(module) if isinstance(item, dspy.Module))
    return {path: item for path, item in modules if "weights" in vars(item) and isinstance(item, Fittable)}
