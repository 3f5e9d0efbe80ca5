"""Sending one event in the Standard Webhooks format."""

import ipaddress
import os
import socket
from datetime import UTC, datetime
from typing import Any

import httpx
from pydantic_core import to_json
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from honed.app.serving.webhook_settings import WebhookSettings
from honed.core.errors import InputError, describe
from honed.core.progress import log
from honed.tools.secrets import hidden

SECONDS = 10.0
SHORT_SECRET = 22
"""Characters of base64, which hold 128 bits."""

# Not `is_private`, which also takes in link-local and reserved addresses.
_PRIVATE = [
    ipaddress.ip_network(each)
    for each in ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "::1", "fc00::/7")
]
_MAKE_ONE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


class Receiver:
    def __init__(self, settings: WebhookSettings) -> None:
        self._url, self._signer = httpx.URL(settings.url), _signer(settings.secret_env)
        self.host = self._url.netloc.decode()
        """All of the URL that is ever shown, since its path may be a secret."""
        if problem := self._exposure():
            raise InputError(f"webhook.url: {problem}. Use https, or a loopback or private address.")
        # A proxy would read whatever is sent over plain http.
        self._http = httpx.Client(timeout=SECONDS, follow_redirects=False, trust_env=self._url.scheme == "https")

    def send(self, event_id: str, payload: dict[str, Any]) -> str | None:
        """Why it was not delivered, or None if it was."""
        if problem := self._exposure():
            return problem
        body, now = to_json(payload).decode(), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(event_id, now, body),
        }
        try:
            # Streamed, so that the reply's body is never read.
            with self._http.stream("POST", self._url, content=body, headers=headers) as reply:
                moved = ", and no redirect is followed" if reply.is_redirect else ""
                return None if reply.is_success else f"it answered {reply.status_code}{moved}"
        except httpx.HTTPError as error:
            return describe(error).rstrip(".")

    def close(self) -> None:
        self._http.close()

    def _exposure(self) -> str | None:
        """Asked before each delivery too, since a name may come to mean another address."""
        if self._url.scheme == "https":
            return None
        try:
            found = socket.getaddrinfo(self._url.host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return f"the name {self._url.host} is not known"
        addresses = (ipaddress.ip_address(each[4][0]) for each in found)
        if all(any(address in network for network in _PRIVATE) for address in addresses):
            return None
        return f"plain http would carry users' text to {self._url.host}, which is not a private address"


def _signer(name: str) -> Webhook:
    if not (secret := os.environ.get(name, "").strip()):
        raise InputError(f"{name} should hold the webhook's secret, and is empty or not set. {_MAKE_ONE}")
    try:
        signer = Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise InputError(f"The webhook's secret in {name} is not base64. {_MAKE_ONE}") from None
    if len(secret.removeprefix("whsec_")) < SHORT_SECRET:
        log.warning("The secret in %s is short enough to guess. %s", name, _MAKE_ONE)
    else:
        # Wiping a short one would also wipe ordinary words from tools' results.
        hidden(secret)
    return signer
