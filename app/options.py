"""The arguments and options that commands share."""

from typing import Annotated

import typer

Ref = Annotated[str, typer.Argument(help="NAME (the champion), NAME@alias, NAME/3 or a bundle folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Trust = Annotated[bool, typer.Option("--trust", help="Let a bundle from elsewhere run its code and reach its servers.")]
User = Annotated[str | None, typer.Option(help="Act as this user.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="Act with this role. May be repeated.")]
Tenant = Annotated[str | None, typer.Option(help="Act for this tenant.")]
