"""Conversations that were handed to a person."""

import json
import secrets
from datetime import UTC, datetime
from typing import Any

from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.run import Caller
from honed.memory.store import Store, overseen, owner
from honed.memory.tables import ESCALATIONS
from honed.signatures.conversing import Escalation


def escalate(assistant: str, caller: Caller, conversation: str | None, intent: str, summary: str) -> Escalation:
    """A conversation has at most one open escalation, which a later one brings up to date."""
    store, mine = Store.current(), owner(caller)
    made = Escalation(
        id=digest([mine, assistant, conversation])[:12] if conversation else secrets.token_hex(6),
        assistant=assistant,
        user=caller.user,
        tenant=caller.tenant,
        conversation=conversation,
        intent=intent,
        summary=summary,
        time=datetime.now(UTC),
    )
    row = {"id": made.id, **mine, "updated": made.time.timestamp()}
    with store.transaction(alone=True) as database:
        earlier = database.scalar(ESCALATIONS.select().with_only_columns(ESCALATIONS.c.detail).filter_by(id=made.id))
        if earlier:
            # Its place in the queue and its first reason must not be lost to "hello, is anyone there?".
            before = Escalation.model_validate_json(earlier)
            first = before.summary.partition("\nSince then:\n")[0]
            made = before.model_copy(
                update={"summary": summary if first in summary else f"{first}\nSince then:\n{summary}"}
            )
            if made == before:
                return before
        database.execute(ESCALATIONS.delete().filter_by(id=made.id))
        database.execute(ESCALATIONS.insert(), row | {"detail": json.dumps(made.model_dump(mode="json"))})
    return made


def escalations(*, user: str | None = None) -> list[Escalation]:
    """Those that are open, the oldest first.

    Inside `honed.caller(...)`, they are that caller's own, or with the role `approver` those of their tenant.
    """
    if not Store.exists():
        return []
    return [each for each in open_in(Store.current(), overseen()) if user in (None, each.user)]


def close_escalation(escalation_id: str) -> None:
    """Say that a person has taken it over."""
    with Store.current(create=False).transaction() as database:
        if not database.execute(ESCALATIONS.delete().filter_by(id=escalation_id.strip(), **overseen())).rowcount:
            raise InputError(f'There is no open escalation "{escalation_id}". See honed escalations.')


def open_in(store: Store, equal: dict[str, Any]) -> list[Escalation]:
    with store.transaction() as database:
        rows = database.execute(ESCALATIONS.select().filter_by(**equal))
        return sorted((Escalation.model_validate_json(row.detail) for row in rows), key=lambda each: each.time)
