"""Declaring what a tool does, and keeping writes from running while a program is scored."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar, overload

import dspy
from dspy.utils.callback import BaseCallback

from honed.core.errors import InputError, Refused
from honed.core.parts import walk
from honed.core.run import current_run

Effect = Literal["read", "write"]
F = TypeVar("F", bound=Callable[..., Any])

_EFFECT = "honed_effect"
_guards: list[BaseCallback] = []


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, effect: Effect = "write") -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, effect: Effect = "write") -> Any:
    """Mark a function as a tool. It is a write unless `effect="read"` says that it changes nothing."""
    if effect not in ("read", "write"):
        raise InputError(f'A tool\'s effect is "read" or "write", not {effect!r}.')

    def mark(target: Any) -> Any:
        def check() -> None:
            if effect == "write" and _is_scoring():
                raise Refused(_refusal(target.__name__))

        def call(*args: Any, **kwargs: Any) -> Any:
            check()
            return target(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            check()
            return await target(*args, **kwargs)

        marked = functools.wraps(target)(acall if inspect.iscoroutinefunction(target) else call)
        setattr(marked, _EFFECT, effect)
        return marked

    return mark(function) if function else mark


def refuse_writes(module: dspy.Module) -> None:
    """Raise if the module holds a tool that is not declared a read."""
    for _, item in walk(module):
        if _may_write(item):
            raise InputError(_refusal(item.name if isinstance(item, dspy.Tool) else item.__name__))


@contextmanager
def no_writes() -> Iterator[None]:
    """Stop any tool that is not declared a read, just before it would run."""
    guard = _WriteGuard()
    _guards.append(guard)
    try:
        with dspy.context(callbacks=[*dspy.settings.callbacks, guard]):
            yield
    finally:
        _guards.remove(guard)


def _is_scoring() -> bool:
    # A thread that a program starts for itself inherits no run, so it is judged by what the process is doing.
    adrift = not dspy.settings.get("honed_run") and not dspy.settings.get("honed_gateway")
    return bool(_guards) if adrift else current_run().mode == "compile"


class _WriteGuard(BaseCallback):
    """Stops the tools that `refuse_writes` cannot see, because they are made inside `forward`."""

    def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if _may_write(instance):
            raise Refused(_refusal(instance.name))


def _may_write(item: Any) -> bool:
    if not isinstance(item, dspy.Tool):
        return inspect.isroutine(item) and getattr(item, _EFFECT, None) == "write"
    ends_react = getattr(item.func, "__module__", None) == dspy.ReAct.__module__
    return not ends_react and getattr(item.func, _EFFECT, None) != "read"


def _refusal(name: str) -> str:
    return (
        f'The tool "{name}" is not declared a read, and scoring the program would really run it. '
        'If it changes nothing, mark it with @honed.tool(effect="read").'
    )
