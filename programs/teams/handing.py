"""Hand-offs: one member at a time has the whole conversation, and may pass it on."""

from dataclasses import replace

from honed.programs.acting.deciding import Move
from honed.programs.teams.member import HANDING, signed
from honed.programs.teams.roster import Roster
from honed.programs.teams.situation import Situation, told
from honed.signatures.actions import Call


def hand_off(team: Roster, now: Situation) -> Move | None:
    """None if the conversation was passed on with no model's say, so that the next member can go on at once."""
    hops = now.hops("handoff")
    name = hops[-1].to if hops else next(iter(team.settings.members))
    if team[name].guided:
        return _guided(team, now, name)
    passes = [
        (hop.after, told(Call(name=HANDING + hop.to, arguments={"note": hop.text}), f"Now {hop.to} is in charge."))
        for hop in hops
    ]
    others = {HANDING + each: each for each in team.settings.next_to(name)}
    seen, offered = now.seen_by(name, now.among_steps(passes)), team.as_tools(HANDING, [*others.values()], now)
    move = team[name].deciding(seen, now.toolbox, team.shares[name], offered)
    # Its own calls come first. It can pass the conversation on once it has seen their results.
    if (calls := [each for each in move.calls if each.name not in others]) or not move.calls:
        return replace(move, calls=calls, member=name)
    now.hop("handoff", name, others[move.calls[0].name], str(move.calls[0].arguments.get("note") or move.thought))
    return Move(passes=True)


def _guided(team: Roster, now: Situation, name: str) -> Move | None:
    member, seen = team[name], now.seen_by(name, now.run.steps)
    wanted = member.wants(seen, now.toolbox)
    if wanted and wanted[0].name in team.shares[name]:
        return signed(member.calling(seen, now.toolbox, *wanted) or member.answering(seen), name)
    suited = team.having(wanted and wanted[0].name, now.run.request)
    if not wanted and (now.run.steps or suited[:1] == [name]):
        return member.answering(seen)
    if way := next(filter(None, (team.settings.way(name, each) for each in suited)), None):
        now.hop("handoff", name, way[0], f"It needs {wanted[0].name}." if wanted else "")
        return None
    # Where no hand-off leads to the tool, the executor's refusal tells the user so.
    return Move([Call(name=wanted[0].name)], member=name) if wanted else member.answering(seen)
