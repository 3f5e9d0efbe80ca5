"""The operations of an OpenAPI spec, as tools."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from honed.core.errors import InputError
from honed.core.settings import located
from honed.tools.remote import TIMEOUT, checked_timeout, checked_url
from honed.tools.secrets import variable
from honed.tools.tool import Tool
from honed.tools.toolset import Toolset


def openapi(
    name: str,
    spec: str | Path,
    *,
    url: str | None = None,
    key_env: str | Mapping[str, str] | None = None,
    reads: Literal["GET"] | None = None,
    caller: Mapping[str, Literal["user", "tenant"]] | None = None,
    path_slashes: bool = False,
    timeout: float = TIMEOUT,
) -> Toolset:
    """One tool for each operation of `spec`, a file or a URL. Each is a write until it is declared a read.

    `url` is where calls go. `key_env` names the variable with the key, or one for each security scheme.
    `reads="GET"` declares every GET and HEAD a read. `caller` maps parameters to the caller's `user` or `tenant`.
    `path_slashes` lets a value in a path hold `/`, for a server that does not read `%2F` as one.
    """
    source = checked_url(name, spec, query=True) if isinstance(spec, str) and "://" in spec else located(spec)
    if url is None and key_env is not None:
        raise InputError(f"{name}: a key is sent only to an address that you name. Add url=.")
    if reads not in (None, "GET"):
        raise InputError(f'{name}: reads can only be "GET". Use .declare(NAME, effect="read") for other operations.')
    if not isinstance(caller or {}, Mapping) or any(each not in ("user", "tenant") for each in (caller or {}).values()):
        raise InputError(f'{name}: caller maps parameters to "user" or "tenant", as in {{"customer_id": "user"}}.')
    keys: str | dict[str, str] = {}
    if key_env is not None:
        keys = {k: variable(v) for k, v in key_env.items()} if isinstance(key_env, Mapping) else variable(key_env)
    url = None if url is None else checked_url(name, url)
    timeout = checked_timeout(name, timeout)

    @cache
    def members() -> list[Tool]:
        from honed.tools.openapi.tools import Service

        return Service(name, source, url, keys, bool(reads), dict(caller or {}), path_slashes, timeout).tools()

    return Toolset(name, members)
