"""A team's members, with who has which tool and who suits a request."""

from collections.abc import Sequence

import dspy

from honed.core.errors import InputError
from honed.programs.acting.deciding import Decider
from honed.programs.teams.member import ASKING, HANDING, Member, stand_in
from honed.programs.teams.settings import AGGREGATOR, SUPERVISOR, TeamSettings
from honed.programs.teams.situation import Situation
from honed.tools.tool import Tool
from honed.tools.toolbox import Toolbox

_ROLES = {
    SUPERVISOR: "You lead a team. Give each part of the request to the specialist that suits it, then answer from "
    "their reports.",
    AGGREGATOR: "Your team has proposed what to do next. Make the best of the proposed calls, or merge them, each "
    "call once. If no call is needed, give the best answer.",
}
_ARGUMENTS = {
    ASKING: ("task", "All that it has to know and do. It sees nothing else."),
    HANDING: ("note", "Why, and what is left to do."),
}


class Roster(dspy.Module):
    """Each member is an attribute, so its settings have paths such as `team.of_billing.act`."""

    def __init__(self, lead: Decider, settings: TeamSettings, toolbox: Toolbox) -> None:
        for name in (prefix + each for prefix in _ARGUMENTS for each in settings.members):
            if name in toolbox.tools:
                raise InputError(f'The team has a tool "{name}" of its own. Rename yours.')
        self.settings, self.shares = settings, settings.shares(toolbox.tools, lead.first)
        self.encoder = lead.planner.picker.encoder
        for name, each in settings.members.items():
            role = f"You are {name}, one of a team. Your part: {each.description}"
            setattr(self, f"of_{name}", Member(lead, role, each.instructions))
        for name, pattern in ((SUPERVISOR, "supervisor"), (AGGREGATOR, "proposers")):
            if pattern in settings.patterns:
                setattr(self, name, Member(lead, _ROLES[name], settings.instructions))

    def __getitem__(self, name: str) -> Member:
        return getattr(self, name if name in _ROLES else f"of_{name}")

    def having(self, tool: str | None, request: str) -> list[str]:
        """The members that have the tool, or with None those that have no tools. The best described comes first."""
        members = self.settings.members
        names = [name for name in members if (tool in self.shares[name] if tool else not self.shares[name])]
        if len(names) < 2:
            return names
        described = self.encoder.encode([members[name].description for name in names], "document")
        return [names[at] for at in (-described @ self.encoder.encode([request])[0]).argsort(kind="stable")]

    def as_tools(self, prefix: str, names: Sequence[str], now: Situation) -> list[Tool]:
        def offered(name: str) -> Tool:
            own = [each for each in now.toolbox.open_to(now.run.caller) if each.name in self.shares[name]]
            listed = f" Its tools: {', '.join(each.name for each in own[:20])}." if own else ""
            description = self.settings.members[name].description + listed
            return stand_in(prefix + name, description, *_ARGUMENTS[prefix], writes=any(each.writes for each in own))

        return [*map(offered, names)]
