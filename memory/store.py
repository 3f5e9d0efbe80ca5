"""Where conversations, facts and escalations are kept, each under its owner."""

import time
from typing import Any

import sqlalchemy as sql

from honed.core.files import digest
from honed.core.run import Caller, current_run
from honed.memory.tables import CONVERSATIONS, DRAFTS, ESCALATIONS, FACTS, FORMAT, MESSAGES, SETTINGS
from honed.tools.database import Database
from honed.tools.policy import APPROVER


def owner(caller: Caller) -> dict[str, Any]:
    """The values of the columns that say whose a row is."""
    return {"tenant": digest(caller.tenant), "user_name": digest(caller.user)}


def chosen_owner(user: str | None, tenant: str | None) -> dict[str, Any]:
    """As `owner`, but one that is left out may be any."""
    return {name: digest(value) for name, value in {"tenant": tenant, "user_name": user}.items() if value}


def overseen() -> dict[str, Any]:
    """Column values for the rows that the caller may see: their own, or with the role `approver` their tenant's."""
    viewer = current_run().caller
    if viewer != Caller() and APPROVER not in viewer.roles:
        return owner(viewer)
    return {"tenant": owner(viewer)["tenant"]} if viewer.tenant else {}


class Store(Database):
    noun, format, tables = "memory", FORMAT, (CONVERSATIONS, MESSAGES, FACTS, ESCALATIONS, DRAFTS, SETTINGS)
    unused = "No assistant has kept a conversation here"

    def forget(self, equal: dict[str, Any]) -> dict[str, int]:
        """Delete everything with these column values, and count it by kind."""
        kinds = {"conversations": CONVERSATIONS, "facts": FACTS, "escalations": ESCALATIONS, "drafts": DRAFTS}
        return {kind: self.delete(table, **equal) for kind, table in kinds.items()}

    def tidy(self) -> int:
        """Apply the retention, at most once an hour. Returns how many conversations that deleted."""
        before = self.too_old()
        return 0 if before is None else self.delete(CONVERSATIONS, CONVERSATIONS.c.updated < before)

    def drop_expired(self) -> None:
        self.delete(FACTS, FACTS.c.expires < time.time())

    def delete(self, table: sql.Table, *conditions: Any, **equal: Any) -> int:
        conditions += tuple(table.c[name] == value for name, value in equal.items())
        with self.transaction() as database:
            gone = database.scalars(table.delete().where(*conditions).returning(table.c.id)).all()
            # Afterwards, since until its conversation has gone a turn could still add to it.
            if gone and table is CONVERSATIONS:
                theirs = MESSAGES.delete().where(MESSAGES.c.conversation == sql.bindparam("gone"))
                database.execute(theirs, [{"gone": each} for each in gone])
        if gone:
            self.scrub()
        return len(gone)
