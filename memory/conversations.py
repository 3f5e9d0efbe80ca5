"""Conversations: every message is kept, and a turn reads only the latest few and a small state."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from honed.core.files import digest
from honed.core.run import Caller
from honed.memory.state import Conversation, State
from honed.memory.store import Store, owner
from honed.memory.tables import CONVERSATIONS, MESSAGES
from honed.signatures.actions import Turn
from honed.tools.database import StoreError

MOST_LOADED = 100
"""Messages that no summary covers yet."""


class Kept:
    """One user's conversation with one assistant. The same id names another for any other user."""

    def __init__(self, assistant: str, caller: Caller, name: str) -> None:
        self._store, self._owner = Store.current(), owner(caller)
        self._id = digest([self._owner, assistant, name])
        self._about = {"assistant": assistant, "id": name}
        self._row = CONVERSATIONS.select().filter_by(id=self._id)

    def load(self) -> Conversation:
        self._store.tidy()
        with self._store.transaction() as database:
            if (row := database.execute(self._row).first()) is None:
                return Conversation()
            state = State.model_validate(json.loads(row.detail)["state"])
            first = max(state.summarised, row.length - MOST_LOADED)
            latest = MESSAGES.select().where(MESSAGES.c.conversation == self._id, MESSAGES.c.place >= first)
            found = database.execute(latest.where(MESSAGES.c.place < row.length).order_by(MESSAGES.c.place))
            turns = [Turn.model_validate_json(each.detail) for each in found]
        return Conversation(state.model_copy(update={"summarised": first}), turns)

    def before(self, moment: float, most: int) -> list[Turn]:
        """The last messages that it had by then."""
        earlier = MESSAGES.select().where(MESSAGES.c.conversation == self._id, MESSAGES.c.time < moment)
        with self._store.transaction() as database:
            found = database.execute(earlier.order_by(MESSAGES.c.place.desc()).limit(most))
            return [Turn.model_validate_json(each.detail) for each in found][::-1]

    def append(self, turns: Sequence[Turn], change: Callable[[State], State]) -> None:
        """`change` is given the state as it is now, so that two turns at once lose nothing of each other."""
        if not self._extend(turns, change):
            new = {"id": self._id, **self._owner, "updated": time.time(), "length": 0, "detail": self._detail(State())}
            # Another turn may have begun it meanwhile.
            with suppress(StoreError), self._store.transaction() as database:
                database.execute(CONVERSATIONS.insert(), new)
            if not self._extend(turns, change):
                raise StoreError(f"The memory at {self._store.place} did not take the conversation.")

    def _extend(self, turns: Sequence[Turn], change: Callable[[State], State]) -> bool:
        now, mine = time.time(), CONVERSATIONS.update().filter_by(id=self._id)
        with self._store.transaction() as database:
            # Writing first takes the row's lock.
            if not database.execute(mine.values(length=CONVERSATIONS.c.length + len(turns), updated=now)).rowcount:
                return False
            row = database.execute(self._row).one()
            database.execute(
                mine, {"detail": self._detail(change(State.model_validate(json.loads(row.detail)["state"])))}
            )
            messages = [
                {"conversation": self._id, "place": at, "time": now, "detail": json.dumps(each.model_dump())}
                for at, each in enumerate(turns, start=row.length - len(turns))
            ]
            if messages:
                database.execute(MESSAGES.insert(), messages)
        return True

    def _detail(self, state: State) -> str:
        return json.dumps({**self._about, "state": state.model_dump()})


def conversations_of(store: Store, caller: Caller) -> list[dict[str, Any]]:
    """All of a user's conversations, whole, the oldest first."""
    found = []
    with store.transaction() as database:
        for row in database.execute(CONVERSATIONS.select().filter_by(**owner(caller)).order_by("updated")).all():
            about = json.loads(row.detail)
            messages = [
                json.loads(each.detail) | {"time": datetime.fromtimestamp(each.time, UTC)}
                for each in database.execute(MESSAGES.select().filter_by(conversation=row.id).order_by("place"))
            ]
            state = about.pop("state")
            found.append(about | {"slots": state["slots"], "summary": state["summary"], "messages": messages})
    return found
