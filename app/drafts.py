"""The commands for people who review an assistant's replies, and choose what to label."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import AsJson, Ref, Trust
from honed.core.words import count

commands = typer.Typer()


@commands.command()
def drafts(
    send: Annotated[str | None, typer.Option(metavar="ID", help="Send this draft.")] = None,
    reply: Annotated[str | None, typer.Option(help="With --send: what to say in its place.")] = None,
    edit: Annotated[bool, typer.Option("--edit", help="With --send: change it in your editor first.")] = False,
    label: Annotated[str | None, typer.Option(help="With --send: the label that the message should have had.")] = None,
    discard: Annotated[str | None, typer.Option(metavar="ID", help="Send nothing for this one.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write what was sent to this file, as labelled rows.")] = None,
    assistant: Annotated[str | None, typer.Option(help="Only this assistant's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, send or discard the replies that wait for a person."""
    import click

    from honed.app import assistant_views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.data.writing import write_table
    from honed.memory import drafts as kept
    from honed.memory.store import Store

    with session(as_json) as out:
        if sum(map(bool, (send, discard, export))) > 1 or (not send and (reply is not None or edit or label)):
            raise InputError("Give one of --send, --discard and --export. --reply, --edit and --label go with --send.")
        Store.current(create=False)
        found = [each for each in kept.drafts(sent=bool(export)) if assistant in (None, each.assistant)]
        if send:
            before = next((each.answer for each in found if each.id == send), None)
            if edit and before is not None and (reply := click.edit(reply or before)) is None:
                raise InputError("The editor was closed without saving, so nothing was sent.")
            sent = kept.send_draft(send, reply, label=label)
            out.result(sent, f"Sent {sent.id}, and kept it as a label.")
        elif discard:
            kept.discard_draft(discard)
            out.result({"discarded": discard}, f"Discarded {discard}.")
        elif export:
            if export.exists():
                raise InputError(f"{export} already exists, and may hold your labels. Delete it, or name another file.")
            if not (rows := kept.labels_from(found)):
                raise InputError("No draft has been sent yet, so nothing was written.")
            write_table(export, kept.LABEL_COLUMNS, rows)
            edited = sum(row["edited"] for row in rows)
            shown = f"Wrote {count(len(rows), 'row')} to {export}, {edited} edited. List it under data: extra."
            out.result({"file": export, "rows": len(rows), "edited": edited}, shown)
        else:
            out.result({"drafts": found}, "\n\n".join(map(assistant_views.draft, found)) or "Nothing is waiting.")


@commands.command()
def suggest(
    ref: Ref,
    file: Annotated[Path, typer.Argument(help="Inputs with no labels yet.")],
    out_file: Annotated[Path, typer.Option("--out", help="The sheet to write.")] = Path("to-label.xlsx"),
    rows: Annotated[int, typer.Option(min=1, max=10_000, help="How many to pick.")] = 30,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Pick the rows that are most worth labelling next."""
    from honed.app.terminal import session
    from honed.experiments.suggesting import suggest as pick

    with session(as_json) as out:
        picked = pick(ref, file, out_file, rows, trust=trust)
        shown = f"Wrote {count(len(picked), 'row')} to {out_file}: a varied pick of what {ref} is least sure of."
        out.result({"file": out_file, "rows": picked}, shown)
