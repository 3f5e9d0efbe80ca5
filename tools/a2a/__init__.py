"""A remote A2A agent, as tools."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.tools.policy import AUTOMATIC, CALLER, ask
from honed.tools.remote import Key, checked_timeout, checked_url
from honed.tools.tool import Tool
from honed.tools.toolset import Toolset

# The SDK reads this at its import. Its deprecated tracing warns, and would add spans of its own to an app's traces.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")


def a2a_agent(
    name: str,
    url: str,
    *,
    key_env: str | None = None,
    key_header: str | None = None,
    forward_user: bool = False,
    forward_roles: Iterable[str] | str = (),
    timeout: float = 120.0,
) -> Toolset:
    """Two tools: `name` gives the agent at `url` a task, and `name_reply` answers a task that needs input.

    The first is a write until it is declared a read. The second always waits for a person.
    The key in `key_env` is sent to the origin of `url` as a bearer token, or else as the header `key_header`.
    `forward_user` states the caller's user and tenant in Honed's headers, with those of `forward_roles` that they hold.
    """
    url, timeout = checked_url(name, url), checked_timeout(name, timeout)
    key = Key.of(name, key_env, key_header)
    roles = frozenset([forward_roles] if isinstance(forward_roles, str) else forward_roles)
    if roles and not forward_user:
        raise InputError(f"{name}: forward_roles needs forward_user=True.")

    @cache
    def members() -> list[Tool]:
        from honed.tools.a2a.peer import Peer
        from honed.tools.a2a.tools import tools_of

        return tools_of(Peer(name, url, key, roles if forward_user else None, timeout))

    return _Delegate(name, members)


class _Delegate(Toolset):
    def tools(self) -> list[Tool]:
        return [_seen_by_a_person(each) if "task" in each.spec.properties else each for each in super().tools()]


def _seen_by_a_person(reply: Tool) -> Tool:
    """A2A does not tell a question from a request for consent, so whatever was declared, no model replies alone."""
    rule = reply.policy.approval if reply.writes else AUTOMATIC

    def approver(caller: Caller, **arguments: Any) -> Any:
        named = ask(rule, arguments, caller) if callable(rule) else rule
        return CALLER if named == AUTOMATIC else named

    changes = {"effect": "write", "approval": approver if callable(rule) else approver(Caller())}
    return replace(reply, policy=reply.policy.declaring(reply.name, changes))
