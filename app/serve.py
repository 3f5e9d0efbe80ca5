"""`honed serve`."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import Ref, Roles, Tenant, Trust, User

commands = typer.Typer()


@commands.command()
def serve(
    ref: Ref,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs keys.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes behind the port. Each loads the models.")] = 1,
    config: Annotated[Path | None, typer.Option(help="A YAML file of keys, limits, a webhook and traces.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="A name by which clients reach it.")] = None,
    shadow: Annotated[float | None, typer.Option(min=0, max=1, help="Share of turns to copy to the candidate.")] = None,
    canary: Annotated[float | None, typer.Option(min=0, max=1, help="Share of users to give the candidate.")] = None,
    candidate: Annotated[str | None, typer.Option(help="Another version to try than NAME@candidate.")] = None,
    stdio: Annotated[bool, typer.Option("--stdio", help="Speak MCP on standard input and output instead.")] = False,
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
) -> None:
    """Serve a version: a typed endpoint, OpenAI's chat API, MCP, A2A and a page. A name follows its champion."""
    from contextlib import closing, suppress

    from honed.app.serving.keys import Keys
    from honed.app.serving.settings import read_settings
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.core.run import Caller

    with session(as_json=False, news=True) as out, suppress(KeyboardInterrupt):
        settings = read_settings(config, hosts=allow_host or [], ref=candidate, shadow=shadow, canary=canary)
        if stdio:
            from honed.app.serving.mcp_server import serve_stdio
            from honed.app.serving.service import Service

            if workers > 1:
                raise InputError("--stdio has one client, and so one process. Leave out --workers.")
            return serve_stdio(Service(ref, settings, Keys(()), trust), Caller(user, frozenset(roles or ()), tenant))
        if user or roles or tenant:
            raise InputError("--user, --role and --tenant are for --stdio. Over HTTP, a key says who calls.")
        from honed.app.serving.banner import announcer
        from honed.app.serving.listening import address_of, bind

        with closing(bind(host, port, keys := Keys(settings.keys))) as listener:
            announce = announcer(ref, address_of(listener), bool(keys), workers, out.show)
            if workers > 1:
                from honed.app.serving.supervising import Supervisor

                return Supervisor(ref, settings, trust, workers, listener).run(announce)
            from honed.app.serving.server import Server
            from honed.app.serving.service import Service

            service = Service(ref, settings, keys, trust)
            Server(service, lambda: announce(service.fleet.champion.version.ref)).run_on(listener)
    return None
