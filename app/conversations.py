"""The commands for conversations: holding one, and seeing or deleting what is kept about a user."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import AsJson, Ref, Roles, Tenant, Trust, User

commands = typer.Typer()


@commands.command()
def chat(
    ref: Ref,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Go on with this conversation.")] = None,
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each reply.")] = False,
) -> None:
    """Talk to an assistant, or to any program that takes one text."""
    import getpass

    from honed.app.chat import Chat
    from honed.app.terminal import session
    from honed.core.run import caller

    with session(as_json) as out, caller(user or getpass.getuser(), roles=roles or (), tenant=tenant):
        Chat(ref, conversation, trust, out).run()


@commands.command()
def memory(
    user: Annotated[str, typer.Argument(help="Whose.")],
    tenant: Annotated[str | None, typer.Option(help="The user's tenant, if they have one.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write everything about them to this JSON file.")] = None,
    delete: Annotated[str | None, typer.Option(metavar="FACT", help="Delete the fact with this id.")] = None,
    as_json: AsJson = False,
) -> None:
    """List or export a user's facts and conversations."""
    import json

    from honed.app import assistant_views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.core.files import write_bytes
    from honed.memory.store import Store
    from honed.memory.user_data import UserData

    with session(as_json) as out:
        if export and delete:
            raise InputError("Give either --export or --delete.")
        data = UserData(user, tenant=tenant)
        if export:
            write_bytes(export, json.dumps(data.export(), indent=1, ensure_ascii=False).encode(), private=True)
            out.result({"file": export}, f"Wrote everything about {user} to {export}.")
        elif delete:
            out.result({"deleted": data.forget(delete)}, f"Deleted the fact {delete}.")
        else:
            Store.current(create=False)
            facts, held = data.facts(), data.conversations()
            out.result({"facts": facts, "conversations": held}, assistant_views.remembered(user, facts, held))


@commands.command()
def escalations(
    close: Annotated[str | None, typer.Option(metavar="ID", help="Say that a person has taken this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the conversations that wait for a person."""
    from honed.app import assistant_views
    from honed.app.terminal import session
    from honed.memory.escalations import close_escalation
    from honed.memory.escalations import escalations as waiting
    from honed.memory.store import Store

    with session(as_json) as out:
        Store.current(create=False)
        if close:
            close_escalation(close)
            out.result({"closed": close}, f"Closed {close}.")
        else:
            shown = "\n\n".join(map(assistant_views.escalation, found := waiting()))
            out.result({"escalations": found}, shown or "Nothing is waiting.")


@commands.command()
def forget(
    run_id: Annotated[str | None, typer.Argument(help="Delete this run of an agent.")] = None,
    user: Annotated[str | None, typer.Option(help="Delete all that is kept about this user.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Delete only, or all, of what this tenant has.")] = None,
    after: Annotated[
        int | None,
        typer.Option(min=0, max=36_500, metavar="DAYS", help="From now on, delete runs and conversations this old."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Delete runs, conversations, facts, served turns and their traces, or set how long they are kept."""
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.experiments.operating.forgetting import forget_all
    from honed.memory.user_data import keep_for

    with session(as_json) as out:
        if bool(run_id or user or tenant) == (after is not None):
            raise InputError("Say what to delete (RUN_ID, --user or --tenant), or else give --after DAYS.")
        counts = forget_all(run_id, user, tenant) if after is None else keep_for(after or None)
        listed = ", ".join(f"{n} {kind[: len(kind) - (n == 1)]}" for kind, n in counts.items() if n or kind == "runs")
        rule = (
            "" if after is None else f" Runs and conversations are now kept for {f'{after} days' if after else 'ever'}."
        )
        out.result({"deleted": sum(counts.values()), **counts}, f"Deleted {listed}.{rule}")
