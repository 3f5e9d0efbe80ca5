"""The commands for people who oversee agents: approvals, the journal and the off switch."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from honed.app.options import AsJson, Roles, Tenant, Trust, User, edit_in

commands = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="An approval's id, as honed approvals shows it.")]
Whose = Annotated[str | None, typer.Option(help="Only this user's.")]


@commands.command()
def approvals(user: Whose = None, as_json: AsJson = False) -> None:
    """List the writes that wait for a person."""
    from honed.app import agent_views
    from honed.app.terminal import session
    from honed.tools.approvals import approvals as waiting

    with session(as_json) as out:
        found = waiting(user=user)
        out.result({"approvals": found}, "\n\n".join(map(agent_views.approval, found)) or "Nothing is waiting.")


@commands.command()
def approve(
    approval_id: Id,
    edit: Annotated[str | None, typer.Option(metavar="JSON", help='Arguments to change: {"amount": 20}')] = None,
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Run a waiting write, at most once, and let its run go on."""
    _decide(lambda resuming: resuming.approve(approval_id, edit_in(edit), trust=trust), user, roles, tenant, as_json)


@commands.command()
def reject(
    approval_id: Id,
    reason: Annotated[str, typer.Option(help="Why. The model and the user are told.")] = "",
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Refuse a waiting write, and let its run go on."""
    _decide(lambda resuming: resuming.reject(approval_id, reason, trust=trust), user, roles, tenant, as_json)


@commands.command()
def resolve(
    approval_id: Id,
    happened: Annotated[bool, typer.Option("--happened/--did-not-happen", help="Whether it took effect.")],
    user: User = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Settle a write whose outcome a crash or a timeout left unknown."""
    _decide(lambda resuming: resuming.resolve(approval_id, happened=happened, trust=trust), user, None, None, as_json)


@commands.command()
def replay(run_id: Annotated[str, typer.Argument(help="As honed journal lists it.")], as_json: AsJson = False) -> None:
    """Reproduce a run from the journal, with no model and no side effects."""
    from honed.app import agent_views
    from honed.app.terminal import session
    from honed.tools.approvals import transcript_of
    from honed.tools.endings import outcome
    from honed.tools.journal import current_journal

    with session(as_json) as out:
        run = transcript_of(run_id)
        alive = current_journal().is_alive(run.run_id)
        out.result({**outcome(run, alive=alive), "entries": run.entries}, agent_views.story(run, alive=alive))


@commands.command()
def journal(
    user: Whose = None,
    last: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many runs to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the latest runs."""
    from honed.app import agent_views
    from honed.app.terminal import session
    from honed.tools.approvals import expire
    from honed.tools.journal import current_journal

    with session(as_json) as out:
        expire(log := current_journal(create=False))
        ids = log.runs({"user_name": user}, last)
        runs = [agent_views.digest(run) for run in map(log.transcript, ids) if run.entries]
        out.result({"runs": runs}, agent_views.runs(runs))


@commands.command()
def stop(
    name: Annotated[str | None, typer.Argument(help="One agent. Left out, all of them.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Switch on again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Switch agents off, in every process that shares the journal. No further tool is called."""
    from honed.app.terminal import session
    from honed.core import progress
    from honed.core.errors import InputError
    from honed.tools.journal import current_journal

    with session(as_json) as out:
        log = current_journal()
        name = name and name.replace("@", "/").partition("/")[0]
        if not log.runs({"agent": name}, 1):
            progress.log.warning(f"No run of {name or 'any agent'} is in the journal at {log.place}. Is it the one?")
        log.switch(not lift, name)
        if lift and name and log.switched_off(name):
            raise InputError("All agents are switched off. Run honed stop --lift, with no name.")
        who = f"{name} is" if name else "All agents are"
        again = f" Approvals are kept. To go on, run honed stop {f'{name} ' if name else ''}--lift."
        out.result(
            {"stopped": not lift, "name": name}, f"{who} switched on." if lift else f"{who} switched off.{again}"
        )


def _decide(
    decision: Callable[[Any], Any], user: str | None, roles: list[str] | None, tenant: str | None, as_json: bool
) -> None:
    from honed.app import views
    from honed.app.terminal import session
    from honed.core.run import caller
    from honed.evaluation.records import outputs_of
    from honed.experiments import resuming
    from honed.tools.policy import APPROVER

    # Whoever can reach the journal from a shell is an operator, and says for themselves who they are.
    with session(as_json) as out, caller(user, roles=[APPROVER, *(roles or ())], tenant=tenant):
        outputs = outputs_of(decision(resuming))
        out.result(outputs, views.prediction(outputs))
