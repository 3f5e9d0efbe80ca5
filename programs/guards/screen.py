"""The guards of one assistant, and what is done about their findings."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import dspy

from honed.core.errors import InputError
from honed.core.protocols import Finding, Guard, Place
from honed.core.run import Event, current_run
from honed.data.personal import find, find_in_field, mark, replaced, rewritten_json
from honed.programs.guards.leak import Leak
from honed.programs.guards.nuisance import Abuse, Junk, Size, Words
from honed.programs.guards.planted import QUOTED, Planted
from honed.programs.guards.privacy import PersonalData, hashed
from honed.programs.guards.settings import NAMES, GuardSettings
from honed.programs.guards.unsupported import Unsupported

REMOVED = "[removed]"

_DEFAULTS = GuardSettings()


@dataclass(frozen=True)
class Screened:
    text: str
    """What may go on. If it was blocked, the reply to show in its place."""
    blocked: str | None = None
    """The guard that stopped it."""
    hits: tuple[str, ...] = ()
    """Every guard that fired."""


class Guards(dspy.Module):
    """A finding blocks a message or an answer, and is cut out of material. Personal data follows its own setting."""

    def __init__(self, settings: GuardSettings = _DEFAULTS, extra: Iterable[Guard] = ()) -> None:
        self.settings = settings
        chosen: list[tuple[object, Guard]] = [
            (settings.size, Size(settings.max_characters)),
            (settings.junk, Junk()),
            (settings.abuse, Abuse()),
            (
                settings.blocked_words or settings.blocked_patterns,
                Words(settings.blocked_words, settings.blocked_patterns),
            ),
            (settings.planted, Planted()),
            (settings.leak, Leak()),
            (kinds := settings.kinds("redact", "hash", "block"), PersonalData(kinds, settings.kinds("block"))),
            (settings.unsupported, Unsupported()),
        ]
        self.guards = [*(guard for wanted, guard in chosen if wanted), *map(_own, extra)]

    def forward(self, text: str, place: Place = "incoming", **about: Any) -> dspy.Prediction:
        """Every guard's findings, with nothing done about them."""
        findings: list[Finding] = []
        for guard in (each for each in self.guards if place in each.places):
            findings += guard(text=text, place=place, **about).findings
            # Nothing more is spent on a message that is too long to be read.
            if findings and findings[0].guard == Size.name and Size.name not in self.settings.watch:
                break
        return dspy.Prediction(findings=findings)

    def incoming(self, text: str) -> Screened:
        """A user's message. Kinds that are to be redacted stay in it: the gateway hides them."""
        return self._screened(text, "incoming", [each for each in self(text).findings if not self._left(each)])

    def outgoing(
        self,
        answer: str,
        *,
        prompts: Sequence[str] = (),
        evidence: Sequence[str] | None = None,
        said: str = "",
        reckons: bool = False,
    ) -> Screened:
        """An answer, or as much of it as has been written. With no `evidence`, its claims are not checked.

        With `reckons`, it may have numbers that the evidence lacks, such as a count or a sum.
        """
        found = self(answer, "outgoing", prompts=prompts, evidence=evidence, said=said).findings
        allowed = (Unsupported.name, "number") if reckons else None
        return self._screened(answer, "outgoing", [each for each in found if (each.guard, each.kind) != allowed])

    def material(self, text: str) -> str:
        """Retrieved text or a tool's result, as a model may read it. JSON stays JSON."""
        findings: list[Finding] = []
        hidden = {(PersonalData.name, kind) for kind in self.settings.hidden}

        @cache
        def cleaned(piece: str, key: str = "") -> str:
            found = self(piece, "material").findings
            if key:
                found = [each for each in found if each.guard != PersonalData.name]
                spans = find_in_field(piece, key, self.settings.kinds("hash", "block"))
                found += [Finding(PersonalData.name, kind, start, end) for start, end, kind in spans]
            # A password that a tool or a page gives is meant for the user. The gateway hides it from a model.
            findings.extend(found := [f for f in found if (f.guard, f.kind) not in hidden])
            return replaced(piece, self._changes(piece, "material", found))

        try:
            data = json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else None
            clean = rewritten_json(data, cleaned)
        except (ValueError, RecursionError):
            data = None
        result = cleaned(text) if data is None else text if clean == data else json.dumps(clean, ensure_ascii=False)
        self._report("material", findings, None)
        return result

    def planted(self, text: str) -> bool:
        """Whether a retrieved sentence is to be dropped."""
        guards = (each for each in self.guards if "material" in each.places and each.name != PersonalData.name)
        findings = [each for guard in guards for each in guard(text=text, place="material").findings]
        self._report("material", findings, None)
        return any(each.guard not in self.settings.watch for each in findings)

    def stored(self, text: str, kinds: Collection[str] = ("secret", "card")) -> str:
        """The text as it may be kept on disk: with no secret, and only the last four digits of a card."""
        changes = []
        for start, end, kind in find(text, {*kinds} - self.settings.kinds("off")):
            last = "".join(filter(str.isdecimal, text[start:end]))[-4:]
            changes.append((start, end, f"[CARD ending {last}]" if kind == "card" else mark(kind)))
        return replaced(text, changes)

    def _screened(self, text: str, place: Place, findings: Sequence[Finding]) -> Screened:
        blocked = next((each.guard for each in findings if self._blocks(each, place)), None)
        hits = self._report(place, findings, blocked)
        if blocked is None:
            return Screened(replaced(text, self._changes(text, place, findings)), None, hits)
        replies = dict(self.settings.replies)
        # The usual reply to abuse blames the user.
        named = "other" if place == "outgoing" and blocked == Abuse.name else blocked
        return Screened(replies.get(named, replies["other"]), blocked, hits)

    def _left(self, finding: Finding) -> bool:
        return finding.guard == PersonalData.name and finding.kind in self.settings.redacted

    def _blocks(self, finding: Finding, place: Place) -> bool:
        if finding.guard in self.settings.watch or (finding.guard, finding.kind) == (Planted.name, QUOTED):
            return False
        return finding.guard != PersonalData.name or (
            place == "incoming" and finding.kind in self.settings.kinds("block")
        )

    def _changes(self, text: str, place: Place, findings: Sequence[Finding]) -> Iterator[tuple[int, int, str]]:
        for guard, kind, start, end in (each for each in findings if each.guard not in self.settings.watch):
            if guard != PersonalData.name:
                yield start, end, REMOVED
            elif place != "outgoing" and self.settings.personal_data[kind] == "hash":
                yield start, end, hashed(text[start:end], kind)
            else:
                yield start, end, mark(kind)

    def _report(self, place: Place, findings: Sequence[Finding], blocked: str | None) -> tuple[str, ...]:
        """Tell the run which guards fired, without any of the text."""
        hits = tuple(dict.fromkeys(each.guard for each in findings))
        for name in hits:
            outcome = {
                "kinds": sorted({each.kind for each in findings if each.guard == name}),
                "blocked": name == blocked,
            }
            current_run().emit(Event("guard", name, time.time(), 0.0, {"place": place}, outcome))
        return hits


def _own(guard: Guard) -> Guard:
    if isinstance(guard, type) or not isinstance(guard, Guard):
        raise InputError(
            f"{guard!r} is not a guard. It has to be an instance with a name and places, that can be called."
        )
    if guard.name in NAMES:
        raise InputError(f'"{guard.name}" is the name of a built-in guard. Give yours another.')
    return guard
