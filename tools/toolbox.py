"""An agent's tools and hooks, each tool under a name of its own."""

import copy
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any, Self

from honed.core.errors import InputError
from honed.core.progress import log
from honed.core.run import Caller
from honed.signatures.actions import ToolSpec, Value
from honed.tools.declare import as_tool, is_marked
from honed.tools.hooks import Hook
from honed.tools.tool import Tool
from honed.tools.toolset import Toolset


class Pin(Value):
    """A tool as it was when the agent was compiled."""

    source: str
    """Its toolset, or nothing for a lone function."""
    spec: ToolSpec
    """Under the name that its source gave it."""


class Toolbox:
    def __init__(self, members: Iterable[Any] = (), pins: Mapping[str, Pin] | None = None) -> None:
        """With `pins`, a server's tools are offered as they were pinned, and those that it has added are left out."""
        members = list({id(each): each for each in members}.values())
        self.hooks = [each for each in members if isinstance(each, Hook)]
        found = [pair for each in members if not isinstance(each, Hook) for pair in _unpacked(each)]
        # A function that is also in a set is that set's, with the set's restrictions.
        gathered = {id(tool.source) for source, tool in found if source and tool.source}
        found = [(source, tool) for source, tool in found if source or id(tool.source) not in gathered]
        pinned = {(pin.source, pin.spec.name): name for name, pin in (pins or {}).items()}
        if pins is not None:
            found = [(source, tool) for source, tool in found if not tool.offered_now or (source, tool.name) in pinned]
        counts = Counter(tool.name for _, tool in found)
        self.tools: dict[str, Tool] = {}
        self.pins: dict[str, Pin] = {}
        self.shares: Mapping[str, frozenset[str]] = {}
        """In a team, the tools that each member may call."""
        for source, tool in found:
            prefix = re.sub(r"\W+", "_", f"{source}_") if source and counts[tool.name] > 1 else ""
            name = pinned.get((source, tool.name), prefix + tool.name)
            if name in self.tools:
                raise InputError(f'Two tools are named "{name}". Rename one, or the toolset that it is in.')
            tool.policy.check_names(name, tool.spec.properties)
            spec = pins[name].spec if pins and tool.offered_now else tool.spec
            if spec != tool.spec:
                log.warning('The tool "%s" has changed since the compile, so calls to it are refused.', name)
            self.tools[name] = replace(tool, spec=spec.model_copy(update={"name": name}))
            self.pins[name] = Pin(source=source, spec=spec)

    def stand_in(self, members: Iterable[Any]) -> None:
        """Put these in the place of the tools of the same names."""
        others = Toolbox(members)
        self.tools |= others.tools
        self.pins |= others.pins
        self.hooks += others.hooks

    def plus(self, tool: Tool) -> "Toolbox":
        if tool.name in self.tools:
            raise InputError(f'Two tools are named "{tool.name}". Rename yours.')
        larger = copy.copy(self)
        larger.tools = {tool.name: tool, **self.tools}
        return larger

    def minus(self, *names: str) -> "Toolbox":
        smaller = copy.copy(self)
        smaller.tools = {key: each for key, each in self.tools.items() if key not in names}
        return smaller

    def shared(self, shares: Mapping[str, frozenset[str]]) -> "Toolbox":
        divided = copy.copy(self)
        divided.shares = shares
        return divided

    @property
    def specs(self) -> list[ToolSpec]:
        return [each.spec for each in self.tools.values()]

    @property
    def writes(self) -> list[str]:
        return [name for name, each in self.tools.items() if each.writes]

    @property
    def keeps_secrets(self) -> bool:
        """Whether one caller may learn from it what another may not."""
        return any(each.restricted for each in self.tools.values()) or any(each.minds_caller for each in self.hooks)

    def open_to(self, caller: Caller) -> list[Tool]:
        return [each for each in self.tools.values() if each.policy.admits(caller)]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def declared_in(module: ModuleType) -> list[Any]:
    """The marked functions, toolsets and hooks at the top of a tools file, alone or in a list."""
    found = []
    for name, value in vars(module).items():
        items = [] if name.startswith("_") else value if isinstance(value, list | tuple) else [value]
        declared = [item for item in items if is_marked(item) or isinstance(item, Tool | Toolset | Hook)]
        # A plain function that is listed among tools is meant as one.
        found += (
            [item for item in items if id(item) in map(id, declared) or inspect.isfunction(item)] if declared else []
        )
    return found


def _unpacked(member: Any) -> Iterator[tuple[str, Tool]]:
    if isinstance(member, Toolset):
        yield from ((member.name, each) for each in member.tools())
    else:
        yield "", as_tool(member)
