"""A help desk's export as clean messages and replies, with placeholders for the customers' details."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from honed.core import progress
from honed.core.errors import InputError
from honed.data.cells import FAILED, people_in
from honed.data.details import Detail
from honed.data.mail import body_of, is_automatic, is_receipt, person_in
from honed.data.names import is_name
from honed.data.originals import texts_of
from honed.data.placeholders import Anonymiser
from honed.data.rows import as_text, folded, letters
from honed.data.tables import Columns, Line, MissingColumn, read_table
from honed.retrieval.terms import stems

LONGEST_TEXT = 8000
"""Characters of a message or a reply that are kept."""

_HEADINGS = {
    "message": "customer_message message_body body description ticket_description question customer_question text "
    "request query inquiry enquiry content first_message email_body",
    "reply": "agent_reply response agent_response answer agent_answer first_reply first_response reply_body "
    "resolution solution",
    "subject": "ticket_subject title summary",
    "ticket": "ticket_id ticket_number ticket_no conversation_id thread_id case_id case_number id",
    "customer": "customer_id requester_id user_id customer_email requester_email email requester customer_name",
}
COLUMNS = Columns(
    ["message", "reply"], ["subject", "ticket", "customer"], {name: each.split() for name, each in _HEADINGS.items()}
)
_PERSON = r"(?:customer|requester|client|contact|user|sender|submitter|reporter|author|agent|assignee|owner|caller)"
_NAMES_SOMEONE = re.compile(
    rf"(?:{_PERSON}_?)?(?:(?:first|last|full|given|family|sur)_?)?name|{_PERSON}|from|assigned_to"
)
_ANSWERING = re.compile(r"(?:re|aw|sv)\s?:", re.I)
_FORWARDING = re.compile(r"^(?:(?:fwd?|wg|re|aw|sv)\s?:\s*|\[[^\]]*\]\s*)+", re.I)
_NOTHING = frozenset({"", "na", "nan", "none", "null", "noreply", "nosubject"})
_SHORT = 8
_MOST_READ = 200_000


@dataclass(frozen=True)
class Ticket:
    rows: tuple[int, ...]
    """In the file. The first is the one that was read, and any others repeat its message."""
    message: str
    reply: str
    """Empty if nobody replied, or only a machine."""
    group: str = ""


def read_tickets(path: Path, columns: Sequence[str], known: Iterable[str]) -> tuple[list[Ticket], Counter[str]]:
    """The tickets, and how many rows were left out for each reason. What stands in `known` is nobody's detail."""
    lines, anonymiser = _lines(path, columns), Anonymiser(known)
    groups, kept, left_out = _groups(lines), dict[str, Ticket](), Counter[str]()
    with progress.task("Reading tickets", len(lines)) as advance:
        # A signature or another row may be all that gives a name away, and a compile will no longer see those.
        noted = [anonymiser.note(_as_written(line)) for line in lines]
        for line, group, details in zip(lines, groups, noted, strict=True):
            advance(1)
            if isinstance(ticket := _ticket(line, group, anonymiser, details), str):
                left_out[ticket] += 1
                continue
            if earlier := kept.get(key := folded(ticket.message)):
                left_out["repeated"] += 1
                read, other = (ticket, earlier) if ticket.reply else (earlier, ticket)
                ticket = replace(read, rows=(*read.rows, *other.rows))
            kept[key] = ticket
    if not kept:
        raise InputError(f"{path} has no message that a person wrote. Name their column with --column message=HEADING.")
    return [*kept.values()], left_out


def _lines(path: Path, columns: Sequence[str]) -> list[Line]:
    renamed = {name.strip().lower(): heading.strip() for name, _, heading in (each.partition("=") for each in columns)}
    for name in (each for each in renamed if each not in _HEADINGS or not renamed[each]):
        raise InputError(f'--column takes NAME=HEADING, where NAME is one of {", ".join(_HEADINGS)}. It got "{name}".')
    try:
        return read_table(path, replace(COLUMNS, renamed=renamed))
    except MissingColumn as error:
        problem = str(error).rpartition(" Rename one")[0]
        raise InputError(f"{problem} Name yours with --column message=HEADING or --column reply=HEADING.") from None


def _as_written(line: Line) -> list[tuple[str, str]]:
    texts = [(_cell(line, each)[: 2 * LONGEST_TEXT], each) for each in ("subject", "message", "reply")]
    return [*texts, *texts_of(people_in(line))]


def _ticket(line: Line, group: str, anonymiser: Anonymiser, noted: list[Detail]) -> Ticket | str:
    """The ticket, or why the row is none."""
    subject, written, replied = (_cell(line, each) for each in ("subject", "message", "reply"))
    cells = (as_text(value) for heading, value in line.values.items() if _NAMES_SOMEONE.fullmatch(heading))
    people = [*filter(None, map(person_in, cells))]
    try:
        reply = body_of(replied, people)
        message = body_of(written, [*people, *reply.names])
    except InputError as error:
        raise line.error(str(error)) from None
    if is_automatic(message.text, subject):
        return "automatic"
    if not letters(text := _with_subject(message.text, subject)):
        return "empty"
    answer = "" if is_receipt(reply.text) or is_automatic(reply.text) else reply.text
    # A shop signs with its own name, and a last line may be no signature at all.
    signers = [each for each in (*message.names, *reply.names) if is_name(each, expected=True)]
    texts = anonymiser.texts([text, answer], [*people, *signers], noted)
    return Ticket((line.number,), texts[0][:LONGEST_TEXT], texts[1][:LONGEST_TEXT], group)


def _cell(line: Line, column: str) -> str:
    if isinstance(value := line.values.get(column), list | dict):
        raise line.error(f'"{column}" holds several values, and one text is needed.')
    text = as_text(value)[:_MOST_READ]
    return "" if letters(text) in _NOTHING or text in FAILED else text


def _with_subject(body: str, subject: str) -> str:
    """A chat has no subject line, so one is kept only where the body says too little without it."""
    topic = _FORWARDING.sub("", " ".join(subject.split()))
    if not body:
        return topic
    words = set(stems(topic))
    adds = len(words - set(stems(body))) > max(len(words) / 2, 1)
    return f"{topic}\n{body}" if adds and len(body.split()) < _SHORT and not _ANSWERING.match(subject) else body


def _groups(lines: list[Line]) -> list[str]:
    """By customer, or else by ticket, if that ties some rows together and leaves enough to split. Ids are not kept."""
    for column in ("customer", "ticket"):
        ids = [folded(as_text(line.values.get(column))) for line in lines]
        sizes = Counter(filter(None, ids))
        if 1 < max(sizes.values(), default=0) <= len(lines) / 5:
            numbers = {each: f"{column} {at}" for at, each in enumerate(sizes, start=1)}
            return [numbers.get(each, "") for each in ids]
    return [""] * len(lines)
