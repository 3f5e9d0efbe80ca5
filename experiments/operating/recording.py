"""Writing a server's turns to the store, and taking feedback on them."""

import random
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from honed.core.errors import HonedError
from honed.core.run import Caller
from honed.core.validation import Settings
from honed.data.personal import masked_json
from honed.evaluation.records import saw_private
from honed.experiments.operating.backlog import Backlog
from honed.experiments.operating.counting import Twins, abstained, count
from honed.experiments.operating.keeping import hidden_kinds, kept_text
from honed.experiments.operating.settings import ReviewSettings
from honed.experiments.operating.turns import Served
from honed.memory.store import owner
from honed.memory.turns import KeptTurn, Line, Reason, Turns
from honed.programs.guards.screen import Guards

MOST_UNWRITTEN = 4000
_TIDY_EVERY = 60.0


@dataclass(frozen=True)
class Manner:
    """What has to be known of a version to keep its turns."""

    guards: Guards | None = None
    """An assistant's."""
    own: bool = False
    """It is a user's module, whose outputs may have any names."""
    keeps_secrets: Callable[[], bool] = lambda: False
    """Whether it may tell one caller what another must not learn."""


class Feedback(Settings):
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    """The turn's, as its answer gave it."""
    rating: Literal["up", "down"]
    comment: str | None = Field(default=None, max_length=10_000)
    correction: str | None = Field(default=None, max_length=10_000)
    """What the answer should have been."""


class Recorder:
    """Every turn is kept with its masked text, so that feedback finds it later, and at any replica."""

    def __init__(self, name: str, settings: ReviewSettings, manner: Callable[[str], Manner], shadowed: bool) -> None:
        self._name, self._settings, self._manner = name, settings, manner
        self._writer, self._twins = secrets.token_hex(8), Twins() if shadowed else None
        self._next_tidy, self._reported = 0.0, 0
        self.backlog = Backlog("turns", MOST_UNWRITTEN, self._write)

    def rate(self, feedback: Feedback, whose: Caller | None) -> KeptTurn | None:
        """None if that caller has no such turn here. With no caller, it may be anybody's."""
        self.backlog.flush()
        store = Turns.current()
        if not (found := store.find(self._name, id=feedback.id, **owner(whose) if whose else {})):
            return None
        turn, words = found[0], [feedback.comment or "", feedback.correction or ""]
        words = masked_json(words, self._kinds(turn.version)) if self._settings.text != "none" else ["", ""]
        # Whoever accepted or dismissed the answer did not know that it was wrong.
        reopens = turn.rating != "down" and not (turn.label and turn.label.how != "accepted")
        if feedback.rating == "down" and (reopens or turn.state == ""):
            turn.state, turn.reason, turn.label = "waiting", "down", None
        elif feedback.rating == "up" and (turn.state, turn.reason) == ("waiting", "down"):
            turn.state, turn.reason = "", ""
        earlier = [turn.comment, turn.correction] if turn.rating == feedback.rating else ["", ""]
        turn.rating, turn.comment, turn.correction = feedback.rating, words[0] or earlier[0], words[1] or earlier[1]
        store.change([turn])
        return turn

    def _write(self, batch: list[Served]) -> None:
        counts, kept = defaultdict[Line, Counter[str]](Counter), []
        for turn in batch:
            manner = self._manner(turn.version)
            count(turn, counts[Line(turn.version, turn.arm, turn.caller.tenant)])
            if pair := self._twins and self._twins.compared(turn, own=manner.own):
                counts[Line(pair[0], "shadow", turn.caller.tenant)].update(compared=1, agreed=pair[1])
            if turn.arm != "shadow":
                kept.append((_owner(turn.caller), self._kept(turn, manner)))
        if lost := (dropped := self.backlog.dropped) - self._reported:
            counts[Line("", "", None)]["dropped"] = lost
        store = Turns.current()
        # First, so that a full disk can free itself.
        if time.monotonic() >= self._next_tidy:
            self._next_tidy = time.monotonic() + _TIDY_EVERY
            store.tidy(self._name, self._settings.keep_days, self._settings.most_turns)
        store.add(self._name, kept, counts, self._writer)
        self._reported = dropped

    def _kept(self, turn: Served, manner: Manner) -> KeptTurn:
        text: dict[str, Any] = {}
        try:
            if self._settings.text != "none":
                text = kept_text(turn, manner.guards, self._kinds(turn.version), own=manner.own)
        except (HonedError, RecursionError):
            # One turn that cannot be read must not cost the others in its batch.
            text = {}
        caller, reason = turn.caller, self._reason(turn) if text.get("inputs") else ""
        who = {"user": caller.user, "roles": sorted(caller.roles), "tenant": caller.tenant}
        return KeptTurn(
            id=turn.id,
            time=turn.started,
            version=turn.version,
            arm=turn.arm,
            state="waiting" if reason else "",
            reason=reason,
            caller={key: value for key, value in who.items() if value},
            private=saw_private(turn.events),
            **text,
        )

    def _reason(self, turn: Served) -> Reason:
        if turn.ending != "ok":
            return "error" if turn.ending == "error" else ""
        return "abstained" if abstained(turn.outputs) else "sample" if random.random() < self._settings.sample else ""

    def _kinds(self, version: str) -> Collection[str]:
        return hidden_kinds(self._manner(version).guards, plain=self._settings.text == "plain")


_owner = lru_cache(maxsize=1024)(owner)
