"""From a request's key, and the end user that it states, to a caller."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from honed.app.serving.refusals import Refusal
from honed.app.serving.settings import KeySettings
from honed.core.errors import InputError
from honed.core.run import Caller
from honed.tools.secrets import hidden

OWNER_KEY = "HONED_API_KEY"
OPERATOR = "operator"
LONGEST_NAME = 200
SHORT_KEY = 16


@dataclass(frozen=True)
class Client:
    """Whoever sent a request."""

    key: KeySettings | None = None
    """None for the owner: the holder of HONED_API_KEY, or anyone on this machine when there are no keys."""
    service: bool = False
    stated: Caller | None = None

    @property
    def name(self) -> str:
        return self.key.key_env if self.key else OWNER_KEY

    @property
    def caller(self) -> Caller:
        return self.stated or (Caller(self.key.user, self.key.roles, self.key.tenant) if self.key else Caller())

    @property
    def operates(self) -> bool:
        """Whether it may see figures that cover every tenant."""
        return self.caller == Caller() or (OPERATOR in self.caller.roles and self.caller.tenant is None)

    def acting_for(self, user: str | None, roles: Iterable[str] = (), tenant: str | None = None) -> "Client":
        """The end user has only the roles that are stated, and none that the key lacks."""
        roles, key = frozenset(roles), self.key
        if not self.service:
            raise Refusal(403, "not_a_service", "Only a service key may state a user, roles or a tenant.")
        if not user:
            raise Refusal(400, "bad_input", "The end user has no name. Give one in the Honed-User header.")
        if not all(len(each) <= LONGEST_NAME and each.isprintable() for each in (user, tenant or "", *roles)):
            raise Refusal(400, "bad_input", f"A user, role or tenant is at most {LONGEST_NAME} printable characters.")
        if key and (beyond := roles - key.roles):
            raise Refusal(403, "role_not_held", f'This key cannot give the role "{min(beyond)}", which it lacks.')
        if key and key.tenant and tenant not in (None, key.tenant):
            raise Refusal(403, "other_tenant", "This key belongs to another tenant.")
        return replace(self, stated=Caller(user, roles, tenant or (key.tenant if key else None)))


class Keys:
    def __init__(self, listed: Sequence[KeySettings]) -> None:
        clients = [Client(each, each.service) for each in listed]
        if OWNER_KEY in os.environ and all(each.key_env != OWNER_KEY for each in listed):
            clients.append(Client(service=True))
        self._clients: dict[bytes, Client] = {}
        self.short: list[str] = []
        """The variables whose keys could be guessed."""
        for client in clients:
            if not (key := os.environ.get(client.name, "").strip()):
                raise InputError(f"{client.name} should hold a key, and is empty or not set.")
            if (first := self._clients.setdefault(_hashed(key), client)) is not client:
                raise InputError(f"{first.name} and {client.name} hold the same key. Give each its own.")
            if len(key) < SHORT_KEY:
                self.short.append(client.name)
            else:
                hidden(key)

    def __bool__(self) -> bool:
        return bool(self._clients)

    def client(self, key: str | None) -> Client:
        if not self:
            return Client()
        # Looked up by hash, so that the time taken says nothing about a key.
        if found := self._clients.get(_hashed(key or "")):
            return found
        problem = "This key is not known." if key else "Send a key, as Authorization: Bearer KEY."
        raise Refusal(401, "invalid_api_key", problem)


def _hashed(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
