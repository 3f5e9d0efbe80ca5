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
from itertools import islice
from typing import Any

import dspy
from pydantic import BaseModel

from honed.core.files import jsonable
from honed.core.run import Event, current_run
from honed.signatures.actions import Call, Observation, Outcome
from honed.tools.calling import as_text, explained
from honed.tools.errors import ToolError
from honed.tools.functions import hidden_arguments
from honed.tools.policy import Policy, ask
from honed.tools.rehearsal import current_rehearsal, disguised, real
from honed.tools.secrets import scrubbed

_MOST_SKETCHED = 50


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

    def written(args: Any, kwargs: Any) -> dict[str, Any]:
        given = signature.bind_partial(*args, **kwargs).arguments
        return {key: value for key, value in given.items() if key not in (*hidden, "self")}

    @contextmanager
    def reported(args: Any, kwargs: Any) -> Iterator[Callable[[Any], Any]]:
        """The executor reports its own calls, with any that they make, and a rehearsal its writes."""
        if not (run := current_run()).sink or executing.get() or current_rehearsal():
            yield lambda result: result
            return
        arguments, started, clock = _sketch(written(args, kwargs)), time.time(), time.perf_counter()

        def report(status: Outcome, text: str) -> None:
            seen = Observation(status=status, text=text, private=restricted)
            run.emit(Event("tool", mark.name, started, time.perf_counter() - clock, arguments, seen))

        def done(result: Any) -> Any:
            report("ok", scrubbed(as_text(_sketch(result)))[: mark.policy.max_output])
            return result

        try:
            yield done
        except Exception as error:
            report("failed", explained(error))
            raise

    def begin(args: Any, kwargs: Any) -> Any:
        shown = written(args, kwargs)
        args, kwargs = (args, kwargs) if executing.get() is mark else real((args, kwargs))
        given, run = signature.bind_partial(*args, **kwargs), current_run()
        supplied = set(given.arguments)

        def work() -> Any:
            return target(*args, **kwargs, **{k: fill(run.caller) for k, fill in hidden.items() if k not in supplied})

        if executing.get() is mark:
            return work()
        given.apply_defaults()
        if restricted:
            run.private(mark.name)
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
        with reported(args, kwargs) as done, _discreet(mark):
            return done(_wiped(mark, begin(args, kwargs)))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with reported(args, kwargs) as done, _discreet(mark):
            result = begin(args, kwargs)
            return done(_wiped(mark, await result if inspect.isawaitable(result) else result))

    marked: Any = functools.wraps(target)(acall if is_async else call)
    marked.__signature__ = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name not in hidden]
    )
    return marked


def _sketch(value: Any, depth: int = 4) -> Any:
    """JSON data for a trace. `jsonable` would use up a generator or a cursor that the caller has yet to read."""
    if isinstance(value, BaseModel | dspy.Example):
        value = value.toDict() if isinstance(value, dspy.Example) else vars(value)
    if depth and isinstance(value, Mapping):
        return {str(key): _sketch(each, depth - 1) for key, each in islice(value.items(), _MOST_SKETCHED)}
    if depth and isinstance(value, list | tuple):
        return [_sketch(each, depth - 1) for each in value[:_MOST_SKETCHED]]
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"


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
