"""Handing one message to a mail server, and knowing whether it was taken."""

import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Self

from honed.core.errors import InputError, describe
from honed.core.hosts import is_this_machine
from honed.core.words import one_line
from honed.tools import secrets
from honed.tools.builtin.places import server_address
from honed.tools.errors import OutcomeUnknown, ToolError

SECONDS = 30


@dataclass(frozen=True)
class Relay:
    host: str
    port: int
    tls_from_start: bool
    user: str | None
    password_env: str | None

    @classmethod
    def at(cls, url: str, user: str | None, password_env: str | None) -> Self:
        advice = "smtp is an address with no login, as in smtp://mail.example.com:587 or smtps://mail.example.com."
        parts = server_address(url if "://" in url else f"smtp://{url}", ("smtp", "smtps"), advice)
        if (user is None) != (password_env is None):
            raise InputError("To log in to the mail server, give both user and password_env.")
        port = parts.port or (465 if parts.scheme == "smtps" else 587)
        variable = None if password_env is None else secrets.variable(password_env)
        return cls(str(parts.hostname), port, parts.scheme == "smtps" or port == 465, user, variable)

    def send(self, sender: str, recipients: list[str], message: bytes) -> None:
        """To all of the recipients or to none, which `smtplib.sendmail` does not promise."""
        password = secrets.resolve(self.password_env) if self.password_env else ""
        if not f"{self.user}{password}".isascii():
            raise ToolError("Nothing was sent. The mail server's user and password have to be ASCII.")
        try:
            with closing(self._connect(sender.partition("@")[2])) as server:
                if not self.tls_from_start and not is_this_machine(self.host):
                    server.starttls(context=ssl.create_default_context())
                server.ehlo_or_helo_if_needed()
                if self.user:
                    server.login(self.user, password)
                _check(*server.mail(sender), "the sender")
                for each in recipients:
                    _check(*server.rcpt(each), each)
                _hand_over(server, message)
        except smtplib.SMTPAuthenticationError:
            raise ToolError("Nothing was sent. The mail server refused the login.") from None
        except OSError as error:
            raise ToolError(f"Nothing was sent. The mail server cannot be used ({describe(error)[:200]}).") from None

    def _connect(self, greeting: str) -> smtplib.SMTP:
        # Left to itself, smtplib looks up this machine's name and gives that away.
        if self.tls_from_start:
            return smtplib.SMTP_SSL(
                self.host, self.port, greeting, timeout=SECONDS, context=ssl.create_default_context()
            )
        return smtplib.SMTP(self.host, self.port, greeting, timeout=SECONDS)


def _hand_over(server: smtplib.SMTP, message: bytes) -> None:
    try:
        code, reply = server.data(message)
    except smtplib.SMTPDataError as error:
        raise ToolError(f"Nothing was sent. The mail server refused the message: {error.smtp_code}.") from None
    except OSError:
        code, reply = -1, b""
    if code // 100 not in (2, 4, 5):
        raise OutcomeUnknown("The mail server did not confirm the message. It may have been sent.")
    _check(code, reply, "the message")
    with suppress(OSError):
        server.putcmd("quit")


def _check(code: int, reply: bytes, what: str) -> None:
    if code // 100 != 2:
        reason = one_line(reply.decode(errors="replace"), 200)
        raise ToolError(f"Nothing was sent. The mail server refused {what}: {code} {reason}")
