"""Reading an mbox file or a Maildir folder, without changing it."""

import hashlib
import mailbox
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from honed.core.words import one_line
from honed.tools.builtin.pages import html_text
from honed.tools.builtin.places import using
from honed.tools.errors import ToolError

MAX_MBOX_BYTES = 2**30

_BLANK_LINE = re.compile(rb"\n\r?\n")
_DATE = re.compile(rb"^Date:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)
_IDENTIFYING = re.compile(rb"^(?:Message-ID|Date|From|To|Subject):.*(?:\n[ \t].*)*", re.IGNORECASE | re.MULTILINE)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)

# These are only shown, and the parser of addresses fails on some that real mail has.
_HEADERS = HeaderRegistry()
for _name in ("from", "to", "cc", "date"):
    _HEADERS.map_to_type(_name, cast(Any, UnstructuredHeader))
_POLICY = policy.default.clone(header_factory=_HEADERS)


@dataclass(frozen=True)
class Letter:
    raw: bytes

    @cached_property
    def id(self) -> str:
        """Stays the same when a mail program marks the message as read, or deletes others."""
        head, *body = _BLANK_LINE.split(self.raw, maxsplit=1)
        lasting = b"\n".join([*_IDENTIFYING.findall(head), *body]).replace(b"\r", b"").strip()
        return f"M-{hashlib.sha256(lasting).hexdigest()[:10]}"

    @property
    def sent(self) -> float:
        """Seconds since the epoch, or 0. It parses nothing else, because a search sorts every message by it."""
        date = _DATE.search(_BLANK_LINE.split(self.raw, maxsplit=1)[0])
        with suppress(ValueError, OverflowError):
            if date and (parts := parsedate_tz(date[1].decode("latin-1"))):
                return mktime_tz(parts)
        return 0

    def header(self, name: str) -> str:
        return one_line(", ".join(self._message.get_all(name, [])))

    @cached_property
    def body(self) -> str:
        try:
            return self._text("plain") or self._text("html")
        except (LookupError, UnicodeError, ToolError):
            return "[The text is in a form that cannot be read.]"

    @property
    def attachments(self) -> list[str]:
        return [one_line(name) for part in self._message.walk() if (name := part.get_filename())]

    @cached_property
    def _message(self) -> EmailMessage:
        return message_from_bytes(self.raw, policy=_POLICY)

    def _text(self, kind: str) -> str:
        if (part := self._message.get_body((kind,))) is None:
            return ""
        # With a space or a comment after the encoding's name, the email package leaves the text encoded.
        if encoding := part["Content-Transfer-Encoding"]:
            part.replace_header("Content-Transfer-Encoding", encoding.cte)
        data, charset = cast(bytes, part.get_payload(decode=True)), part.get_content_charset()
        text = html_text(data, charset) if kind == "html" else data.decode(charset or "utf-8", "replace")
        return text.replace("\r\n", "\n").strip()


class Mailbox:
    def __init__(self, box: "mailbox.Mailbox[Any]") -> None:
        self._box = box

    def __iter__(self) -> Iterator[Letter]:
        return (letter for key in self._box.iterkeys() if (letter := self._letter(key)))

    def newest_first(self) -> Iterator[Letter]:
        sent = {key: letter.sent for key in self._box.iterkeys() if (letter := self._letter(key))}
        return filter(None, map(self._letter, sorted(sent, key=lambda key: (sent[key], key), reverse=True)))

    def _letter(self, key: str) -> Letter | None:
        if str(key).startswith("."):
            return None
        try:
            raw = self._box.get_bytes(key)
        except (KeyError, FileNotFoundError):
            # A mail program has moved it since the folder was listed.
            return None
        return Letter(_ESCAPED_FROM.sub(rb"\1", raw) if isinstance(self._box, mailbox.mbox) else raw)


@contextmanager
def opened(path: Path) -> Iterator[Mailbox]:
    with using("The mailbox"):
        if (path / "cur").is_dir() and (path / "new").is_dir():
            yield Mailbox(mailbox.Maildir(path, create=False))
            return
        if not path.is_file():
            raise ToolError(f"There is no mbox file or Maildir folder named {path.name}.")
        if path.stat().st_size > MAX_MBOX_BYTES:
            raise ToolError(f"{path.name} is larger than the limit of {MAX_MBOX_BYTES // 2**30} GB.")
        with path.open("rb") as file:
            start = file.read(1000).lstrip(b"\r\n")
        if start and (not start.startswith(b"From ") or b"\r" in start.split(b"\n")[0].rstrip()):
            raise ToolError(f'{path.name} is not an mbox file, whose first line starts with "From ".')
        with closing(mailbox.mbox(path, create=False)) as box:
            yield Mailbox(box)
