"""What one ticket shows: an answer from a page, a call, a job for a person, or small talk."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from honed.core import progress, settings
from honed.evaluation.courtesies import informative
from honed.evaluation.replies import key_facts_in
from honed.experiments.tickets.deeds import Calls, Deed, deed_in
from honed.experiments.tickets.reading import Ticket
from honed.experiments.tickets.sources import Finding, Sources, Traced
from honed.programs.assisting.small_talk import PHRASES

MOST_FACTS = 20

_THANKS = re.compile(r"\b(?:thanks|thank you|thx|cheers|ta|appreciated?|grateful)\b", re.I)
_WANTS_MORE = re.compile(r"\?|\b(?:but|however|please|still|can you|could you|need|how)\b", re.I)
_LIVE = re.compile(r"\b(?:currently|right now|at the moment|this morning|today)\b", re.I)
_CHATTY, _BRIEF, _PLAINLY, _STOCK = 0.6, 12, 0.85, 5

Kind = Literal[
    "contradicted",
    "unsupported",
    "no reply",
    "partly supported",
    "action",
    "tool call",
    "handed over",
    "small talk",
    "supported",
]


@dataclass(frozen=True)
class Proposal:
    ticket: Ticket
    kind: Kind
    certainty: float
    """From 0 to 1. It orders the rows, and is no probability."""
    reason: str = ""
    said: Sequence[str] = ()
    """The reply's statements, whatever their standing."""
    facts: Sequence[str] = ()
    """Those of them that an answer may be scored against."""
    pages: Sequence[str] = ()
    quotes: Sequence[str] = ()
    about: str = ""
    """What the reply shows the message to be about: its page's title, or what was done."""
    deed: Deed | None = None
    call: dict[str, Any] = field(default_factory=dict)


def proposals_for(tickets: Sequence[Ticket], sources: Sources, calls: Calls | None) -> list[Proposal]:
    proposer, pool = _Proposer(sources, calls, (each.reply for each in tickets)), ThreadPoolExecutor(settings.cores())
    try:
        with progress.task("Checking replies", len(tickets)) as advance:
            begun = [pool.submit(copy_context().run, proposer.propose, each) for each in tickets]
            for each in begun:
                each.result()
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return [each.result() for each in begun]


class _Proposer:
    def __init__(self, sources: Sources, calls: Calls | None, replies: Iterable[str]) -> None:
        self._sources, self._calls = sources, calls
        self._phrases = sources.encoder.encode([*PHRASES])
        self._said = {each: tuple(key_facts_in(each)[:MOST_FACTS]) for each in replies}
        company = Counter(fact for facts in set(self._said.values()) if facts[1:] for fact in facts)
        self._stock = {fact for fact, count in company.items() if count >= _STOCK}
        """Lines that a team adds to replies of every kind."""

    def propose(self, ticket: Ticket) -> Proposal:
        traced = self._sources.trace(ticket.message, self._said[ticket.reply])
        deed = deed_in(traced.findings, ticket.message)
        own = [each for each in traced.findings if not self._is_filler(each, ticket.message)]
        traced = replace(traced, findings=own or traced.findings)
        found = _from_pages(ticket, traced, said := [each.fact for each in traced.findings])
        if not deed and found.certainty < _PLAINLY and self._is_small_talk(ticket, said):
            return Proposal(ticket, "small talk", 0.8)
        if deed and deed.kind == "looked up" and found.kind == "contradicted":
            deed = None
        elsewhere = deed or found.kind == "unsupported" or _LIVE.search(" ".join(said))
        if self._calls and elsewhere and (call := self._calls.propose(ticket.message, deed)):
            reason = f'The reply says "{deed.sentence if deed else said[0]}"'
            return Proposal(ticket, "tool call", 0.65 if deed else 0.4, reason, said, deed=deed, call=call)
        if deed and deed.kind == "handed over":
            return Proposal(ticket, "handed over", 0.7, f'The reply says "{deed.sentence}"', said, deed=deed)
        if deed and (deed.kind == "did" or found.kind == "unsupported"):
            return Proposal(
                ticket, "action", 0.6, f'No tool does this: "{deed.sentence}"', said, about=deed.sentence, deed=deed
            )
        return found

    def _is_filler(self, finding: Finding, message: str) -> bool:
        fact = finding.fact
        return finding.standing == "unsupported" and (fact in self._stock or not informative([fact], message))

    def _is_small_talk(self, ticket: Ticket, said: Sequence[str]) -> bool:
        if len(" ".join(said).split()) > _BRIEF:
            return False
        if ticket.reply and _THANKS.search(ticket.message) and not _WANTS_MORE.search(ticket.message):
            return True
        return float((self._phrases @ self._sources.encoder.encode([ticket.message])[0]).max()) >= _CHATTY


def _from_pages(ticket: Ticket, traced: Traced, said: Sequence[str]) -> Proposal:
    wrong, backed, loose = (
        [each for each in traced.findings if each.standing == standing]
        for standing in ("contradicted", "supported", "unsupported")
    )
    if not said:
        reason = "The reply has only courtesies." if ticket.reply else "Nobody replied."
        return Proposal(ticket, "no reply", 0.35, reason, pages=[*filter(None, [traced.page])])
    if wrong:
        reason = " ".join(f'The reply says "{each.fact}" {each.page} says "{each.quote}"' for each in wrong)
        return Proposal(
            ticket, "contradicted", 0.1, reason, said, pages=[traced.page], quotes=[wrong[0].quote], about=traced.title
        )
    if 2 * _words(backed) < _words(loose) or not backed:
        nearest = max(loose, key=lambda each: each.closeness)
        # The nearer it comes to a page, the likelier the flag is to be wrong.
        return Proposal(ticket, "unsupported", 0.3 - 0.15 * nearest.closeness, _unsaid(loose), said)
    sure = fmean(each.closeness for each in backed) * (0.75 + 0.25 * traced.lead)
    return Proposal(
        ticket,
        "partly supported" if loose else "supported",
        0.35 + 0.2 * sure if loose else 0.5 + 0.5 * sure,
        f"{_unsaid(loose)} That is left out of the answer." if loose else "",
        said,
        facts=[each.fact for each in backed],
        pages=[*dict.fromkeys(each.page for each in backed)],
        quotes=[*dict.fromkeys(each.quote for each in backed)],
        about=traced.title,
    )


def _words(findings: Sequence[Finding]) -> int:
    return sum(len(each.fact.split()) for each in findings)


def _unsaid(findings: Sequence[Finding]) -> str:
    return f'No page says "{" ".join(each.fact for each in findings)}"'
