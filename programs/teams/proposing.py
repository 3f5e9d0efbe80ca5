"""All members propose the next move at once, and run nothing. An aggregator makes one move of their proposals."""

import json
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import dspy

from honed.core.errors import describe
from honed.core.progress import log
from honed.core.threads import in_background
from honed.models.errors import ModelError
from honed.programs.acting.deciding import Move
from honed.programs.teams.member import signed
from honed.programs.teams.roster import Roster
from honed.programs.teams.settings import AGGREGATOR
from honed.programs.teams.situation import Situation, told
from honed.signatures.actions import Call
from honed.tools.rehearsal import current_rehearsal


@dataclass(frozen=True)
class _Proposal:
    by: str
    move: Move
    odds: float = -math.inf
    """The picker's, for a guided call."""

    @property
    def text(self) -> str:
        return ", ".join(map(str, self.move.calls)) or self.move.answer


def propose(team: Roster, now: Situation) -> Move:
    proposals = _gathered(team, now)
    for each in proposals:
        now.hop("proposal", each.by, AGGREGATOR, each.text)
    aggregator, seen = team[AGGREGATOR], now.seen_by(AGGREGATOR, now.run.steps)
    if not proposals:
        return aggregator.answering(seen) if aggregator.guided else _weighed(team, now, [])
    # A member without the right tool can only answer, so a call outranks any number of answers.
    votes = Counter(each.text for each in proposals)
    best = max(proposals, key=lambda each: (bool(each.move.calls or each.move.asks), votes[each.text], each.odds))
    if aggregator.guided or len(votes) == 1:
        return signed(best.move, best.by)
    move = _weighed(team, now, proposals)
    return move if move.calls or move.answer or move.objection else signed(best.move, best.by)


def _gathered(team: Roster, now: Situation) -> list[_Proposal]:
    """One member's failing model does not stop the others."""
    working = {name: in_background(partial(_proposal, team, now, name)) for name in team.settings.members}
    proposals, errors = [], []
    for name, work in working.items():
        try:
            proposals.append(work.result())
        except (ModelError, dspy.AdapterParseError) as error:
            log.warning("%s proposed nothing: %s", name, describe(error)[:500])
            errors.append(error)
    # A score has to show a failure, or an outage would pass for a poor setting.
    if len(errors) == len(working) or (errors and current_rehearsal()):
        raise errors[0]
    return [each for each in proposals if each and each.text and not each.move.objection]


def _proposal(team: Roster, now: Situation, name: str) -> _Proposal | None:
    member, own, seen = team[name], team.shares[name], now.seen_by(name, now.run.steps)
    if not member.guided:
        move = member.deciding(seen, now.toolbox, own)
        return _Proposal(name, replace(move, calls=[each for each in move.calls if each.name in own]))
    if (wanted := member.wants(seen, now.toolbox, own)) and (call := member.calling(seen, now.toolbox, *wanted)):
        return _Proposal(name, call, wanted[1])
    return None


def _weighed(team: Roster, now: Situation, proposals: list[_Proposal]) -> Move:
    """The aggregator may change a call's arguments, and may call no tool that nobody proposed."""
    listed = json.dumps({each.by: each.text for each in proposals}, ensure_ascii=False)
    heard = told(Call(name="proposals"), listed)
    seen = now.seen_by(AGGREGATOR, now.among_steps([(len(now.run.steps), heard)]))
    proposed = {call.name for each in proposals for call in each.move.calls}
    move = team[AGGREGATOR].deciding(seen, now.toolbox, proposed)
    calls = {str(each): each for each in move.calls if each.name in proposed}
    return replace(move, calls=[*calls.values()], member=AGGREGATOR)
