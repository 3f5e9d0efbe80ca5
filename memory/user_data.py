"""Everything that is kept about one user: to list, to export and to delete."""

from collections.abc import Sequence
from typing import Any

from honed.core.errors import InputError
from honed.core.files import jsonable
from honed.core.run import Caller, current_run
from honed.memory.conversations import conversations_of
from honed.memory.drafts import drafts_in
from honed.memory.escalations import open_in
from honed.memory.facts import facts_of
from honed.memory.store import Store, chosen_owner, owner
from honed.memory.tables import FACTS
from honed.memory.tasks import Tasks
from honed.memory.turns import Turns
from honed.signatures.conversing import Fact
from honed.tools.approvals import expire, transcript_of
from honed.tools.journal import Journal
from honed.tools.policy import APPROVER
from honed.tools.transcript import Transcript

FORMAT = 1


class UserData:
    """By default the current caller's. Inside `honed.caller(...)`, only the role `approver` may name another user."""

    def __init__(self, user: str | None = None, *, tenant: str | None = None) -> None:
        viewer = current_run().caller
        self._whose = Caller(user or viewer.user, tenant=tenant or viewer.tenant)
        if self._whose.user is None:
            raise InputError("Name a user, or call this inside honed.caller(USER).")
        own = (viewer.user, viewer.tenant) == (self._whose.user, self._whose.tenant)
        oversees = APPROVER in viewer.roles and viewer.tenant in (None, self._whose.tenant)
        if not (own or oversees or viewer == Caller()):
            raise InputError("A caller may not see another user's data.")

    def facts(self, *, superseded: bool = False) -> Sequence[Fact]:
        found = facts_of(Store.current(), self._whose) if Store.exists() else []
        return [each for each in found if superseded or (each.holds and not each.superseded_by)]

    def conversations(self) -> list[dict[str, Any]]:
        return conversations_of(Store.current(), self._whose) if Store.exists() else []

    def export(self) -> dict[str, Any]:
        """As JSON data, with the agent's runs and the served turns too."""
        return jsonable(
            {
                "format": FORMAT,
                "user": self._whose.user,
                "tenant": self._whose.tenant,
                "facts": self.facts(superseded=True),
                "conversations": self.conversations(),
                "escalations": open_in(Store.current(), owner(self._whose)) if Store.exists() else [],
                "drafts": drafts_in(Store.current(), owner(self._whose) | {"waiting": False}) if Store.exists() else [],
                "runs": [{"run_id": run.run_id, "request": run.request, "steps": run.steps} for run in self._runs()],
                "turns": Turns.current().find(None, **owner(self._whose)) if Turns.exists() else [],
            }
        )

    def forget(self, fact_id: str | None = None) -> dict[str, int]:
        """Delete one fact, or else everything. Returns how many things of each kind that was."""
        if fact_id is not None:
            store = Store.current(create=False)
            if not (count := store.delete(FACTS, id=fact_id, **owner(self._whose))):
                raise InputError(f'{self._whose.user} has no fact "{fact_id}".')
            return {"facts": count}
        counts = Store.current().forget(owner(self._whose)) if Store.exists() else {}
        counts |= _forget_turns(owner(self._whose))
        counts["runs"] = sum(Journal.current().forget({"id": run.run_id}) for run in self._runs())
        if self._runs():
            raise InputError("The rest was deleted, but a run of theirs is still going. Do this again shortly.")
        return counts

    def _runs(self) -> list[Transcript]:
        if not Journal.exists():
            return []
        journal, whose = Journal.current(), self._whose
        runs = (Transcript.of(each, journal.entries(each)) for each in journal.runs({"user_name": whose.user}))
        return [run for run in runs if (run.caller.user, run.caller.tenant) == (whose.user, whose.tenant)]


def forget_all(run_id: str | None, user: str | None, tenant: str | None) -> dict[str, int]:
    """Delete one run, or what is kept about a user, in any tenant unless one is named, or about a whole tenant."""
    chosen = {"id": run_id and transcript_of(run_id).run_id, "user_name": user, "tenant": tenant}
    columns = chosen_owner(user, tenant)
    counts = Store.current().forget(columns) if Store.exists() and not run_id else {}
    counts |= {} if run_id else _forget_turns(columns)
    if counts and not Journal.exists():
        return {"runs": 0} | counts
    journal, equal = Journal.current(create=False), {name: value for name, value in chosen.items() if value}
    counts = {"runs": journal.forget(equal)} | counts
    if left := len(journal.runs(equal)):
        raise InputError(f"{counts['runs']} runs were deleted, and {left} are still running. Run this again shortly.")
    return counts


def keep_for(days: int | None) -> dict[str, int]:
    """Set the retention of runs, conversations and served turns, and apply it now."""
    journal, store = Journal.current(), Store.current()
    journal.keep_for(days)
    store.keep_for(days)
    counts = {"runs": journal.tidy(expire), "conversations": store.tidy()}
    (turns := Turns.current()).keep_for(days)
    if days and (count := turns.expire(days)):
        turns.scrub()
        counts["turns"] = count
    return counts


def _forget_turns(equal: dict[str, Any]) -> dict[str, int]:
    return {kind.noun: kind.current().forget(equal) for kind in (Turns, Tasks) if kind.exists()}
