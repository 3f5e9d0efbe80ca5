"""The server's port."""

import ipaddress
import socket

from honed.app.serving.keys import OWNER_KEY, Keys
from honed.core.errors import InputError
from honed.core.progress import log


def bind(host: str, port: int, keys: Keys) -> socket.socket:
    """Before a model is loaded, so that a taken port is known at once. Nobody can connect until the server runs."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback:
            if not keys:
                raise InputError(f"Other machines could reach {host}. Set {OWNER_KEY}, or list keys in --config.")
            for name in keys.short:
                log.warning("The key in %s is short enough to guess. Make one with: openssl rand -hex 24", name)
        listener = socket.socket(family, kind, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
