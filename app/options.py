"""The arguments and options that commands share."""

import json
from typing import Annotated, Any

import typer

Ref = Annotated[str, typer.Argument(help="NAME (the champion), NAME@alias, NAME/3 or a bundle folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Trust = Annotated[bool, typer.Option("--trust", help="Let a bundle from elsewhere run its code and reach its servers.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Share the work over this Ray cluster. Default: $HONED_CLUSTER.")
]
User = Annotated[str | None, typer.Option(help="Act as this user.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="Act with this role. May be repeated.")]
Tenant = Annotated[str | None, typer.Option(help="Act for this tenant.")]


def edit_in(text: str | None) -> dict[str, Any]:
    from honed.core.errors import InputError

    try:
        changes = json.loads("{}" if text is None else text)
    except (ValueError, RecursionError):
        changes = None
    if not isinstance(changes, dict):
        raise InputError("""An edit takes a JSON object of the arguments to change, such as '{"amount": 20}'.""")
    return changes
