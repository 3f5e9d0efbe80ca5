"""Long-term facts about one user: kept, superseded, recalled and expired."""

import json
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from honed.core.files import digest
from honed.core.run import Caller
from honed.memory.slots import key
from honed.memory.store import Store, owner
from honed.memory.tables import FACTS
from honed.memory.words import content
from honed.models.embedded.encoders import Encoder
from honed.retrieval.terms import stems
from honed.signatures.conversing import Fact, Statement

MOST_FACTS = 500
"""For one user and assistant, the superseded ones included. Those go first, and then the least important and oldest."""
IMPORTANCE = {"note": 1.0, "profile": 0.7, "preference": 0.5}
HALF_LIFE_DAYS = 90

_RELEVANT = 0.25
_RIVALS = 0.45
"""The cosine from which two values of "uses" or "prefers" are taken for alternatives, as a Mac and a PC are."""
_SEVERAL = frozenset({"likes", "dislikes", "allergy", "note", "language"})
_ALTERNATIVES = frozenset({"uses", "prefers"})


class Facts:
    def __init__(self, assistant: str, caller: Caller, encoder: Encoder) -> None:
        self._store, self._assistant, self._encoder = Store.current(), assistant, encoder
        self._mine = owner(caller) | {"assistant": digest(assistant)}

    def current(self) -> list[Fact]:
        return [fact for fact, _ in self._held()]

    def recall(self, text: str, most: int) -> list[Fact]:
        """The facts that bear on a message, by relevance, then importance, confidence and recency."""
        if not (held := self._held()):
            return []
        asked, vector, now = set(content(text)), self._encoder.encode([text])[0], datetime.now(UTC)

        def merit(fact: Fact, own: np.ndarray) -> float:
            relevance = float(own @ vector) + 0.3 * bool(asked.intersection(stems(str(fact))))
            recency = 0.5 ** ((now - fact.time) / timedelta(HALF_LIFE_DAYS))
            # A name or a standing instruction bears on any message.
            always = fact.kind == "note" or fact.subject in ("name", "prefers", "language")
            weight = 0.3 * fact.importance * fact.confidence + 0.2 * recency
            return max(relevance, 0) + weight if always or relevance >= _RELEVANT else 0

        ranked = sorted(((merit(*each), each[0]) for each in held), key=lambda each: -each[0])
        return [fact for worth, fact in ranked[:most] if worth > 0]

    def learn(
        self,
        said: Statement,
        *,
        source: str,
        conversation: str | None = None,
        confidence: float = 1.0,
        importance: float | None = None,
        days: float | None = None,
    ) -> Fact:
        """Keep a fact, in the place of any that it contradicts or repeats."""
        now = datetime.now(UTC)
        fact = Fact(
            **dict(said),
            id=secrets.token_hex(6),
            assistant=self._assistant,
            source=source,
            conversation=conversation,
            time=now,
            confidence=confidence,
            importance=IMPORTANCE[said.kind] if importance is None else importance,
            expires=None if days is None else now + timedelta(days),
        )
        vector = self._encoder.encode([str(fact)])[0]
        row = {
            "id": fact.id,
            **self._mine,
            "updated": now.timestamp(),
            "expires": fact.expires and fact.expires.timestamp(),
            "detail": json.dumps(fact.model_dump(mode="json")),
            "encoder": self._encoder.revision,
            "vector": vector.astype("<f4").tobytes(),
        }
        # Of two facts at once, the later has to see the earlier.
        with self._store.transaction(alone=True) as database:
            database.execute(FACTS.insert(), row)
            rows = database.execute(FACTS.select().filter_by(**self._mine).where(FACTS.c.id != fact.id))
            others = [Fact.model_validate_json(each.detail) for each in rows]
            for old in (each for each in others if not each.superseded_by and self._replaces(fact, each)):
                detail = json.dumps(old.model_dump(mode="json") | {"superseded_by": fact.id})
                database.execute(FACTS.update().filter_by(id=old.id), {"detail": detail})
            others.sort(key=lambda each: (each.holds and not each.superseded_by, each.importance, each.time))
            if spare := others[: max(len(others) + 1 - MOST_FACTS, 0)]:
                database.execute(FACTS.delete().where(FACTS.c.id.in_([each.id for each in spare])))
        return fact

    def erase(self, said: Statement) -> None:
        """Delete the facts that say this, with no trace."""
        with self._store.transaction() as database:
            rows = database.execute(FACTS.select().filter_by(**self._mine)).all()
        going = [row.id for row in rows if self._replaces(said, Fact.model_validate_json(row.detail))]
        self._store.delete(FACTS, FACTS.c.id.in_(going))

    def _replaces(self, new: Statement, old: Fact) -> bool:
        same_value = set(stems(new.value)) == set(stems(old.value))
        if {new.subject, old.subject} == {"likes", "dislikes"}:
            return same_value
        if key(new.subject) != key(old.subject):
            return False
        if same_value or not new.holds or new.subject in _SEVERAL:
            return same_value
        if new.subject in _ALTERNATIVES:
            first, second = self._encoder.encode([new.value, old.value])
            return bool(first @ second >= _RIVALS)
        return True

    def _held(self) -> list[tuple[Fact, np.ndarray]]:
        with self._store.transaction() as database:
            rows = database.execute(FACTS.select().filter_by(**self._mine).order_by(FACTS.c.updated)).all()
        if len(lasting := [row for row in rows if (row.expires or np.inf) >= time.time()]) < len(rows):
            self._store.drop_expired()
        found = ((Fact.model_validate_json(row.detail), row) for row in lasting)
        return [
            (
                fact,
                np.frombuffer(row.vector, "<f4")
                if row.encoder == self._encoder.revision
                else self._encoder.encode([str(fact)])[0],
            )
            for fact, row in found
            if fact.holds and not fact.superseded_by
        ]


def facts_of(store: Store, caller: Caller) -> Sequence[Fact]:
    """All that is kept about a user by any assistant, the superseded included, the oldest first."""
    store.drop_expired()
    with store.transaction() as database:
        rows = database.execute(FACTS.select().filter_by(**owner(caller)).order_by(FACTS.c.updated))
        return [Fact.model_validate_json(row.detail) for row in rows]
