"""`honed.tool`: marking a function as a tool, and declaring what it may do."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, overload

import dspy

from honed.core.errors import InputError
from honed.core.files import jsonable
from honed.core.run import current_run
from honed.signatures.actions import Call
from honed.tools.functions import from_function, hidden_arguments
from honed.tools.policy import Declared, Policy
from honed.tools.rehearsal import current_rehearsal
from honed.tools.tool import Tool

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "honed_tool"


@dataclass(frozen=True)
class _Mark:
    function: Callable[..., Any]
    policy: Policy
    name: str
    description: str | None
    secrets: Mapping[str, str]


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
        return _marked(_Mark(target, Policy().declaring(called, policy), called, description, secrets or {}))

    return mark if function is None else mark(function)


def is_marked(item: Any) -> bool:
    return inspect.isroutine(item) and isinstance(getattr(item, _MARK, None), _Mark)


def as_tool(item: Any) -> Tool:
    """A tool from a function. One that is not marked is a write."""
    if isinstance(item, Tool):
        return item
    if isinstance(item, dspy.Tool):
        item = item.func if is_marked(item.func) else tool(name=item.name, description=item.desc)(item.func)
    mark: _Mark = getattr(item if is_marked(item) else tool(item), _MARK)
    function = mark.function.__get__(item.__self__) if is_marked(item) and inspect.ismethod(item) else mark.function
    return from_function(function, mark.policy, mark.name, mark.description, mark.secrets)


def _marked(mark: _Mark) -> Any:
    """The function as anything but the executor calls it, such as a stock `dspy.ReAct` or the user's own code."""
    target, signature = mark.function, inspect.signature(mark.function)
    hidden = hidden_arguments(target, mark.secrets)

    def direct(args: Any, kwargs: Any) -> Any:
        given = signature.bind_partial(*args, **kwargs)
        caller, rehearsal = current_run().caller, current_rehearsal()

        def run() -> Any:
            return target(*args, **kwargs, **{k: fill(caller) for k, fill in hidden.items() if k not in supplied})

        supplied = set(given.arguments)
        if rehearsal is None:
            return run()
        shown = {key: value for key, value in given.arguments.items() if key not in (*hidden, "self")}
        call = Call(name=mark.name, arguments=jsonable(shown))
        given.apply_defaults()
        if mark.policy.effect == "write":
            return rehearsal.write(call, mark.policy, given.arguments)
        if inspect.iscoroutinefunction(target):
            return rehearsal.aread(call, mark.policy, run, (target, id(given.arguments.get("self"))))
        return rehearsal.read(call, mark.policy, run, (target, id(given.arguments.get("self"))))

    def call(*args: Any, **kwargs: Any) -> Any:
        return direct(args, kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        result = direct(args, kwargs)
        return await result if inspect.isawaitable(result) else result

    marked: Any = functools.wraps(target)(acall if inspect.iscoroutinefunction(target) else call)
    marked.__signature__ = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name not in hidden]
    )
    setattr(marked, _MARK, mark)
    return marked
