"""`honed.tool`: marking a function as a tool, and declaring what it may do."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, Unpack, overload

import dspy

from honed.core.errors import InputError
from honed.core.run import Caller, running
from honed.tools.direct import Mark, executing, wrapped
from honed.tools.functions import from_function
from honed.tools.policy import Declared, Policy, finished
from honed.tools.tool import Tool

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "honed_tool"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    secrets: Mapping[str, str] | None = None,
    **policy: Unpack[Declared],
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    secrets: Mapping[str, str] | None = None,
    **policy: Any,
) -> Any:
    """Mark a function as a tool. It is a write, which waits for approval, unless `effect="read"` says otherwise.

    `secrets` maps parameters to the environment variables that fill them. `Policy` explains the other keywords.
    """

    def mark(target: Any) -> Any:
        if not callable(target):
            raise InputError('honed.tool takes keywords, as in @honed.tool(effect="read").')
        called = name or getattr(target, "__name__", type(target).__name__)
        marked = wrapped(made := Mark(target, Policy().declaring(called, policy), called, description, secrets or {}))
        setattr(marked, _MARK, made)
        return marked

    return mark if function is None else mark(function)


def is_marked(item: Any) -> bool:
    return inspect.isroutine(item) and isinstance(getattr(item, _MARK, None), Mark)


def as_tool(item: Any) -> Tool:
    """A tool from a function. One that is not marked is a write."""
    if isinstance(item, Tool):
        return item
    if isinstance(item, dspy.Tool):
        item = item.func if is_marked(item.func) else tool(name=item.name, description=item.desc)(item.func)
    marked = item if is_marked(item) else tool(item)
    mark: Mark = getattr(marked, _MARK)

    def run(arguments: dict[str, Any], caller: Caller) -> Any:
        # Through the item itself, so that decorators above the mark do their work.
        token = executing.set(mark)
        try:
            with running(caller=caller):
                return finished(marked(**arguments))
        finally:
            executing.reset(token)

    function = mark.function.__get__(marked.__self__) if inspect.ismethod(marked) else mark.function
    return replace(from_function(function, run, mark.policy, mark.name, mark.description, mark.secrets), source=item)
