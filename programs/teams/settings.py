"""A team as its user declares it."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, field_validator, model_validator

from honed.core.errors import InputError, suggest
from honed.core.validation import Settings, explain

Pattern = Literal["alone", "handoffs", "supervisor", "proposers"]
"""The simplest first."""

SUPERVISOR, AGGREGATOR = "supervisor", "aggregator"
MOST_MEMBERS = 16


class MemberSettings(Settings):
    description: str = Field(min_length=1)
    """What it is good for. The others choose it by this."""
    instructions: str = ""
    """The start of its prompts, which the compiler may reword. Put what must stay in `rules`."""
    tools: list[str] = []
    """Their names, which may hold `*`. Each tool has to be some member's, `search_knowledge` too."""
    hands_to: list[str] | None = None
    """Whom it may hand off to. By default, any other member."""

    @field_validator("tools", "hands_to", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [each.strip() for each in given.split(",")] if isinstance(given, str) else given


class TeamSettings(Settings):
    members: dict[str, MemberSettings] = Field(min_length=2, max_length=MOST_MEMBERS)
    """From 2 to 16, by name. With hand-offs, the first begins each run."""
    pattern: Pattern | Annotated[list[Pattern], Field(min_length=1)] | None = None
    """One, or those that the compiler chooses among."""
    instructions: str = ""
    """For the supervisor and the aggregator."""
    hops: PositiveInt = 6
    """Tasks or hand-offs in one run."""

    @classmethod
    def of(cls, given: Any) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(f"team: {explain(error)}") from None

    @model_validator(mode="after")
    def _names_are_sound(self) -> Self:
        for name, member in self.members.items():
            if name in (SUPERVISOR, AGGREGATOR):
                raise ValueError(f'Every team has its own "{name}". Rename that member.')
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
                raise ValueError(f'Rename "{name}": use up to 40 letters, digits and underscores, a letter first.')
            others = [each for each in self.members if each != name]
            for other in (each for each in member.hands_to or () if each not in others):
                raise ValueError(f'{name} hands to "{other}", which is no other member. {suggest(other, others)}')
        return self

    @property
    def patterns(self) -> list[Pattern]:
        """The baseline's first. By default, those that keep the members' tools apart and heed any `hands_to`."""
        if self.pattern:
            return self.pattern if isinstance(self.pattern, list) else [self.pattern]
        routed = any(each.hands_to is not None for each in self.members.values())
        return ["handoffs"] if routed else ["handoffs", "supervisor", "proposers"]

    def next_to(self, name: str) -> list[str]:
        allowed = self.members[name].hands_to
        return [each for each in self.members if each != name and (allowed is None or each in allowed)]

    def way(self, start: str, end: str) -> list[str]:
        """The fewest hand-offs that lead from `start` to `end`. Empty if none do."""
        ways = {start: list[str]()}
        for name in (queue := [start]):
            for other in (each for each in self.next_to(name) if each not in ways):
                ways[other] = [*ways[name], other]
                queue.append(other)
        return ways.get(end, [])

    def shares(self, tools: Collection[str], first: str | None) -> dict[str, frozenset[str]]:
        """The tools that each may call. Each tool has to be somebody's, so that no pattern can do more than another."""
        shares = {}
        for name, member in self.members.items():
            matches = {wanted: [each for each in tools if fnmatchcase(each, wanted)] for wanted in member.tools}
            for wanted in (wanted for wanted, found in matches.items() if not found):
                raise InputError(f'team: {name} has the tool "{wanted}", and there is none. {suggest(wanted, tools)}')
            shares[name] = frozenset().union(*matches.values())
        for tool in (each for each in tools if each != first and not any(each in own for own in shares.values())):
            raise InputError(f'team: no member has the tool "{tool}". Add it to a member\'s tools, or remove it.')
        return shares | {SUPERVISOR: frozenset(), AGGREGATOR: frozenset(tools)}
