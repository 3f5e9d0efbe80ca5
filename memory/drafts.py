"""Replies that wait for a person. What the person sends is kept as a label."""

import json
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from honed.core.errors import InputError
from honed.core.run import Caller, current_run
from honed.data.personal import masked
from honed.memory.conversations import Kept
from honed.memory.state import State
from honed.memory.store import Store, overseen, owner
from honed.memory.tables import DRAFTS
from honed.signatures.actions import Turn
from honed.signatures.conversing import Draft
from honed.tools.policy import APPROVER

LABEL_COLUMNS = ("text", "label", "answer", "gold_ids", "history", "user", "roles", "tenant", "edited")


def hold(assistant: str, **about: Any) -> Draft:
    caller = current_run().caller
    who: dict[str, Any] = {"user": caller.user, "roles": sorted(caller.roles), "tenant": caller.tenant}
    draft = Draft(id=secrets.token_hex(6), assistant=assistant, time=datetime.now(UTC), **who, **about)
    row = {"id": draft.id, **owner(caller), "updated": draft.time.timestamp(), "waiting": True}
    with Store.current().transaction() as database:
        database.execute(DRAFTS.insert(), row | {"detail": json.dumps(draft.model_dump(mode="json"))})
    return draft


def drafts(*, sent: bool = False) -> list[Draft]:
    """Those that wait, or those that were sent, the oldest first. Inside `honed.caller(...)` it takes `approver`."""
    equal = _reviewable()
    return drafts_in(Store.current(), equal | {"waiting": not sent}) if Store.exists() else []


def send_draft(draft_id: str, reply: str | None = None, *, label: str | None = None) -> Draft:
    """Put the draft, or `reply` in its place, into the conversation. `label` corrects the router's."""
    if reply is not None and not reply.strip():
        raise InputError("The reply is empty. To send nothing, discard the draft.")
    store, draft = _waiting(draft_id)
    text = draft.answer if reply is None else reply.strip()
    sent = draft.model_copy(update={"sent": masked(text, ("secret", "card")), "label": label})
    with store.transaction() as database:
        changes = {"waiting": False, "detail": json.dumps(sent.model_dump(mode="json"))}
        if not database.execute(DRAFTS.update().filter_by(id=draft.id, waiting=True), changes).rowcount:
            raise InputError(f"The draft {draft.id} has just been dealt with by someone else.")

    def change(state: State) -> State:
        # An edited reply may no longer show the write, and a later message may be about something else.
        asks = text == draft.answer and state.draft == draft.id
        return state.model_copy(update={"confirming": draft.confirming if asks else ()})

    if draft.conversation:
        kept = Kept(draft.assistant, Caller(draft.user, tenant=draft.tenant), draft.conversation)
        kept.append([Turn(role="assistant", content=sent.sent or "")], change)
    return sent.model_copy(update={"sent": text})


def discard_draft(draft_id: str) -> None:
    """Send nothing, and keep no label."""
    store, draft = _waiting(draft_id)
    store.delete(DRAFTS, id=draft.id, waiting=True)


def labels_from(sent: Sequence[Draft]) -> list[dict[str, Any]]:
    """Rows for a compile. Only a reply from the documents is a reference, since any other was about one customer."""
    rows = []
    for each in sent:
        edited, label = each.sent != each.answer, each.label or each.intent
        row: dict[str, Any] = {"text": each.message, "label": label, "history": each.history or None, "edited": edited}
        if each.route in ("rag", "decline") and (edited or each.citations):
            cited = [] if edited else list(dict.fromkeys(quote.doc_id for quote in each.citations))
            # A person has answered what was turned down, so the router's label was wrong.
            row |= {
                "answer": each.sent,
                "gold_ids": cited or None,
                "label": each.label or (each.route == "rag" and label),
            }
        who = {"user": each.user, "roles": list(each.roles) or None, "tenant": each.tenant}
        if each.route not in ("memory", "failed") or each.label:
            rows.append({name: value for name, value in (row | who).items() if value or name == "edited"})
    return rows


def drafts_in(store: Store, equal: dict[str, Any]) -> list[Draft]:
    with store.transaction() as database:
        rows = database.execute(DRAFTS.select().filter_by(**equal).order_by(DRAFTS.c.updated))
        return [Draft.model_validate_json(row.detail) for row in rows]


def _waiting(draft_id: str) -> tuple[Store, Draft]:
    equal, store = _reviewable(), Store.current(create=False)
    if not (found := drafts_in(store, equal | {"id": draft_id.strip().lower(), "waiting": True})):
        raise InputError(f'No draft "{draft_id}" is waiting. See honed drafts.')
    return store, found[0]


def _reviewable() -> dict[str, Any]:
    """A draft is not for the eyes of the user that it is written to."""
    if (viewer := current_run().caller) != Caller() and APPROVER not in viewer.roles:
        raise InputError(f'Only someone with the role "{APPROVER}" may see or send drafts.')
    return overseen()
