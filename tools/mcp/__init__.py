"""The tools, resources and prompts of an MCP server."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from honed.core.errors import InputError
from honed.core.loans import close_with_code
from honed.core.settings import located
from honed.tools.mcp.transports import Command, Endpoint
from honed.tools.remote import TIMEOUT, Key, checked_timeout, checked_url
from honed.tools.secrets import variable
from honed.tools.toolset import Toolset

if TYPE_CHECKING:
    from honed.tools.mcp.tools import Offer


def mcp_server(
    name: str,
    *,
    command: Sequence[str | Path] | None = None,
    env: Mapping[str, str] | None = None,
    secrets: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    url: str | None = None,
    key_env: str | None = None,
    key_header: str | None = None,
    timeout: float = TIMEOUT,
) -> "McpServer":
    """The tools of the server that `command` starts, or of the one at `url`. Each is a write until declared a read.

    `env` holds plain values for the command, and `secrets` maps its variables to those of this process.
    The key in `key_env` is sent to `url` as a bearer token, or else as the header `key_header`.
    """
    timeout = checked_timeout(name, timeout)
    if url is not None and command is None:
        if env or secrets or cwd:
            raise InputError(f"{name}: env, secrets and cwd go with a command. For a url, use key_env.")
        key = Key.of(name, key_env, key_header)
        return McpServer(name, Endpoint(name, checked_url(name, url, query=True), key), timeout)
    if url is not None or command is None:
        raise InputError(f"{name}: an MCP server needs either a command or a url.")
    if key_env or key_header:
        raise InputError(f"{name}: key_env and key_header go with a url. For a command, use secrets.")
    if isinstance(command, str | os.PathLike) or not command:
        raise InputError(f'{name}: the command is a list, such as ["python", "server.py"]. No shell reads it.')
    if not isinstance(env or {}, Mapping) or not isinstance(secrets or {}, Mapping):
        raise InputError(f'{name}: env and secrets are mappings, such as secrets={{"TOKEN": "MY_TOKEN"}}.')
    plain = {key: str(value) for key, value in (env or {}).items()}
    variables = {key: variable(value) for key, value in (secrets or {}).items()}
    folder = located(cwd or ".")
    return McpServer(name, Command([str(part) for part in command], plain, variables, folder), timeout)


class McpServer(Toolset):
    """Connects when it is first used. The methods are for your own code, so no policy applies to them."""

    def __init__(self, name: str, source: Command | Endpoint, timeout: float) -> None:
        super().__init__(name, lambda: self._offer().tools())
        self._source, self._timeout = source, timeout
        self._opened: Offer | None = None
        self._lock = threading.Lock()
        close_with_code(self.close)

    def list_resources(self) -> list[dict[str, Any]]:
        """Each has a `name`, and a `uri` or a `uri_template`."""
        return self._offer().list_resources()

    def read_resource(self, uri: str) -> str:
        return self._offer().read_resource(uri)

    def list_prompts(self) -> list[dict[str, Any]]:
        return self._offer().list_prompts()

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> list[dict[str, str]]:
        """The prompt's messages, each with a `role` and a `content`."""
        return self._offer().get_prompt(name, arguments)

    def close(self) -> None:
        """End the connection, and the server's process if it has one. The next use connects again."""
        if self._opened:
            self._opened.connection.close()

    def _offer(self) -> "Offer":
        # The SDK takes half a second to import.
        from honed.tools.mcp.connection import Connection
        from honed.tools.mcp.tools import Offer

        with self._lock:
            self._opened = self._opened or Offer(Connection(self.name, self._source, self._timeout))
            return self._opened

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
