"""The versions that are being served, and which of them takes a turn."""

import random
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from honed.app.serving.following import WITHDRAWN_TAG, Reference
from honed.app.serving.settings import ServeSettings
from honed.app.serving.versions import Version
from honed.app.serving.vitals import Vitals
from honed.core.errors import Halt, HonedError, InputError, describe
from honed.core.files import digest
from honed.core.progress import log
from honed.core.run import Caller
from honed.experiments.operating.turns import RETAKEN, Arm, Served
from honed.tools.secrets import scrubbed

RETRY_SECONDS = 60.0
"""Before a version that failed to load is tried again."""

Announce = Callable[[str, str, dict[str, Any]], None]
"""Takes an event's type, an id that is the same whenever the same thing is reported, and its data."""


@dataclass(frozen=True)
class Member:
    version: Version
    vitals: Vitals


class Fleet:
    """A turn holds on to its version, so swapping one for another is a single assignment."""

    def __init__(self, ref: str, settings: ServeSettings, trust: bool) -> None:
        self._settings, self._shares, self._main = settings, settings.candidate, Reference(ref, trust)
        self._trial: Reference | None = None
        if self._shares.shadow or self._shares.canary:
            if not (self._shares.ref or self._main.name):
                raise InputError("A folder has no candidate. Name one with --candidate REF.")
            self._trial = Reference(self._shares.ref or f"{self._main.name}@candidate", trust)
        self.champion = self._member(self._main.first())
        self.candidate: Member | None = None
        self.name = self.champion.version.bundle.manifest.name
        self.announce: Announce = lambda kind, identity, data: None
        self.troubles: dict[str, str] = {}
        """By subject, what an operator should know now."""
        self._withdrawn: set[str] = set()
        self._unrecorded: list[tuple[Version, str]] = []
        self._failed: dict[str, float] = {}
        self._running: dict[str, Member] = {}
        """By the turn's id."""
        self._lock, self._over = threading.Lock(), threading.Event()
        if self._trial and not self._trial.moves and not self._was_withdrawn(self._trial.entry(required=True)):
            self._try_out(self._trial.first())
        self._main.remember(self.champion.version)

    def route(self, caller: Caller, conversation: Any) -> tuple[Version, Arm, Version | None]:
        """Who answers, as which arm, and who shadows them. A user or a conversation stays with one arm."""
        if (candidate := self.candidate) is None:
            return self.champion.version, "champion", None
        who = caller.user or (conversation if isinstance(conversation, str) else None)
        lot = int(digest([who, caller.tenant, candidate.version.ref])[:8], 16) / 16**8 if who else random.random()
        if lot < self._shares.canary:
            return candidate.version, "canary", None
        return self.champion.version, "champion", candidate.version if random.random() < self._shares.shadow else None

    def loaded(self, bundle_id: str | None) -> Version | None:
        members = (each.version for each in (self.champion, self.candidate) if each)
        return next((each for each in members if each.bundle.manifest.id == bundle_id), None)

    def begin(self, turn_id: str, version: Version, arm: Arm) -> None:
        if (member := self.champion if arm == "champion" else self.candidate) and member.version is version:
            self._running[turn_id] = member

    def note(self, turn: Served) -> None:
        if member := self._running.pop(turn.id.removesuffix(RETAKEN), None):
            member.vitals.note(turn)
            self._judge(member)

    def overdue(self, turn_id: str) -> None:
        """It counts as failed now, since a turn that hangs may never be noted."""
        if member := self._running.pop(turn_id, None):
            member.vitals.add(self._settings.limits.seconds, failed=True)
            self._judge(member)

    def start(self) -> None:
        """Two threads, since a registry that hangs must not hold up an alert."""
        if self._trial:
            self.follow()
        for look in (self.follow, self.check):
            threading.Thread(target=self._repeat, args=(look,), name=f"honed-{look.__name__}", daemon=True).start()

    def stop(self) -> None:
        self._over.set()

    def follow(self) -> None:
        """Take up whatever the aliases now name."""
        try:
            if self._main.moves and (new := self._newer(self._main, self._main.entry(), self.champion)):
                self._promote(new)
            if self._trial:
                self._follow_trial(self._trial)
        except HonedError as error:
            self._trouble("registry", f"{error} Still serving {self.champion.version.ref}.")
        else:
            self.troubles.pop("registry", None)

    def check(self) -> None:
        """Report the champion once when it passes a limit, and once when it is within it again."""
        champion = self.champion
        ref, found = champion.version.ref, champion.vitals.breaches()
        for kind in ("errors", "latency"):
            data = {"version": ref, "limit": kind}
            if kind in found and kind not in self.troubles:
                self._trouble(kind, f"{ref} is past a limit: {found[kind]}.")
                self.announce("limit.breached", secrets.token_hex(12), data | {"reason": found[kind]})
            elif kind not in found and self.troubles.pop(kind, ""):
                self.announce("limit.recovered", secrets.token_hex(12), data)

    def _repeat(self, look: Callable[[], None]) -> None:
        while not self._over.wait(self._settings.follow_seconds):
            try:
                look()
            except Exception as error:
                self._trouble("registry", f"Following {self._main.ref} failed: {describe(error)}")

    def _follow_trial(self, trial: Reference) -> None:
        while self._unrecorded:
            trial.withdraw(*self._unrecorded[0])
            del self._unrecorded[0]
        if not trial.moves:
            if self.candidate and self._was_withdrawn(trial.entry()):
                self.candidate = None
            return
        entry = trial.entry()
        ref = entry and f"{entry.name}/{entry.version}"
        # After a rollback the alias still names the version that was left, which is not to come back as a canary.
        crowned = entry and any(tag.startswith("honed.champion.") for tag in entry.tags)
        if not entry or self._was_withdrawn(entry) or crowned or ref in (*self._withdrawn, self.champion.version.ref):
            self.candidate = None
        elif new := self._newer(trial, entry, self.candidate):
            self._try_out(new)

    def _was_withdrawn(self, entry: Any) -> bool:
        """By any replica, or before a restart."""
        if withdrawn := bool(entry and WITHDRAWN_TAG in entry.tags):
            ref, reason = f"{entry.name}/{entry.version}", entry.tags[WITHDRAWN_TAG]
            self._trouble("candidate", f"{ref} was withdrawn: {reason}. It gets no traffic.")
        return withdrawn

    def _newer(self, reference: Reference, entry: Any, present: Member | None) -> Version | None:
        ref, subject = entry and f"{entry.name}/{entry.version}", f"loading {reference.ref}"
        if not entry or (present and ref == present.version.ref):
            self.troubles.pop(subject, None)
            return None
        if (ready := self.candidate) and ready.version.ref == ref:
            return ready.version
        if time.monotonic() < self._failed.get(ref, 0):
            return None
        try:
            version = reference.load(entry)
        except (Exception, Halt, SystemExit) as error:
            self._failed[ref], cause = time.monotonic() + RETRY_SECONDS, scrubbed(describe(error))
            self._trouble(subject, f"{ref} failed to load, so {self.champion.version.ref} is still served. {cause}")
            self.announce("version.failed", digest(["failed", ref]), {"version": ref, "reason": cause})
            return None
        self.troubles.pop(subject, None)
        return version

    def _promote(self, version: Version) -> None:
        before = self.champion.version.ref
        with self._lock:
            self.champion = self._member(version)
            if self.candidate and self.candidate.version.ref == version.ref:
                self.candidate = None
        self._main.remember(version)
        log.info("Now serving %s, in place of %s.", version.ref, before)
        self.announce("version.changed", secrets.token_hex(12), {"version": version.ref, "previous": before})

    def _try_out(self, version: Version) -> None:
        if self._shares.canary and (name := version.bundle.manifest.name) != self.name:
            # Conversations and approvals are kept by name, so its users would lose theirs.
            raise InputError(f"A canary has to be a version of {self.name}, and {version.ref} is one of {name}.")
        self.candidate = self._member(version)
        self.troubles.pop("candidate", None)
        shares = (
            f"{100 * share:g}% as a {arm}" for arm in ("canary", "shadow") if (share := getattr(self._shares, arm))
        )
        log.info("Trying %s on %s.", version.ref, " and ".join(shares))

    def _judge(self, member: Member) -> None:
        if member is not self.candidate or not (found := member.vitals.breaches(self.champion.vitals)):
            return
        ref, reason = member.version.ref, " and ".join(found.values())
        with self._lock:
            if self.candidate is not member:
                return
            self._withdrawn.add(ref)
            self.candidate = None
        self._unrecorded.append((member.version, reason))
        self._trouble("candidate", f"{ref} was withdrawn: {reason}. It gets no traffic.")
        self.announce("candidate.withdrawn", digest(["withdrawn", ref]), {"version": ref, "reason": reason})

    def _trouble(self, subject: str, message: str) -> None:
        if self.troubles.get(subject) != message:
            log.warning("%s", message)
        self.troubles[subject] = message

    def _member(self, version: Version) -> Member:
        return Member(version, Vitals(self._settings.alerts))
