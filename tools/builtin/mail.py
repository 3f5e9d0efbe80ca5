"""`email`: searching a mailbox, and drafting and sending messages."""

import re
import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime, formataddr, make_msgid, parseaddr
from pathlib import Path
from typing import Annotated

from pydantic import Field

from honed.core import settings
from honed.core.errors import InputError
from honed.core.settings import located
from honed.core.words import one_line
from honed.tools.builtin.mailboxes import Letter, opened
from honed.tools.builtin.pages import Page, paged
from honed.tools.builtin.places import PRIVATE, replace_file, using
from honed.tools.builtin.smtp import SECONDS, Relay
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

MAX_FOUND = 10
MAX_RECIPIENTS = 20
SEARCH_SECONDS = 20

_DOMAIN = r"[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*"
# No % or !, with which some servers pass a message on to another domain.
_ADDRESS = rf"[A-Za-z0-9_+'=-]+(?:\.[A-Za-z0-9_+'=-]+)*@{_DOMAIN}"
# A line break, or an encoded word, which the email package would decode and which could hold one.
_NOT_PLAIN = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]|=\?[^?]*\?[bBqQ]\?")
_POLICY = policy.SMTP.clone(cte_type="7bit")

To = Annotated[str, Field(pattern=rf"^{_ADDRESS}(?:, ?{_ADDRESS})*$")]
Subject = Annotated[str, Field(max_length=200)]


def email(
    mailbox: str | Path,
    drafts: str | Path | None = None,
    *,
    sender: str | None = None,
    smtp: str | None = None,
    user: str | None = None,
    password_env: str | None = None,
    recipients: Iterable[str] | str | None = None,
) -> Toolset:
    """The tools `search_email`, `read_email`, `draft_email` and, with `smtp`, `send_email`.

    `recipients` lists the addresses and domains that may be written to. By default, any.
    """
    box, folder = located(mailbox), None if drafts is None else located(drafts)
    name, address = parseaddr(sender or "")
    if (sender is not None or smtp) and (not re.fullmatch(_ADDRESS, address) or _NOT_PLAIN.search(sender or "")):
        raise InputError('email needs a sender such as "help@example.com" or "Help desk <help@example.com>".')
    if not smtp and (user or password_env):
        raise InputError("user and password_env are for sending. Give smtp too.")
    relay = Relay.at(smtp, user, password_env) if smtp else None
    allowed = None if recipients is None else _allowed([recipients] if isinstance(recipients, str) else recipients)

    def permit(to: str, subject: str) -> bool | str:
        if _NOT_PLAIN.search(subject):
            return "The subject has to be one line of plain text."
        if len(addresses := _addresses(to)) > MAX_RECIPIENTS:
            return f"An email goes to {MAX_RECIPIENTS} addresses at most."
        for each in addresses:
            known = allowed is None or not allowed.isdisjoint([each.lower(), each.lower().partition("@")[2]])
            if not known or not re.fullmatch(_ADDRESS, each):
                return f"Writing to {each} is not allowed."
        return True

    def compose(to: str, subject: str, body: str) -> EmailMessage:
        # As `allow`, it spares an approver the request. Here it holds even if the user declares another `allow`.
        if isinstance(refusal := permit(to, subject), str):
            raise ToolError(refusal)
        message = EmailMessage(_POLICY)
        if address:
            message["From"] = formataddr((name, address))
        message["To"] = ", ".join(_addresses(to))
        message["Subject"] = subject
        message["Date"] = format_datetime(datetime.now(UTC))
        message["Message-ID"] = make_msgid(domain=address.partition("@")[2] or "localhost")
        message.set_content(body)
        return message

    @tool(effect="read")
    def search_email(query: str = "") -> str:
        """Find emails, newest first.

        Args:
            query: Words in the sender, subject or text. Leave out for the latest.
        """
        return _search(box, query)

    @tool(effect="read")
    def read_email(email_id: Annotated[str, Field(pattern=r"^M-[0-9a-f]{10}$")], page: Page = 1) -> str:
        """Read one email.

        Args:
            email_id: Its id from search_email.
            page: Which page of a long email.
        """
        with opened(box) as letters:
            letter = next((each for each in letters if each.id == email_id), None)
        if letter is None:
            raise ToolError(f"There is no email {email_id}.")
        fields = {name: letter.header(name) for name in ("From", "To", "Cc", "Date", "Subject")}
        fields["Attachments"] = ", ".join(letter.attachments)
        head = "".join(f"{name}: {one_line(value, 500)}\n" for name, value in fields.items() if value)
        return paged(f"{head}\n{letter.body}", page)

    @tool(allow=permit, simulate=_drafted)
    def draft_email(to: To, subject: Subject, body: str) -> str:
        """Save an email as a draft, without sending it.

        Args:
            to: The email address.
            subject: One line.
            body: The text.
        """
        message = compose(to, subject, body)
        # Mail programs open a message with this header for editing.
        message["X-Unsent"] = "1"
        file = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}.eml"
        with using("The drafts folder"):
            replace_file((folder or settings.home() / "drafts") / file, bytes(message), PRIVATE)
        return _drafted(to, subject)

    if relay is None:
        return Toolset("email", [search_email, read_email, draft_email])

    @tool(allow=permit, simulate=_sent, timeout=3 * SECONDS)
    def send_email(to: To, subject: Subject, body: str) -> str:
        """Send an email.

        Args:
            to: The email address.
            subject: One line.
            body: The text.
        """
        relay.send(address, _addresses(to), bytes(compose(to, subject, body)))
        return _sent(to, subject)

    return Toolset("email", [search_email, read_email, draft_email, send_email])


def _drafted(to: str, subject: str) -> str:
    return f"Saved a draft to {to}, not sent: {subject}"


def _sent(to: str, subject: str) -> str:
    return f"Sent the email to {to}: {subject}"


def _addresses(to: str) -> list[str]:
    return list(dict.fromkeys(each.strip() for each in to.split(",")))


def _allowed(recipients: Iterable[str]) -> set[str]:
    allowed = {each.lower().removeprefix("@") for each in recipients}
    for each in allowed:
        if not re.fullmatch(f"{_ADDRESS}|{_DOMAIN}", each):
            raise InputError(f'recipients has "{each}". Give an address, or a domain such as example.com.')
    return allowed


def _search(path: Path, query: str) -> str:
    # Models write the operators of webmail, and the word after one is still worth searching for.
    words = re.sub(r"(?<!\S)(from|to|subject):|\"", " ", query.casefold()).split()
    deadline = time.monotonic() + SEARCH_SECONDS
    lines: list[str] = []
    with opened(path) as letters:
        for searched, letter in enumerate(letters.newest_first()):
            if time.monotonic() > deadline:
                lines.append(f"There was time to search only the newest {searched:,} emails.")
                break
            if _mentions(letter, words):
                if len(lines) == MAX_FOUND:
                    lines.append("There are more. Add words to narrow the search.")
                    break
                lines.append(_listed(letter))
    return "\n".join(lines) or "No email was found."


def _mentions(letter: Letter, words: list[str]) -> bool:
    head = " ".join(letter.header(name) for name in ("From", "To", "Cc", "Subject")).casefold()
    if not (rest := [word for word in words if word not in head]):
        return True
    text = " ".join([letter.body, *letter.attachments]).casefold()
    return all(word in text for word in rest)


def _listed(letter: Letter) -> str:
    day = time.strftime(" on %Y-%m-%d", time.localtime(letter.sent)) if letter.sent > 0 else ""
    subject = one_line(letter.header("Subject"), 120) or "(no subject)"
    return f"{letter.id} from {one_line(letter.header('From'), 80) or 'an unknown sender'}{day}: {subject}"
