"""Keeping the tools of a stock `dspy.ReAct`, and any other `dspy.Tool`, from writing while a program is scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from honed.core.errors import Refused, describe
from honed.core.parts import walk
from honed.tools.declare import is_marked, tool
from honed.tools.rehearsal import rehearsing


@contextmanager
def simulated() -> Iterator[None]:
    """Inside this block no write tool runs, no approval is asked for, and nothing is journalled."""
    with rehearsing(), dspy.context(callbacks=[*dspy.settings.callbacks, _Marker()]):
        yield


def mark_tools(module: dspy.Module) -> None:
    """Mark the module's undeclared tools as writes beforehand, since callbacks do not reach threads that it starts."""
    for _, item in walk(module):
        _mark(item)


class _Marker(BaseCallback):
    """Reaches the tools that `mark_tools` cannot see, because they are made inside `forward`."""

    def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        try:
            _mark(instance)
        except Exception as error:
            # DSPy ignores an ordinary exception here, and runs the tool.
            raise Refused(f'The tool "{instance.name}" cannot be simulated: {describe(error)}') from None


def _mark(item: Any) -> None:
    if isinstance(item, dspy.Tool) and not is_marked(item.func):
        ends_react = getattr(item.func, "__module__", None) == dspy.ReAct.__module__
        if not ends_react:
            item.func = tool(name=item.name)(item.func)
