"""One member of a team: a decider with its own predictors, which sees its own part of the run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import dspy

from honed.core.knob import Knob
from honed.programs.acting.deciding import Decider, Move
from honed.programs.acting.filler import Filler
from honed.programs.acting.picker import in_context
from honed.programs.acting.planner import Planner
from honed.signatures.actions import ToolSpec
from honed.tools.policy import Policy
from honed.tools.tool import Tool
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

ASKING, HANDING = "delegate_to_", "transfer_to_"
"""A model is offered the other members as tools with these prefixes."""


class _Planner(Planner):
    """It has the team's knobs and picker, so members add no fitting and no knob to a compile."""

    def __init__(self, lead: Planner) -> None:
        _share_knobs(lead, self)
        self.picker, self.filler = lead.picker, Filler()

    def offered(
        self,
        request: str,
        tools: Sequence[ToolSpec],
        reworded: Mapping[str, str] | None = None,
        also: Sequence[str] = (),
    ) -> list[ToolSpec]:
        members = [each for each in tools if each.name.startswith((ASKING, HANDING))]
        return [*super().offered(request, [each for each in tools if each not in members], reworded, also), *members]


class Member(Decider):
    def __init__(self, lead: Decider, role: str, instructions: str) -> None:
        super().__init__(Toolbox(), lead.planner.picker.encoder, None, None)
        _share_knobs(lead, self)
        self.planner, self.wordings = _Planner(lead.planner), lead.wordings
        own = f"{role} {instructions}".strip()
        self.act.signature = self.act.signature.with_instructions(f"{own}\n{self.act.signature.instructions}")
        self.act.wordings = tuple(f"{own}\n{each}" for each in self.act.wordings)
        if instructions:
            self.reply.signature = self.reply.signature.with_instructions(
                f"{self.reply.signature.instructions} {instructions}"
            )

    @property
    def guided(self) -> bool:
        return self.planner.guides(self.act)

    def wants(
        self, seen: Transcript, toolbox: Toolbox, among: Collection[str] | None = None
    ) -> tuple[ToolSpec, float] | None:
        """The picker's next tool and its log-odds. It weighs all of the team's, so that it knows whose turn it is."""
        if not all(step.succeeded for step in seen.steps):
            return None
        reading = self.planner.picker.read(in_context(seen.request, seen.history), toolbox.specs)
        others = [name for name in toolbox.tools if among is not None and name not in among]
        return self.planner.pick(reading, seen.proposed, others)

    def calling(self, seen: Transcript, toolbox: Toolbox, tool: ToolSpec, odds: float) -> Move | None:
        """A guided call, or a question about it. None if it has been made."""
        return self._filled(seen, toolbox, in_context(seen.request, seen.history), tool, odds)

    def answering(self, seen: Transcript) -> Move:
        """A guided answer."""
        return Move(answer=self._reply(seen, in_context(seen.request, seen.history)))

    def deciding(self, seen: Transcript, toolbox: Toolbox, own: Collection[str], members: Sequence[Tool] = ()) -> Move:
        """A free move, with its own tools and those that stand for other members."""
        toolbox = toolbox.minus(*toolbox.tools.keys() - own)
        for tool in members:
            toolbox = toolbox.plus(tool)
        return self.move(seen, toolbox)


def stand_in(name: str, description: str, argument: str, meaning: str, *, writes: bool) -> Tool:
    """Another member as a model is shown it. No executor has this tool, so it never runs."""
    schema = {"type": "object", "properties": {argument: {"type": "string", "description": meaning}}}
    spec = ToolSpec(name=name, description=description, parameters=schema | {"required": [argument]})
    return Tool(spec, lambda arguments, caller: None, Policy(effect="write" if writes else "read"))


def _share_knobs(lead: dspy.Module, member: dspy.Module) -> None:
    for name, each in vars(lead).items():
        if isinstance(each, Knob):
            setattr(member, name, each)


def signed(move: Move, member: str) -> Move:
    return replace(move, member=member)
