"""Where a spec wants its keys, and putting them there."""

import base64
from dataclasses import dataclass
from typing import Any

from honed.core.errors import InputError, suggest
from honed.tools import secrets
from honed.tools.errors import ToolError
from honed.tools.openapi.operations import HEADER_NAME, Operation, Slot, followed
from honed.tools.openapi.requests import Request, encoded
from honed.tools.remote import header_secret


@dataclass(frozen=True)
class Scheme:
    place: str = "header"
    name: str = "Authorization"
    prefix: str = "Bearer "

    def sign(self, request: Request, variable: str) -> None:
        if self.place == "query":
            name, key = encoded(self.name), encoded(header_secret(variable))
            request.query = [*(pair for pair in request.query if pair[0] != name), (name, key)]
        elif self.place == "cookie":
            cookies = request.headers.get("Cookie"), f"{self.name}={header_secret(variable)}"
            request.headers["Cookie"] = "; ".join(filter(None, cookies))
        else:
            key = _login(variable) if self.prefix == "Basic " else header_secret(variable)
            request.headers[self.name] = self.prefix + key


class Security:
    def __init__(self, owner: str, document: dict[str, Any], keys: str | dict[str, str]) -> None:
        components = document.get("components")
        declared = components.get("securitySchemes") if isinstance(components, dict) else None
        declared = declared if isinstance(declared, dict) else {}
        self._keys = keys
        self._schemes = {name: scheme for name, each in declared.items() if (scheme := _scheme(document, each))}
        for name in keys if isinstance(keys, dict) else ():
            if name not in self._schemes:
                hint = suggest(name, self._schemes) if self._schemes else "Give key_env one name, for a bearer token."
                raise InputError(f'{owner}: the spec has no usable security scheme "{name}". {hint}')

    def fills(self, slot: Slot) -> bool:
        """Whether a key belongs there, even one that was not given. A model is never asked for it."""
        return any(each.place == slot.place and slot.is_named(each.name) for each in self._schemes.values())

    def keys_for(self, operation: Operation) -> list[tuple[Scheme, str]]:
        """The schemes to use, each with the variable that holds its key."""
        keys, wanted = self._keys, operation.security
        if not keys or (wanted is not None and not any(wanted)):
            return []
        if wanted is None:
            # Many specs declare a scheme and apply it nowhere, or leave authentication out.
            if isinstance(keys, str):
                return [(next(iter(self._schemes.values()), Scheme()), keys)]
            return [(self._schemes[name], variable) for name, variable in keys.items()]
        for names in filter(None, wanted):
            variables = dict.fromkeys(list(names)[:1], keys) if isinstance(keys, str) else keys
            if all(name in self._schemes and name in variables for name in names):
                return [(self._schemes[name], variables[name]) for name in names]
        if not all(wanted):
            return []
        needs = " or ".join(" and ".join(names) for names in wanted)
        raise InputError(f"It needs {needs}. Bearer, basic and API keys work, with key_env={{SCHEME: VARIABLE}}.")


def _scheme(document: dict[str, Any], written: Any) -> Scheme | None:
    try:
        written = followed(document, written)
    except InputError:
        return None
    if not isinstance(written, dict):
        return None
    kind, scheme, name = written.get("type"), str(written.get("scheme")).lower(), str(written.get("name", ""))
    if kind in ("oauth2", "openIdConnect") or (kind, scheme) == ("http", "bearer"):
        return Scheme()
    if (kind, scheme) == ("http", "basic"):
        return Scheme(prefix="Basic ")
    place = written.get("in")
    if (
        kind == "apiKey"
        and name
        and (place == "query" or (place in ("header", "cookie") and HEADER_NAME.fullmatch(name)))
    ):
        return Scheme(place, name, "")
    return None


def _login(variable: str) -> str:
    login = secrets.resolve(variable).strip("\r\n")
    user, colon, password = login.partition(":")
    if not colon:
        raise ToolError(f"For basic authentication, {variable} has to hold USER:PASSWORD.")
    # Some services take a key as the user, with no password.
    secrets.hidden(password or user or login)
    return secrets.hidden(base64.b64encode(login.encode()).decode())
