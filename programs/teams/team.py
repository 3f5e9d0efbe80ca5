"""A team as an agent's decider. The run stays one, so its members share its limits, journal and approvals."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from honed.core.errors import InputError
from honed.core.knob import Knob
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.claims import false_claim
from honed.programs.acting.deciding import Decider, Move
from honed.programs.acting.ladder import Ladder
from honed.programs.teams.handing import hand_off
from honed.programs.teams.proposing import propose
from honed.programs.teams.roster import Roster
from honed.programs.teams.settings import TeamSettings
from honed.programs.teams.situation import Situation
from honed.programs.teams.supervising import supervise
from honed.retrieval.index import Index
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

_PATTERNS: dict[str, Callable[[Roster, Situation], Move | None]] = {
    "handoffs": hand_off,
    "supervisor": supervise,
    "proposers": propose,
}


class Team(Ladder):
    """Its own predictors, rungs and reflexion are those of the pattern `alone`."""

    def __init__(
        self,
        toolbox: Toolbox,
        encoder: Encoder,
        index: Index | None,
        first: str | None,
        settings: TeamSettings,
        **way: Any,
    ) -> None:
        if "alone" not in settings.patterns:
            if way["rung"] not in ("auto", "loop") or way["chain"] or way["reflexion"] is True:
                raise InputError("rung, chain and reflexion are only for a team's pattern alone. Remove them.")
            way |= {"rung": "loop", "reflexion": False}
        super().__init__(toolbox, encoder, index, first, **way)
        self.team = Roster(self, settings, toolbox)
        self.pattern: Knob[str] = Knob(settings.patterns[0], choices=settings.patterns)

    def move(self, run: Transcript, toolbox: Toolbox) -> Move:
        settings, pattern = self.team.settings, self.pattern.value
        if pattern == "alone":
            return super().move(run, toolbox)
        if self.required_first(run, toolbox):
            # On no rung, since a plan's calls would be no member's.
            return Decider.move(self, run, toolbox)
        now, move = Situation(run, toolbox), None
        while move is None:
            move = _PATTERNS[pattern](self.team, now)
            if reason := now.overrun(settings.hops):
                return Move(hops=now.fresh, stop=reason)
        if move.answer and not (move.calls or move.objection):
            # A member's view has hops among its calls, which must not pass for deeds.
            objection = false_claim(move.answer, run.steps, toolbox.writes, earlier=bool(run.history))
            move = replace(move, objection=objection)
        return replace(move, hops=now.fresh)
