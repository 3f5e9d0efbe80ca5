"""Tools that come together, such as those of one server."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, Self, Unpack

from honed.core.errors import InputError, suggest
from honed.tools.declare import as_tool
from honed.tools.policy import Declared
from honed.tools.tool import Tool


class Toolset:
    """`members` are tools or functions. Given as a function that lists them, they are fetched when they are needed."""

    def __init__(self, name: str, members: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        self.name = name
        """Put before the names of its tools where they collide with others."""
        self._members = members if callable(members) else list(members)
        # These change the set itself, so that a declaration on a line of its own is not lost.
        self._changes: list[Callable[[list[Tool]], list[Tool]]] = []

    def tools(self) -> list[Tool]:
        tools = [as_tool(each) for each in (self._members() if callable(self._members) else self._members)]
        for change in self._changes:
            tools = change(tools)
        return tools

    def declare(self, *names: str, **policy: Unpack[Declared]) -> Self:
        """Set the policy of the named tools, or of all. A name may hold `*`."""

        def change(tools: list[Tool]) -> list[Tool]:
            chosen = self._named(tools, names) if names else tools
            return [
                replace(each, policy=each.policy.declaring(each.name, policy)) if each in chosen else each
                for each in tools
            ]

        self._changes.append(change)
        return self

    def only(self, *names: str) -> Self:
        """Leave out all but the named tools."""
        self._changes.append(lambda tools: self._named(tools, names))
        return self

    def _named(self, tools: list[Tool], patterns: Sequence[str]) -> list[Tool]:
        for pattern in patterns:
            if not any(fnmatchcase(each.name, pattern) for each in tools):
                raise InputError(f'{self.name} has no tool "{pattern}". {suggest(pattern, (t.name for t in tools))}')
        return [each for each in tools if any(fnmatchcase(each.name, pattern) for pattern in patterns)]
