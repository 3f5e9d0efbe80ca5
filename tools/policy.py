"""What the user declares about a tool. The executor enforces it, whatever a model says."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self, TypedDict

from pydantic import Field, PositiveFloat, ValidationError, field_validator

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.core.threads import in_background
from honed.core.validation import Settings, explain
from honed.tools.errors import ToolError

AUTOMATIC, CALLER, APPROVER = "auto", "caller", "approver"

Effect = Literal["read", "write"]
Undo = str | Callable[..., Any]


class Declared(TypedDict, total=False):
    """The keywords of `honed.tool` and `Toolset.declare`. `Policy` explains each."""

    effect: Effect
    approval: str | Callable[..., str]
    expires: timedelta | None
    roles: Iterable[str] | str
    allow: Callable[..., bool | str]
    timeout: float
    retries: int
    max_output: int
    simulate: Any
    wordings: Iterable[str]
    record: bool
    undo: Undo | tuple[Undo, Mapping[str, str]]


class Policy(Settings):
    """A function given here names the arguments that it wants, and may also name `caller`."""

    effect: Effect = "write"
    approval: str | Callable[..., Any] = APPROVER
    """Who approves a write: a role, `caller`, `auto` for nobody, or a function that returns one of these."""
    expires: timedelta | None = timedelta(days=7)
    """None for never."""
    roles: frozenset[str] = frozenset()
    """The caller needs one of these. With none, anyone may call."""
    allow: Callable[..., Any] | None = None
    """Returns True to permit a call. A text that it returns is the reason for refusing."""
    timeout: PositiveFloat = 30
    retries: int = Field(default=2, ge=0, le=10)
    """For reads only."""
    max_output: int = Field(default=4000, ge=100)
    """Characters of the result that the model reads."""
    simulate: Any = None
    """What a write returns while a program is scored: a value, or a function."""
    wordings: tuple[str, ...] = ()
    """Other descriptions for the compiler to try."""
    record: bool = True
    """While a program is scored, a read runs once for each set of arguments, and is then replayed."""
    undo: tuple[str, dict[str, str]] | None = None
    """The tool that takes this write back when a plan is abandoned, and where each of its arguments comes from."""

    @field_validator("undo", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        tool, sources = given if isinstance(given, tuple | list) and len(given) == 2 else (given, {})
        marked = getattr(tool, "honed_tool", None)
        return given and (marked.name if marked else getattr(tool, "__name__", tool), sources)

    @field_validator("roles", "wordings", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("expires")
    @classmethod
    def _on_the_calendar(cls, given: timedelta | None) -> timedelta | None:
        if given is not None and given <= timedelta():
            raise ValueError("It must be above zero.")
        return None if given is None or given > timedelta(days=36_500) else given

    @staticmethod
    def require(verdict: Any) -> None:
        """Raise unless this is how `allow` permits a call."""
        if verdict is not True:
            raise ToolError(verdict if isinstance(verdict, str) and verdict else "The user may not make this call.")

    def declaring(self, tool: str, changes: Mapping[str, Any]) -> Self:
        try:
            policy = self.model_validate({name: getattr(self, name) for name in self.model_fields_set} | dict(changes))
        except ValidationError as error:
            raise InputError(f'The tool "{tool}": {explain(error)}') from None
        if policy.effect == "read" and changes.get("approval", AUTOMATIC) != AUTOMATIC:
            raise InputError(f'The tool "{tool}" is a read, which never waits for approval. Make it a write.')
        if policy.effect == "read" and policy.undo:
            raise InputError(f'The tool "{tool}" is a read, so there is nothing to undo. Remove undo.')
        return policy

    def check_names(self, tool: str, arguments: Iterable[str]) -> None:
        """A rule that names an argument that the tool lacks would refuse every call."""
        known = {*arguments, "caller"}
        for key in ("approval", "allow", "simulate"):
            if callable(rule := getattr(self, key)):
                for name, each in inspect.signature(rule).parameters.items():
                    if name not in known and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
                        raise InputError(
                            f'The tool "{tool}": its {key} function takes "{name}". '
                            f"It can take: {', '.join(sorted(known))}."
                        )

    def admits(self, caller: Caller) -> bool:
        return not self.roles or not self.roles.isdisjoint(caller.roles)


def ask(rule: Callable[..., Any], arguments: Mapping[str, Any], caller: Caller) -> Any:
    """Call a user's rule with the arguments that it names. One that the call left out is None."""
    given = {**arguments, "caller": caller}
    wanted = inspect.signature(rule).parameters
    named = {
        name: given.get(name)
        for name, each in wanted.items()
        if each.kind is not each.VAR_KEYWORD and (name in given or each.default is each.empty)
    }
    takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
    return finished(rule(**(given | named if takes_all else named)))


def finished(result: Any) -> Any:
    """What a function gives when it has really run: a coroutine and a generator do nothing until they are asked."""

    async def drain() -> list[Any]:
        return [each async for each in result]

    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        work = partial(asyncio.run, result if inspect.iscoroutine(result) else drain())
        # A notebook's thread already runs a loop, and cannot run a second.
        return in_background(work).result() if _has_loop() else work()
    return list(result) if inspect.isgenerator(result) else result


def _has_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
