"""A marked function as anything but the executor calls it, such as a stock `dspy.ReAct` or the user's own code.

Roles, rules and secrets hold here too. Approval does not, as there is no run to pause.
"""

import functools
import inspect
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from honed.core.files import jsonable
from honed.core.run import Event, current_run
from honed.signatures.actions import Call
from honed.tools.calling import explained
from honed.tools.errors import ToolError
from honed.tools.functions import hidden_arguments
from honed.tools.policy import Policy, ask
from honed.tools.rehearsal import current_rehearsal, disguised, real
from honed.tools.secrets import scrubbed


@dataclass(frozen=True, eq=False)
class Mark:
    function: Callable[..., Any]
    policy: Policy
    name: str
    description: str | None
    secrets: Mapping[str, str]


executing: ContextVar[Mark | None] = ContextVar("honed_executing", default=None)
"""The tool that the executor is calling, having made every check itself."""


def wrapped(mark: Mark) -> Any:
    target, signature = mark.function, inspect.signature(mark.function)
    hidden, is_async = hidden_arguments(target, mark.secrets), inspect.iscoroutinefunction(target)
    restricted = bool(mark.policy.roles or mark.policy.allow or hidden.keys() - mark.secrets.keys())

    def begin(args: Any, kwargs: Any) -> Any:
        written = signature.bind_partial(*args, **kwargs).arguments
        args, kwargs = (args, kwargs) if executing.get() is mark else real((args, kwargs))
        given, run = signature.bind_partial(*args, **kwargs), current_run()
        supplied = set(given.arguments)

        def work() -> Any:
            return target(*args, **kwargs, **{k: fill(run.caller) for k, fill in hidden.items() if k not in supplied})

        if executing.get() is mark:
            return work()
        shown = {key: value for key, value in written.items() if key not in (*hidden, "self")}
        given.apply_defaults()
        if restricted:
            run.emit(Event("private", mark.name, time.time(), 0.0, None, None))
        if not mark.policy.admits(run.caller):
            raise ToolError("The user's role does not permit this tool.")
        if mark.policy.allow:
            mark.policy.require(ask(mark.policy.allow, given.arguments, run.caller))
        if (rehearsal := current_rehearsal()) is None:
            return work()
        call, source = Call(name=mark.name, arguments=jsonable(shown)), (target, id(given.arguments.get("self")))
        if mark.policy.effect == "write":
            return rehearsal.write(call, mark.policy, given.arguments)
        return (rehearsal.aread if is_async else rehearsal.read)(call, mark.policy, work, source)

    def call(*args: Any, **kwargs: Any) -> Any:
        with _discreet(mark):
            return _wiped(mark, begin(args, kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with _discreet(mark):
            result = begin(args, kwargs)
            return _wiped(mark, await result if inspect.isawaitable(result) else result)

    marked: Any = functools.wraps(target)(acall if is_async else call)
    marked.__signature__ = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name not in hidden]
    )
    return marked


@contextmanager
def _discreet(mark: Mark) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if mark.secrets and executing.get() is not mark and scrubbed(str(error)) != str(error):
            raise ToolError(explained(error)) from None
        if executing.get() is not mark and (shown := disguised(error)) is not error:
            raise shown from None
        raise


def _wiped(mark: Mark, result: Any) -> Any:
    result = result if executing.get() is mark else disguised(result)
    if not mark.secrets or executing.get() is mark:
        return result
    text = json.dumps(jsonable(result))
    return result if scrubbed(text) == text else json.loads(scrubbed(text))
