"""A supervisor gives specialists tasks, one after another, and answers from their reports."""

from dataclasses import replace

from honed.programs.acting.deciding import Move
from honed.programs.teams.member import ASKING, signed
from honed.programs.teams.roster import Roster
from honed.programs.teams.settings import SUPERVISOR
from honed.programs.teams.situation import Situation, told
from honed.signatures.actions import Call, Step
from honed.signatures.hops import Hop
from honed.tools.endings import done, failures


def supervise(team: Roster, now: Situation) -> Move | None:
    """None if a guided member only gave a task or a report, so that the next can go on at once."""
    tasks, reports = now.hops("task"), now.hops("report")
    if len(tasks) > len(reports):
        return _work(team, now, tasks[len(reports)])
    return _assign(team, now) if team[SUPERVISOR].guided else _lead(team, now)


def _work(team: Roster, now: Situation, task: Hop) -> Move | None:
    name, member, steps = task.to, team[task.to], _steps_for(now, len(now.hops("report")))
    # A guided supervisor cannot write a task. It passes the request on, and with it what has been done so far.
    whole = team[SUPERVISOR].guided
    seen = now.seen_by(name, now.run.steps if whole else steps, task.text)
    if not member.guided:
        move = member.deciding(seen, now.toolbox, team.shares[name])
    else:
        # The first call is one of its own, as it was chosen for this task.
        wanted = member.wants(seen, now.toolbox, None if steps or whole else team.shares[name])
        call = wanted and wanted[0].name in team.shares[name] and member.calling(seen, now.toolbox, *wanted)
        idle = not steps and seen.steps
        move = call or (Move() if idle else member.answering(now.seen_by(name, steps, task.text)))
    if move.calls or move.objection or (move.asks and whole):
        return signed(move, name)
    now.hop("report", name, SUPERVISOR, move.answer)
    return None if member.guided else Move(passes=True)


def _assign(team: Roster, now: Situation) -> Move | None:
    supervisor, reports = team[SUPERVISOR], now.hops("report")
    seen = now.seen_by(SUPERVISOR, now.run.steps)
    wanted = supervisor.wants(seen, now.toolbox)
    suited = team.having(wanted and wanted[0].name, now.run.request) if wanted or not reports else []
    # One that has only just reported has nothing to add.
    if suited and not any(each.by == suited[0] and each.after == len(now.run.steps) for each in reports):
        now.hop("task", SUPERVISOR, suited[0], now.run.request)
        return None
    said = dict.fromkeys(each.text for each in reports if each.text)
    return Move(answer="\n".join(said)) if reports else supervisor.answering(seen)


def _lead(team: Roster, now: Situation) -> Move:
    heard = []
    for at, (task, report) in enumerate(zip(now.hops("task"), now.hops("report"), strict=True)):
        # What was and was not done comes from the record, whatever the specialist says.
        steps, call = _steps_for(now, at), Call(name=ASKING + task.to, arguments={"task": task.text})
        text = "\n".join([report.text, *done(steps), *failures(steps)])
        heard.append((report.after, told(call, text, wrote=bool(done(steps)))))
    names = {ASKING + each: each for each in team.settings.members}
    seen = now.seen_by(SUPERVISOR, now.among_steps(heard, [SUPERVISOR, ""]))
    move = team[SUPERVISOR].deciding(seen, now.toolbox, (), team.as_tools(ASKING, [*names.values()], now))
    given = [
        (names[each.name], str(each.arguments.get("task") or now.run.request))
        for each in move.calls
        if each.name in names
    ]
    for name, text in dict.fromkeys(given):
        now.hop("task", SUPERVISOR, name, text)
    return Move(passes=True) if given else replace(move, member=SUPERVISOR)


def _steps_for(now: Situation, at: int) -> list[Step]:
    """The steps that were taken for a task. One that was given with others begins when the one before is reported."""
    reports = now.hops("report")
    start = max(each.after for each in (now.hops("task")[at], *reports[:at]))
    return now.run.steps[start : reports[at].after if at < len(reports) else None]
